"""Alternating least squares, for ratings and for clicks."""
