"""Kernel methods on landmarks."""
