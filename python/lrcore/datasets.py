"""Generated data."""

from .data.generate import make_ratings

__all__ = ["make_ratings"]
