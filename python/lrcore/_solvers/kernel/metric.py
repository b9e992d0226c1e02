"""Learns a kernel's bandwidth, ridge, smoothness and metric by descent on the leave-one-out error.

Each step takes the exact leave-one-out gradient on two small blocks of rows, so its cost does not
grow with the table, while the steps together see all of it. A block is one row's nearest
neighbours: it is as dense as the table, and so wants the bandwidth and ridge that the table wants.
Steps are Adam's (Kingma and Ba).
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._linalg.moments import column_moments
from ..._linalg.operators import MatrixOperator
from ..._linalg.svd import block_svd
from ..._ops.csr import Matrix, densified, spans
from ..._ops.kernel_tiles import leave_one_out_gradient
from ..._ops.products import cross, multiply, squared_norms
from .embedding import Embedding
from .functions import NamedKernel
from .ridge import Examples
from .sampling import row_entries

_BLOCKS_PER_STEP = 2
# Neighbours are looked for among this many rows, within this many entries, for several steps.
_SEARCHED_ROWS, _SEARCHED_ENTRIES, _STEPS_PER_SEARCH = 20_000, 1 << 21, 10
# How slowly Adam forgets the gradient and its square. Runs are short, so both are low.
_MOMENTUM, _MEMORY = 0.8, 0.95
_SMOOTHNESS = (0.5, 2.5)
_MOST_RIDGE = 100.0
# More columns than this are mixed into this many directions.
RANK = 64
_WARP_PARTS = 4


class Settings(NamedTuple):
    """All that is learned. The bandwidth is a factor of the embedding's scales."""

    embedding: Embedding
    ridge: float
    smoothness: float

    @property
    def kernel(self) -> NamedKernel:
        return NamedKernel("matern", coef0=self.smoothness)

    def embedded(self, examples: Examples) -> Examples:
        """With points in place of coordinates."""
        return examples._replace(rows=self.embedding.points(examples.rows))

    def radius(self, coordinates: Matrix) -> float:
        """The root mean square distance of some of the rows from their mean, in bandwidths."""
        points = self.embedding.points(coordinates[:2048])
        return float(np.sqrt(column_moments(points).variances.sum())) or 1.0

    def stretched(self, factor: float) -> "Settings":
        """With every distance multiplied by `factor`."""
        return self._replace(
            embedding=self.embedding._replace(scales=self.embedding.scales * factor)
        )

    def with_finer_warps(self) -> "Settings":
        """With the same warps, cut into more parts."""
        rises = np.repeat(self.embedding.rises / _WARP_PARTS, _WARP_PARTS, axis=1)
        return self._replace(embedding=self.embedding._replace(rises=rises))

    def with_directions(self, coordinates: Matrix, rng: np.random.Generator) -> "Settings":
        """With directions that change nothing, or of many columns keep the principal ones."""
        directions = np.eye(RANK)[: (width := len(self.embedding.scales)), :width]
        if width > RANK:
            sample = self.embedding.scaled(coordinates[:4096])
            sample = sample if sp.issparse(sample) else sample - sample.mean(axis=0)
            directions = block_svd(
                MatrixOperator(sample), min(RANK, sample.shape[0]), rng, steps=2
            ).right
        return self._replace(embedding=self.embedding._replace(directions=directions.astype(float)))


