"""Kernel methods on landmarks: the Nyström approximation, and ridge regression with a metric."""
