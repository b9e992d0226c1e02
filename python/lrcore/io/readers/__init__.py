"""Ratings, matrices and titles from the files that people have."""
