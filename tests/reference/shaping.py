"""Caps, novelty and diversity, one place at a time."""

from collections import Counter

import numpy as np


def within_caps(order, groups, cap, n):
    """The first n of `order`, skipping items whose group is full. Group −1 is never full."""
    chosen, counts = [], Counter()
    for item in order:
        if len(chosen) < n and (groups[item] < 0 or counts[groups[item]] < cap):
            chosen.append(item)
            counts[groups[item]] += 1
    return chosen


def in_unit_range(values):
    return (values - values.min()) / (np.ptp(values) or 1)


def shaped(order, scores, n, groups, cap, popularity, novelty, directions, diversity):
    """The list from `order`, the qualifying items from the best down. The rest is by item."""
    wider = max(3, -(-30 // n)) if novelty or diversity else 1
    pool = np.array(within_caps(order, groups, cap * wider, n * wider))
    rarity = in_unit_range(-np.log1p(popularity[pool]))
    worth = (1 - novelty) * in_unit_range(scores[pool]) + novelty * rarity
    chosen = []
    while len(chosen) < n:
        likeness = (directions[pool] @ directions[chosen].T).max(axis=1, initial=0)
        gains = (1 - diversity) * worth - diversity * likeness
        rest = [item for item in pool[np.argsort(-gains, kind="stable")] if item not in chosen]
        longer = within_caps(chosen + rest, groups, cap, len(chosen) + 1)
        if longer == chosen:
            break
        chosen = longer
    return chosen
