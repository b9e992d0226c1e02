"""The choice of "auto" values on held-out training data."""
