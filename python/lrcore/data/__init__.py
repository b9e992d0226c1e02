"""Ids, ratings and sparse matrices."""
