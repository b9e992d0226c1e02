"""Clustering of the rows of a matrix."""
