"""Filling the missing cells of a table."""
