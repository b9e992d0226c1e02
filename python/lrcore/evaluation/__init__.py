"""Measures of quality, splits of ratings, and the evaluation of fitted models."""
