"""Ids, ratings, sparse matrices and the files they come from."""
