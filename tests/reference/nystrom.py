"""The Nyström methods and samplers as published, on a whole kernel matrix."""

import numpy as np


def qr_method(K, columns, rank):
    C, W = K[:, columns], K[np.ix_(columns, columns)]
    Q, R = np.linalg.qr(C)
    values, vectors = np.linalg.eigh(R @ np.linalg.pinv(W, 1e-13, hermitian=True) @ R.T)
    return Q @ vectors[:, ::-1][:, :rank] * np.sqrt(np.maximum(values[::-1][:rank], 0))


def standard_method(K, columns, rank):
    values, vectors = np.linalg.eigh(K[np.ix_(columns, columns)])
    return K[:, columns] @ vectors[:, -rank:] / np.sqrt(values[-rank:])


def unexplained_norms(K, columns):
    """The squared norm of each column's part outside the span of `columns`."""
    Q = np.linalg.qr(K[:, columns])[0]
    return ((K - Q @ (Q.T @ K)) ** 2).sum(axis=0)


def greedy_columns(K, count):
    columns = []
    for _ in range(count):
        columns.append(int(unexplained_norms(K, columns).argmax()))
    return columns


def rpcholesky_probability(K, columns):
    """The chance that RPCholesky picks exactly `columns`, in that order."""
    residual, probability = K.copy(), 1.0
    for j in columns:
        probability *= residual[j, j] / np.trace(residual)
        residual = residual - np.outer(residual[j], residual[j]) / residual[j, j]
    return probability
