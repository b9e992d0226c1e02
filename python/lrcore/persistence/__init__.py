"""Saved models: one .npz of arrays and a JSON header, without pickle."""
