"""Benchmarks and experiments. Run `python -m bench --help` from the repository's root."""
