"""Kernel methods on landmarks: Nyström features and spectral clustering."""
