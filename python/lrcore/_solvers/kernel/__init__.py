"""Kernel methods on landmarks: kernel functions, samplers and the Nyström approximation."""
