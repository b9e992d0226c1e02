"""Gibbs sampling of a factorisation, and the mean of its samples."""
