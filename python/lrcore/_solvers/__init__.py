"""Whole algorithms on plain arrays, with no ids and no estimator."""
