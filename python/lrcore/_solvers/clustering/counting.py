"""How many clusters there are: where the evidence of merges jumps, and the eigenvalues do too."""

import numpy as np

# The evidence that chance reaches among 1,000 points, and its growth with the logarithm of their
# number, as measured on sets of one cluster. In many dimensions chance leaves no deep valleys.
_LOW_CHANCE, _HIGH_CHANCE, _CHANCE_GROWTH = 8, 7, 1.2
# Evidence further than this from chance is no more convincing.
_MARGIN = 1
# Eigenvalues count as no less than this share of their mean spacing.
_LEAST_EIGENVALUE = 0.5
# The first eigenvalue is always 0, so the gap after it counts only this far.
_FIRST_GAP = 0.7


def cluster_count(
    evidence: np.ndarray, eigenvalues: np.ndarray, n_points: int, is_low: bool
) -> int:
    """From the `evidence` of the merges down to one cluster, and the lowest `eigenvalues`.

    `is_low` says that the points spread in few dimensions.
    """
    chance = (_LOW_CHANCE if is_low else _HIGH_CHANCE) + _CHANCE_GROWTH * np.log(n_points / 1000)
    heights = np.r_[np.inf, np.maximum.accumulate(evidence)[::-1], -np.inf]
    scores = np.minimum(heights[:-1], chance + _MARGIN) - np.maximum(heights[1:], chance - _MARGIN)
    values = np.maximum(eigenvalues, np.finfo(np.float32).eps)
    gaps = np.diff(np.log(values + _LEAST_EIGENVALUE * values[-1] / len(values)))[: len(scores)]
    gaps[:1] = np.minimum(gaps[:1], _FIRST_GAP)
    # Later gaps are narrower by chance.
    scores[: len(gaps)] += gaps * np.sqrt(np.arange(len(gaps)) + 1)
    return int(scores.argmax()) + 1
