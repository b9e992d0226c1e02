"""Nearest neighbours, and the graph of distances that the manifold methods share."""
