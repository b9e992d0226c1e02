"""Merges segments of a neighbour graph, always the two with the least evidence of being apart.

A point's sparseness is the logarithm of the volume around it, relative to the typical one. The
evidence that a segment stands apart from an adjacent one is the logarithm of its size, plus a
weighted sum of the signs at their border. A pair has the lesser of its two evidences. All signs
come from sums over points and edges, so a merge costs one pass over the segments.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.memory import require_memory
from .density import Density


class Edges(NamedTuple):
    """The two ends and the length of each."""

    first: np.ndarray
    second: np.ndarray
    lengths: np.ndarray


# The weights of the signs. They gave the best mean agreement with the true clusters of some 800
# generated sets (bench/point_sets.py).
_OTHER_SIZE = 0.35  # the logarithm of the other segment's size
_CONTACT = -0.25  # the logarithm of the weight of the edges between the two
_SPARSENESS = 0.9  # the segment's own, since a sparse cluster has few points to show for itself
_CONTRAST = 0.7  # how much the two differ in sparseness
_VALLEY = 1.35  # how much sparser the border is than the segment
_ISOLATION = 1.2  # the logarithm of the gap over the segment's own spacing, from 1 up to 3
# Less contact than this is no stronger a sign, and a smaller cut no cleaner.
_LEAST_CONTACT, _LEAST_CUT = 0.01, 1e-4


def _damped(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(values)), values)


class Segments:
    """Sums over each segment's points, and over the edges between each pair of segments."""

    def __init__(self, labels: np.ndarray, edges: Edges, density: Density) -> None:
        count, radii = int(labels.max()) + 1, density.radii
        require_memory(96 * count**2, f"the borders between {count:,} pieces of the graph")
        crossing = labels[edges.first] != labels[edges.second]
        first, second, lengths = (side[crossing] for side in edges)
        lengths = np.maximum(lengths / density.unit, density.nearest.min())
        spacings = np.log(density.nearest[:, :2][:, -1])
        per_point = None, density.dimension * np.log(radii), spacings
        self.totals = np.array([np.bincount(labels, values) for values in per_point], float)
        pairs = labels[first] * count + labels[second]
        contacts = np.exp(-np.square(lengths / np.minimum(radii[first], radii[second])))
        spans = np.maximum(lengths, np.sqrt(radii[first] * radii[second]))
        per_edge = None, contacts, density.dimension * np.log(spans)
        borders = np.array([np.bincount(pairs, values, count**2) for values in per_edge], float)
        borders = borders.reshape(-1, count, count)
        self.borders = borders + borders.transpose(0, 2, 1)
        gaps = np.full((count, count), np.inf)
        np.minimum.at(gaps.reshape(-1), pairs, np.log(lengths))
        self.gaps = np.minimum(gaps, gaps.T)

    def evidence(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each pair of adjacent segments, the lesser of their evidences."""
        sizes, sparseness, spacing = self.totals[:, [first, second]]
        sparseness, spacing = sparseness / sizes, spacing / sizes
        n_edges, contact, border = self.borders[:, first, second]
        return np.min(
            np.log(sizes)
            + _OTHER_SIZE * np.log(sizes[::-1])
            + _CONTACT * np.log(contact + _LEAST_CONTACT)
            + _SPARSENESS * _damped(sparseness)
            + _CONTRAST * _damped(abs(sparseness - sparseness[::-1]))
            + _VALLEY * _damped(border / n_edges - sparseness)
            + _ISOLATION * np.clip(self.gaps[first, second] - spacing - 1, 0, 2),
            axis=0,
        )

    def cut(self) -> float:
        """The logarithm of the weight of the edges that leave each segment, per point, summed."""
        return float(np.log(self.borders[1].sum(axis=1) @ (1 / self.totals[0]) + _LEAST_CUT))

    def join(self, kept: int, gone: int) -> None:
        self.totals[:, kept] += self.totals[:, gone]
        self.borders[:, kept] += self.borders[:, gone]
        self.borders[:, kept, [kept, gone]] = self.borders[:, gone] = self.borders[:, :, gone] = 0
        self.borders[:, :, kept] = self.borders[:, kept]
        self.gaps[kept] = self.gaps[:, kept] = np.minimum(self.gaps[kept], self.gaps[gone])


class Merges(NamedTuple):
    """In order: each merge's two segments, the first of which keeps its number; its evidence."""

    pairs: list[tuple[int, int]]
    evidence: np.ndarray

    def clusters(self, count: int) -> np.ndarray:
        """Each segment's cluster, once `count` are left."""
        owners = np.arange(len(self.pairs) + 1)
        for kept, gone in reversed(self.pairs[: max(len(owners) - count, 0)]):
            owners[gone] = owners[kept]
        return np.unique(owners, return_inverse=True)[1]


def merge_all(segments: Segments) -> Merges:
    """Down to one cluster. The edges must connect all segments."""
    first, second = np.nonzero(np.triu(segments.borders[0]))
    evidence, pairs, heights = segments.evidence(first, second), [], []
    while len(evidence):
        least = evidence.argmin()
        kept, gone = first[least], second[least]
        pairs.append((kept, gone))
        heights.append(evidence[least])
        segments.join(kept, gone)
        others = (first != kept) & (first != gone) & (second != kept) & (second != gone)
        adjacent = np.flatnonzero(segments.borders[0, kept])
        joined = np.full(len(adjacent), kept)
        first, second = np.append(first[others], joined), np.append(second[others], adjacent)
        evidence = np.append(evidence[others], segments.evidence(joined, adjacent))
    return Merges(pairs, np.array(heights))
