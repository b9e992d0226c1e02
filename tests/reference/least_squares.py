"""Per-row ridge regressions in plain NumPy."""

import numpy as np


def normal_equations(system, i):
    rows, size = system.rows, system.vectors.shape[1]
    entries = slice(rows.indptr[i], rows.indptr[i + 1])
    columns, values = rows.indices[entries], rows.data[entries].astype(float)
    vectors = system.vectors[columns].astype(float)
    if system.confidence is None:
        weights = np.ones(len(values)) if system.weights is None else system.weights[entries]
        targets = weights * (values - (0 if system.offsets is None else system.offsets[columns]))
    else:
        weights = system.confidence * values
        targets = 1 + weights
    shape = np.ones(size) if system.ridge_shape is None else system.ridge_shape
    ridge = np.broadcast_to(system.ridges, rows.shape[0])[i] * np.diag(shape)
    ridge = ridge + (0 if system.base is None else system.base)
    if system.bias_ridge is not None:
        vectors, ridge = np.c_[vectors, np.ones(len(vectors))], np.pad(ridge, (0, 1))
        ridge[-1, -1] = system.bias_ridge
    matrix = vectors.T * weights @ vectors + ridge
    return matrix, targets @ vectors + (0 if system.pulls is None else system.pulls[i])


def solve_rows(system):
    equations = (normal_equations(system, i) for i in range(system.rows.shape[0]))
    return np.array([np.linalg.solve(*pair) for pair in equations])
