"""The objectives of ALS and ImplicitALS, and EASE, on dense matrices in plain NumPy."""

import numpy as np


def precision(ridges, graph, share):
    """diag(ridges) − share · S, written as a plain ridge plus a Laplacian."""
    if graph is None:
        return np.diag(ridges)
    links = graph.astype(float)
    for _ in range(3):
        room = ridges / np.maximum(links.sum(axis=1), 1e-100)
        links = links * np.minimum.outer(room, room)
    degrees = links.sum(axis=1)
    return np.diag(ridges - share * degrees) + share * (np.diag(degrees) - links)


def rating_objective(model, ratings, observed, user_graph=None, concavity=0.0):
    """ALS's objective, with the ridges that docs/als.md defines."""
    users, items = model.user_factors_.astype(float), model.item_factors_.astype(float)
    biases = model.user_biases_.astype(float), model.item_biases_.astype(float)
    scores = model.global_mean_ + biases[0][:, None] + biases[1] + users @ items.T
    total = ((ratings - scores)[observed] ** 2).sum()
    counts = observed.sum(axis=1), observed.sum(axis=0)
    ridges = [model._ridge_laws[0, 0] * (count + 50) ** 0.75 for count in counts]
    ratios = [
        (n**2 / ridge).sum() / observed.sum() for n, ridge in zip(counts, ridges, strict=True)
    ]
    strength = observed.sum() / np.prod(ratios)
    share = model.graph_weight_ / (1 + model.graph_weight_)
    for side, (factors, graph) in enumerate([(users, user_graph), (items, None)]):
        values = np.linalg.eigvalsh(factors.T @ precision(ridges[side], graph, share) @ factors)
        if concavity:
            values = strength / concavity * np.log1p(concavity * values / strength)
        on_biases = precision(np.full(len(factors), model._bias_ridges[side]), graph, share)
        total += model.alpha_ * values.sum() + biases[side] @ on_biases @ biases[side]
    return total


def interaction_objective(model, weights):
    """ImplicitALS's objective, where c − 1 is in proportion to the positive `weights`."""
    users, items = model.user_factors_.astype(float), model.item_factors_.astype(float)
    used, scale = weights > 0, model.confidence_scale_
    confidence = 1 + scale * weights / weights[used].mean()
    total = (confidence * (used - users @ items.T) ** 2).sum()
    threshold = (1 + scale) * np.sqrt(used.sum() / np.array(used.shape)).sum()
    for factors, axis in ((users, 1), (items, 0)):
        growth = (1 + used.mean(axis=axis) / used.mean()) / 2
        ridges = model.alpha_ * threshold * (1 + scale * used.mean()) * growth
        total += ridges @ (factors**2).sum(axis=1)
    return total


def ease_weights(clicks, alpha):
    """One ridge regression per item, on all the others."""
    n_items = clicks.shape[1]
    weights = np.zeros((n_items, n_items))
    for item in range(n_items):
        others = np.arange(n_items) != item
        design = clicks[:, others]
        matrix = design.T @ design + alpha * np.eye(n_items - 1)
        weights[others, item] = np.linalg.solve(matrix, design.T @ clicks[:, item])
    return weights
