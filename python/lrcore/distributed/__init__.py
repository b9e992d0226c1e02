"""Rows that stay on Dask workers. Needs the `dask` extra, and a `distributed.Client`.

Estimators take Dask collections directly. This package only stores and exchanges blocks of rows:
the algorithms are the local ones, reached through `lrcore._linalg.blocks`.
"""
