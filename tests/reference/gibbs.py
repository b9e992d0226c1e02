"""The Gaussian conditionals of BayesianMF, from dense matrices in float64."""

import numpy as np


def row_conditional(ratings, weights, vectors, offsets, prior, precisions):
    """Mean and covariance of one row (factors, then bias); a weight of 0 marks a missing rating."""
    design = np.column_stack([vectors, np.ones(len(vectors))])
    covariance = np.linalg.inv(design.T * weights @ design + np.diag(precisions))
    return covariance @ (design.T * weights @ (ratings - offsets) + precisions * prior), covariance


def effects_conditional(features, targets, precision, effect_precision):
    """Mean and covariance of y, for targets ~ N(features @ y, 1 / precision)."""
    ridge = effect_precision * np.eye(features.shape[1])
    covariance = np.linalg.inv(precision * features.T @ features + ridge)
    return covariance @ (precision * features.T @ targets), covariance


def effects_sweep(features, targets, precision, effect_precision, effects, noise, relaxation):
    """Each coordinate's over-relaxed draw in turn, from the joint precision matrix."""
    mean, covariance = effects_conditional(features, targets, precision, effect_precision)
    joint, effects = np.linalg.inv(covariance), effects.astype(float)
    for j in range(len(effects)):
        to_mean = -joint[j] @ (effects - mean) / joint[j, j]
        fresh = np.sqrt((1 - relaxation**2) / joint[j, j]) * noise[j]
        effects[j] += (1 + relaxation) * to_mean + fresh
    return effects
