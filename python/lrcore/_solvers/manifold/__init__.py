"""Factorisation with a manifold term."""
