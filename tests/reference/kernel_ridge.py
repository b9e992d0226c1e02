"""Kernel ridge regression by its definitions."""

import numpy as np
from sklearn.gaussian_process.kernels import Matern


def matern(a, b, smoothness):
    """Between the half-integers, a mixture of their kernels, each with the decay exp(−r)."""
    shares = {nu: max(1 - abs(smoothness - nu), 0) for nu in (0.5, 1.5, 2.5)}
    return sum(share * Matern(np.sqrt(2 * nu), nu=nu)(a, b) for nu, share in shares.items())


def leave_one_out_residuals(points, targets, weights, ridge, smoothness):
    """One fit without each row."""
    K, residuals = matern(points, points, smoothness), []
    for row in range(len(points)):
        rest = np.arange(len(points)) != row
        system = K[np.ix_(rest, rest)] + np.diag(ridge / weights[rest])
        residuals.append(targets[row] - K[row, rest] @ np.linalg.solve(system, targets[rest]))
    return np.array(residuals)


def landmark_fit(points, landmarks, targets, weights, ridge, smoothness, shift=0):
    """The fitted values, from the normal equations, with `shift` added to the penalty matrix."""
    C, W = matern(points, landmarks, smoothness), matern(landmarks, landmarks, smoothness)
    return C @ np.linalg.solve(
        C.T * weights @ C + ridge * (W + shift * np.eye(len(W))), C.T * weights @ targets
    )
