"""Short summaries of dense rows, and a trial that shows what they are worth on given data."""

import math

import numpy as np

from ..._runtime.backend import kernels
from .. import lapack
from ..products import aligned_empty, cross, gram, multiply

# With its residual, the first stage fills the 16 columns of the tree's boxes.
_DEPTHS = (15, 32, 64, 128, 256)
# Rows of up to this many features get a last stage that holds all of them.
NARROW_ROWS = 64
# So many rows are enough for a median, and so many ask for their neighbours in the trial.
_SPREAD_ROWS, _TRIAL_QUERIES = 32, 32


def _spread_sample(rows: np.ndarray) -> np.ndarray:
    """A few rows, evenly spaced."""
    return rows[:: max(math.ceil(len(rows) / _SPREAD_ROWS), 1)]


def typical_exponent(rows: np.ndarray) -> int:
    """The binary exponent of an ordinary row's largest value, which no wild cell moves."""
    largest = np.sort(np.abs(_spread_sample(rows)).max(axis=1))
    largest = largest[largest > 0]
    return int(np.frexp(largest[len(largest) // 2])[1]) if len(largest) else 0


class Frame:
    """An origin and a unit in which float32 products of rows lose little to rounding."""

    def __init__(self, rows: np.ndarray) -> None:
        sample = _spread_sample(rows)
        self.centre = np.sort(sample, axis=0)[len(sample) // 2]
        offsets = sample / 2 - self.centre / 2
        # The scale itself must fit the rows' dtype.
        exponent = max(
            typical_exponent(offsets if offsets.any() else sample), np.finfo(rows.dtype).minexp
        )
        self.scale = 2.0**-exponent

    def screen(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, their float32 copy in this frame, and half its squared lengths."""
        centred, halves = aligned_empty(rows.shape, np.float32), np.empty(len(rows), np.float32)
        kernels.centre_rows(rows, self.centre, self.scale, centred, halves)
        return rows, centred, halves


class Sketcher:
    """Maps rows to the sketches of graph/sketch.hpp, along principal directions of a sample.

    The trial pairs a few other rows with a further sample. Per stage, `survival` is the share of
    those pairs that the bound cannot rule out, and `resolved` the share of a near pair's squared
    distance that the coordinates hold.
    """

    def __init__(self, rows: np.ndarray, k: int, rng: np.random.Generator) -> None:
        n, features = rows.shape
        self.frame = Frame(rows)
        deepest = features if features <= NARROW_ROWS else max(min(features // 3, n // 32), 32)
        depths = [depth for depth in _DEPTHS if depth <= max(deepest, _DEPTHS[0])]
        if depths[-1] < features <= NARROW_ROWS:
            depths.append(features)
        self.depths = np.array(depths, np.int32)
        for_basis, for_trial = min(n // 4, 8 * depths[-1]), max(min(n // 2, 2048), n // 32)
        drawn = rng.choice(n, for_basis + for_trial, replace=False)
        self.basis = self._principal_directions(rows[drawn[:for_basis]], rng)
        self._try_on(rows[drawn[for_basis:]], math.ceil(k * for_trial / n))

    def _principal_directions(self, sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        centred = (sample.astype(np.float64) - self.frame.centre) * self.frame.scale
        basis = np.zeros((self.depths[-1], sample.shape[1]), np.float32)
        if sample.shape[1] <= 128:
            found = lapack.eigh(gram(centred))[1][:, ::-1][:, : len(basis)]
        else:
            # One step of subspace iteration: rough directions only make the bounds less tight.
            start = rng.standard_normal((sample.shape[1], 8 * math.ceil(len(basis) / 8 + 1)))
            image = cross(centred, lapack.qr(multiply(centred, start))[0])
            found = lapack.svd(image)[0][:, : len(basis)]
        basis[: found.shape[1]] = found.T
        return basis

    def _try_on(self, sample: np.ndarray, rank: int) -> None:
        _, centred, halves = self.frame.screen(sample)
        coordinates = multiply(centred, self.basis.T)
        asking, asked = slice(_TRIAL_QUERIES), slice(_TRIAL_QUERIES, None)

        def squared_distances(points: np.ndarray) -> np.ndarray:
            lengths = np.einsum("ij,ij->i", points, points)
            products = multiply(points[asked], points[asking].T).T
            return lengths[asking, None] + lengths[asked] - 2 * products

        with np.errstate(all="ignore"):  # an overflow spoils only the estimates
            exact = squared_distances(centred)
            rank = min(rank, exact.shape[1]) - 1
            radii = np.partition(exact, rank, axis=1)[:, rank, None]
            near = exact <= radii
            self.survival, self.resolved = np.empty((2, len(self.depths)))
            for stage, depth in enumerate(self.depths):
                held = coordinates[:, :depth]
                rest = np.sqrt(np.maximum(2 * halves - np.einsum("ij,ij->i", held, held), 0))
                partial = squared_distances(held)
                bounds = partial + (rest[asking, None] - rest[asked]) ** 2
                self.survival[stage] = np.mean(bounds <= radii)
                self.resolved[stage] = partial[near].sum() / exact[near].sum()

    def keep_stages(self, count: int) -> None:
        self.depths = self.depths[:count]
        self.basis = self.basis[: self.depths[-1]]

    def sketch(self, rows: np.ndarray) -> np.ndarray:
        out = aligned_empty((len(rows), len(self.basis) + len(self.depths) + 1), np.float32)
        kernels.sketch_rows(rows, self.frame.centre, self.frame.scale, self.basis, self.depths, out)
        return out
