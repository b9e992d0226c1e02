"""Sparse and blended item models, in plain dense NumPy."""

import numpy as np


def local_ridge(inputs, targets, row_weights, preference, ridges, count, skip_own):
    """Inputs × targets: each target regressed on its `count` strongest inputs."""
    gram, products = (inputs.T @ (row_weights[:, None] * right) for right in (inputs, targets))
    weights = np.zeros_like(products)
    for target in range(targets.shape[1]):
        strengths = products[:, target] * preference
        if skip_own:
            strengths[target] = 0
        best = np.argsort(-strengths)[:count]
        best = best[strengths[best] > 0]
        system = gram[np.ix_(best, best)] + np.diag(ridges[best])
        weights[best, target] = np.linalg.solve(system, products[best, target])
    return weights


def blended_scores(clicks, basis, constants):
    """LinearRanker's scores as its documentation states them, with every neighbour."""
    c, counts, lengths = constants, clicks.sum(axis=0), clicks.sum(axis=1)
    popularity = counts / counts.mean()
    user_weights = lengths ** -c["user_damping"]
    user_weights *= lengths.sum() / (user_weights @ lengths)
    ridges = c["alpha"] * (1 + popularity / 2)
    weights = local_ridge(clicks, clicks, user_weights, 1, ridges, len(counts), True)
    weights *= np.abs(weights / 0.02) ** c["sharpening"]
    weights *= np.outer(popularity ** c["source_power"], popularity ** c["target_power"])
    squares = (basis**2).sum(axis=1)
    vectors = basis * ((squares / squares.mean() + 1e-4) ** -0.3)[:, None]
    broad = (clicks * popularity**-0.35) @ vectors @ vectors.T
    broad *= np.outer((lengths / 20) ** -c["blend_decay"], popularity ** (0.5 + c["factor_power"]))
    return clicks @ weights + c["blend"] * broad + c["prior"] * counts / counts.max()


def past_sums(baskets, n_items, decay, length):
    """The last baskets, each fading by its age and by the root of its size."""
    sums = np.zeros(n_items)
    for age, basket in enumerate(baskets[::-1][:length]):
        sums[list(basket)] += decay**age / len(basket) ** 0.5
    return sums


def next_item_weights(histories, n_items, alpha):
    """NextItem's weights with every neighbour, from a list of baskets for each user."""
    inputs, targets, weights = [], [], []
    for baskets in histories:
        for at in range(1, len(baskets)):
            sums = [past_sums(baskets[:at], n_items, *window) for window in ((0.3, 3), (0.85, 20))]
            inputs.append(np.concatenate(sums))
            targets.append(past_sums(baskets[at:][::-1], n_items, 0.4, 3))
            weights.append(len(baskets) ** -0.2)
    counts = np.bincount([item for baskets in histories for item in set().union(*baskets)])
    ridges = np.tile(alpha * (1 + counts / counts.mean() / 10), 2)
    data = np.array(inputs), np.array(targets), np.array(weights) / np.mean(weights)
    return local_ridge(*data, 1, ridges, 2 * n_items, False)
