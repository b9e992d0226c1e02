"""Neighbour graphs, and the embeddings and factorisations built on them."""