def _blocks(
    embedding: Embedding, coordinates: Matrix, size: int, local: bool, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Row numbers for the next few steps, each of the shape (blocks, size)."""
    n_rows, count = coordinates.shape[0], _STEPS_PER_SEARCH * _BLOCKS_PER_STEP
    if not local or n_rows <= 4 * size:
        chosen = np.array([rng.choice(n_rows, size, replace=False) for _ in range(count)])
    else:
        width = min(embedding.width, row_entries(coordinates))
        most = min(max(_SEARCHED_ENTRIES // width, 4 * size), _SEARCHED_ROWS, n_rows)
        searched = rng.choice(n_rows, most, replace=False)
        points = embedding.points(coordinates[searched])
        distances = squared_norms(points) - 2 * multiply(points, densified(points[:count]).T).T
        nearest = np.argpartition(np.ascontiguousarray(distances), size, axis=1)[:, :size]
        chosen = searched[np.sort(nearest)]
    return iter(chosen.reshape(_STEPS_PER_SEARCH, _BLOCKS_PER_STEP, size))


def gradients(
    settings: Settings, examples: Examples, blocks: np.ndarray, wanted: Mapping[str, float]
) -> dict[str, np.ndarray | float]:
    """Derivatives of the blocks' error: by directions, smoothness and the others' logarithms."""
    embedding, ridge, smoothness = settings
    coordinates, directions = examples.rows[blocks.ravel()], embedding.directions
    scaled = embedding.scaled(coordinates)
    used: slice | np.ndarray = slice(None)
    if not isinstance(scaled, np.ndarray):
        used = np.unique(np.append(scaled.indices, 0))
        scaled = densified(scaled[:, used])
    points = scaled if directions is None else multiply(scaled, directions[used])
    by_points, by_ridge, by_smoothness = leave_one_out_gradient(
        points.reshape(*blocks.shape, -1),
        examples.targets[blocks],
        examples.weights[blocks],
        ridge,
        smoothness,
    )
    by_scaled = by_points if directions is None else multiply(by_points, directions[used].T)
    by_scales = np.zeros(len(embedding.scales))
    by_scales[used] = np.einsum("ij,ij->j", by_scaled, scaled)
    found = {
        "ridge": by_ridge,
        "smoothness": by_smoothness,
        "stretch": by_scales.sum(),
        "scales": by_scales,
    }
    if directions is not None and "directions" in wanted:
        found["directions"] = np.zeros(directions.shape)
        found["directions"][used] = cross(scaled, by_points)
    if "rises" in wanted:
        rises, (places, along) = embedding.rises, embedding.segments(coordinates)
        pulls = (by_scaled * embedding.scales)[:, embedding.warped]
        whole, partly = (
            np.bincount(places.ravel(), x.ravel(), rises.size).reshape(rises.shape)
            for x in (pulls, pulls * along)
        )
        # A rise lifts every cell in a later segment, and those in its own by their share of it.
        found["rises"] = rises * (whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1) + partly)
    return found


def moved(settings: Settings, steps: dict[str, np.ndarray], least_ridge: float) -> Settings:
    embedding, ridge, smoothness = settings
    scales = embedding.scales * np.exp(steps.get("stretch", 0) + steps.get("scales", 0))
    embedding = embedding._replace(
        scales=scales, rises=embedding.rises * np.exp(steps.get("rises", 0))
    )
    if "directions" in steps:
        embedding = embedding._replace(directions=embedding.directions + steps["directions"])
    if "ridge" in steps:
        ridge = min(max(ridge * float(np.exp(steps["ridge"])), least_ridge), _MOST_RIDGE)
    smoothness = float(np.clip(smoothness + steps.get("smoothness", 0), *_SMOOTHNESS))
    return Settings(embedding, ridge, smoothness)


class Descent(NamedTuple):
    """`rates` names what may move, each with the length of its first steps."""

    rates: Mapping[str, float]
    n_steps: int
    block_size: int = 256
    local: bool = True


def descend(
    settings: Settings,
    examples: Examples,
    descent: Descent,
    least_ridge: float,
    rng: np.random.Generator,
) -> Settings:
    """`settings` after the descent, on `examples` whose rows are coordinates."""
    rates, n_steps, size, local = descent
    size = min(size, examples.rows.shape[0])
    means, squares = dict.fromkeys(rates, np.zeros(())), dict.fromkeys(rates, np.zeros(()))
    for step in range(n_steps):
        if step % _STEPS_PER_SEARCH == 0:
            blocks = _blocks(settings.embedding, examples.rows, size, local, rng)
        found, steps = gradients(settings, examples, next(blocks), rates), {}
        # The second half slows down, which averages the blocks' noise away.
        pace = min(1, 2 - 2 * step / n_steps) * np.sqrt(1 - _MEMORY ** (step + 1))
        pace /= 1 - _MOMENTUM ** (step + 1)
        for name, rate in rates.items():
            square = np.square(found[name])
            if square.ndim == 2:  # so that a column's weak entries move less than its strong ones
                square = (square + square.mean(axis=1, keepdims=True)) / 2
            means[name] = _MOMENTUM * means[name] + (1 - _MOMENTUM) * found[name]
            squares[name] = _MEMORY * squares[name] + (1 - _MEMORY) * square
            steps[name] = -rate * pace * means[name] / (np.sqrt(squares[name]) + 1e-12)
        settings = moved(settings, steps, least_ridge)
    return settings


def importances(
    settings: Settings,
    coordinates: Matrix,
    landmarks: Matrix,
    coefficients: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Per column of the embedding, the fit's mean squared slope along it times its variance."""
    embedding, smoothness = settings.embedding, settings.smoothness
    points = embedding.points(coordinates[:256]).astype(float)
    # The Laplace kernel is exp(−r), which gives distances between dense and sparse rows alike.
    decays = NamedKernel("matern", coef0=0.5).matrix(points, landmarks)
    r = np.maximum(-np.log(np.maximum(decays, 1e-300)), 1e-4)
    a, b = min(smoothness - 0.5, 1), max(smoothness - 1.5, 0) / 3
    # Each row looks at a random signed sum of the targets, whose squared slopes add up on average.
    signs = rng.choice([-1.0, 1.0], (points.shape[0], coefficients.shape[1]))
    pulls = decays * ((a - 1) / r + b * (2 - r) - a) * multiply(signs, coefficients.T)
    energies = np.zeros(len(embedding.scales))
    for span in spans(points.shape[0], len(energies)):
        own = pulls[span]
        slopes = own.sum(axis=1)[:, None] * densified(points[span]) - own @ landmarks
        if embedding.directions is not None:
            slopes = multiply(slopes, embedding.directions.T)
        energies += squared_norms(slopes.T)
    return energies * column_moments(embedding.scaled(coordinates[:2048])).variances
