"""Splits distinct points into clusters along the weak cuts of their neighbour graph.

Where the points spread in few dimensions their density can be measured. The graph is then cut into
more segments than are wanted, and those with the least evidence of being apart are merged; if a
mixture of Gaussians explains the points, it draws the borders. Elsewhere the cut is direct.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .._linalg.krylov import Eigenpairs
from .._ops.csr import Matrix, as_csr, entry_rows
from .._ops.devices import to_device, to_host
from .._solvers.clustering.counting import cluster_count
from .._solvers.clustering.density import Density, radii_of
from .._solvers.clustering.merging import Edges, Merges, Segments, merge_all
from .._solvers.clustering.mixture import best_mixture
from .._solvers.clustering.segments import Weighting, segments_of, spectrum
from ..neighbors.copies import by_first_appearance
from ..neighbors.index import NeighborIndex
from ..neighbors.training import TrainingRows

# Up to this many dimensions, densities can be told apart. There a point's own scale alone would
# make a sparse gap look as dense as the clusters. Beyond, neighbours are about equally far and
# outliers abound, so weights are sharper and more local, on a higher floor.
_FEW_DIMENSIONS = 4.5
_LOW_WEIGHTING, _HIGH_WEIGHTING = Weighting(0.7, 0.5, 0.01), Weighting(0.4, 1, 0.2)
# That last bandwidth is for 1,000 points, and narrows as this power of their number.
_NARROWING = -0.035
# A thin surface in more columns than this, such as images of a turning object, curves so much that
# other surfaces are hardly farther than its own next points. It gets sharper weights, as chosen on
# turned MNIST digits and on generated sets that were bent into 40 columns.
_FLAT_COLUMNS, _CURVED_WEIGHTING = 6, _LOW_WEIGHTING._replace(bandwidth=0.4)
# Segments that are to be merged need the span of the eigenvectors only roughly.
_LOW_TOL, _HIGH_TOL = 3e-2, 3e-3
# Segments beyond the clusters: this many and a sixth more, for outliers and long clusters to take.
_SPARE_SEGMENTS, _SEGMENT_POINTS = 11, 5
# A cluster under this share of the mean size is more likely outliers. A separate piece that is also
# under this many points is not cut further.
_TINY_SHARE, _STRAY_POINTS = 0.2, 40
# What a smaller cut adds to the clarity of clusters.
_CUT_WEIGHT = 0.5
# Further starts of k-means for a direct cut, whose mistakes no merging mends.
_RESTARTS = 3
# Each piece is linked to this many others, by their gaps to this many sampled points.
_BRIDGES, _GAP_SAMPLE = 8, 1024
# A mixture is tried on up to this many columns, and points × clusters.
_MIXTURE_COLUMNS, _MIXTURE_ENTRIES = 6, 2_000_000
# In typical radii: a point this far from its neighbours starts no Gaussian, and the farthest that
# a point counts, which leaves its square some digits.
_WILD_RADIUS, _FARTHEST = 100, 1e5
# The misfit at which a mixture is rejected, less this much for each factor of e in its cut.
_MOST_MISFIT, _CUT_PENALTY = 0.07, 0.01
# Clusters are counted among this many segments, and among twice as many if they take this share.
_COUNTED_SEGMENTS, _CROWDED_SHARE = 64, 0.6
# Beyond this many pieces more than clusters, one point of each stands in for it.
_MOST_PIECES, _STAND_IN_NEIGHBORS = 1000, 10


def rows_with_graph(
    rows: Matrix, n_neighbors: int, device: str
) -> tuple[TrainingRows, sp.csr_array]:
    """Both on the host, after a search on `device`."""
    kept, graph = TrainingRows.with_graph(to_device(rows, device), n_neighbors, "euclidean", None)
    return replace(kept, rows=rows), graph


class Clustering:
    """The clusters of distinct `rows` with a graph of `distances`. `bandwidth=None` chooses one.

    The eigensolver and k-means run on `device`.
    """

    def __init__(
        self,
        rows: TrainingRows,
        distances: sp.csr_array,
        bandwidth: float | None,
        rng: np.random.Generator,
        device: str,
    ) -> None:
        self.points, self.unit, self.rng, self.device = rows.rows, rows.unit, rng, device
        self.distances = as_csr(distances, np.float64)
        self.density = Density.of(self.distances, None if self.unit else self.points.shape[1])
        self.pieces = connected_components(self.distances, directed=False)[1]
        self.sizes = np.bincount(self.pieces)
        self.is_low = self.density.dimension <= _FEW_DIMENSIONS
        is_curved = self.unit is None and self.points.shape[1] > _FLAT_COLUMNS
        low = _CURVED_WEIGHTING if is_curved else _LOW_WEIGHTING
        usual = low if self.is_low else _HIGH_WEIGHTING
        narrowing = 1 if self.is_low else (len(self.pieces) / 1000) ** _NARROWING
        self.weighting = usual._replace(bandwidth=bandwidth or usual.bandwidth * narrowing)

    def count(self) -> int:
        """The number of clusters that stands out the most."""
        n_points, most = len(self.pieces), _COUNTED_SEGMENTS
        if len(self.sizes) > _MOST_PIECES:
            return self._of_pieces.count()
        inside, limit = np.ones(n_points, bool), max(n_points // _SEGMENT_POINTS, min(n_points, 4))
        while True:
            values, vectors = self._spectrum(inside, min(most, limit))
            evidence = self._merges(self._segments(inside, vectors)).evidence
            count = cluster_count(evidence, to_host(values), n_points, self.is_low)
            if count < _CROWDED_SHARE * most or most >= limit:
                return count
            most *= 2

    @cached_property
    def _of_pieces(self) -> "Clustering":
        firsts = self.points[np.unique(self.pieces, return_index=True)[1]]
        graph = rows_with_graph(firsts, _STAND_IN_NEIGHBORS, self.device)
        return Clustering(*graph, None, self.rng, self.device)

    def labels(self, count: int) -> np.ndarray:
        """Each point's cluster, of `count`; there must be more points than that."""
        if len(self.sizes) > count + _MOST_PIECES:
            return self._of_pieces.labels(count)[self.pieces]
        tiny = _TINY_SHARE * len(self.pieces) / count
        large = np.count_nonzero(self.sizes >= tiny)
        if large >= count or not large:
            return self._merged(self.pieces, count)
        inside = self.sizes[self.pieces] >= min(tiny, _STRAY_POINTS)
        labels = self._cut_finely(inside, count) if self.is_low else self._cut(inside, count, tiny)
        is_plain = self.unit is None and isinstance(self.points, np.ndarray)
        is_small = (
            self.points.shape[1] <= _MIXTURE_COLUMNS and len(labels) * count <= _MIXTURE_ENTRIES
        )
        return self._redrawn(labels) if is_plain and is_small else labels

    def _spectrum(self, inside: np.ndarray, count: int) -> Eigenpairs:
        weights = self.weighting.weights(self.distances, self.density)
        weights = weights if inside.all() else as_csr(weights[inside][:, inside])
        tol = _LOW_TOL if self.is_low else _HIGH_TOL
        return spectrum(weights, min(count, weights.shape[0]), tol, self.rng, self.device)

    def _segments(self, inside: np.ndarray, vectors: np.ndarray, restarts: int = 0) -> np.ndarray:
        """None spans two pieces, and each piece that is not `inside` is one."""
        segments = np.zeros(len(inside), np.int64)
        segments[inside] = segments_of(vectors, self.rng, restarts)
        return np.unique(segments * len(self.sizes) + self.pieces, return_inverse=True)[1]

    def _cut_finely(self, inside: np.ndarray, count: int) -> np.ndarray:
        """Merged segments, or the direct cut if that is the clearer."""
        most = min(count + _SPARE_SEGMENTS + count // 6, len(inside) // _SEGMENT_POINTS)
        vectors = self._spectrum(inside, max(most, count)).vectors
        cuts = (self._segments(inside, some) for some in (vectors, vectors[:, :count]))
        return max((self._merged(cut, count) for cut in cuts), key=self._clarity)

    def _cut(self, inside: np.ndarray, count: int, tiny: float) -> np.ndarray:
        """The direct cut, with a segment to spare for each that outliers have taken."""
        wanted = count
        while True:
            segments = self._segments(inside, self._spectrum(inside, wanted).vectors, _RESTARTS)
            lacking = count - np.count_nonzero(np.bincount(segments) >= min(tiny, _STRAY_POINTS))
            if lacking <= 0 or wanted > count + _SPARE_SEGMENTS:
                return self._merged(segments, count)
            wanted += max(int(lacking), wanted - count)

    def _merges(self, segments: np.ndarray) -> Merges:
        return merge_all(Segments(segments, self._edges, self.density))

    def _merged(self, segments: np.ndarray, count: int) -> np.ndarray:
        return self._merges(segments).clusters(count)[segments]

    def _clarity(self, labels: np.ndarray) -> float:
        """The least evidence between two clusters, less a share of their cut."""
        clusters = Segments(labels, self._edges, self.density)
        least = clusters.evidence(*np.nonzero(clusters.borders[0])).min(initial=np.inf)
        return least - _CUT_WEIGHT * clusters.cut()

    @cached_property
    def _edges(self) -> Edges:
        """The graph's edges, and bridges from each piece to the nearest of the larger ones."""
        graph = self.distances
        ranks = np.argsort(np.argsort(-self.sizes, kind="stable"))[self.pieces]
        found = [(entry_rows(graph), graph.indices, graph.data)]
        order = np.argsort(ranks, kind="stable")
        starts = np.searchsorted(ranks[order], np.arange(len(self.sizes)))
        sample = np.union1d(order[starts], order[:: len(order) // _GAP_SAMPLE + 1])
        for rank, members in enumerate(np.split(order, starts)[2:], 1):
            others = sample[ranks[sample] < rank]
            index = NeighborIndex(self.points[members], n_queries=len(others))
            near = index.search(1, self.points[others])
            ascending = np.argsort(near.distances[:, 0], kind="stable")
            best = ascending[by_first_appearance(ranks[others[ascending]])[0][:_BRIDGES]]
            lengths = near.distances[best, 0] * (self.unit or 1)
            found.append((others[best], members[near.indices[best, 0]], lengths))
        return Edges(*map(np.concatenate, zip(*found, strict=True)))

    def _redrawn(self, labels: np.ndarray) -> np.ndarray:
        """The clusters of a mixture of Gaussians if it explains the points, or else `labels`.

        It does if points drawn from it lie about as near to each point as its own neighbours do.
        """
        density = self.density
        points = (self.points - np.median(self.points, axis=0).astype(float)) / density.unit
        points = np.clip(points, -_FARTHEST, _FARTHEST)
        mixture = best_mixture(points, labels, density.radii < _WILD_RADIUS, self.rng)
        drawn = NeighborIndex(mixture.sample(points, self.rng))
        radii = radii_of(drawn.search(density.nearest.shape[1], points).distances)
        ratios = np.clip(radii / density.radii, 1 / _WILD_RADIUS, _WILD_RADIUS)
        misfit = points.shape[1] * np.log(ratios).mean()
        if not np.bincount(mixture.labels, minlength=labels.max() + 1).all():
            return labels
        new, old = (Segments(some, self._edges, density).cut() for some in (mixture.labels, labels))
        return mixture.labels if misfit + _CUT_PENALTY * (new - old) < _MOST_MISFIT else labels
