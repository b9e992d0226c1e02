"""Iterative solvers and the products that they are built from."""
