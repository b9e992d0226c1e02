"""Embeddings and factorisations on a neighbour graph."""
