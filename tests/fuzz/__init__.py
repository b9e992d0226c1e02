"""Damaged files, drawn from a seed. `python -m tests.fuzz` runs them for as long as it is asked."""
