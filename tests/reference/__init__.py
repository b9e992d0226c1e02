"""Plain NumPy versions of each method, written from the papers."""
