"""Clusters from a neighbour graph: spectral segments, their merging, and Gaussian mixtures."""
