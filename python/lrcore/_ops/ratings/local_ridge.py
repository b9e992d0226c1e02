"""Ridge regressions in which each target has a few inputs of its own. All of it is in float32.

A table of `sources` has a row per target, which lists its inputs in ascending order, then −1.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..csr import spans
from ..devices import two_forms
from ..products import aligned_empty


def strongest_products(
    left: sp.csr_array, right: sp.csr_array, scales: np.ndarray, skipped: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of left @ right, `count` columns as sources, and the entries there.

    They are the columns with the largest positive entry times `scales`, but for the row's own in
    `skipped`. Ties go to the lower column. The product is never held.
    """
    shape = (left.shape[0], count)
    sources, products = aligned_empty(shape, np.int32), aligned_empty(shape, np.float32)
    kernels.strongest_products(left, right, scales, skipped.astype(np.int32), sources, products)
    return sources, products


@two_forms
def strongest_of_gram(
    gram: np.ndarray, scales: np.ndarray, targets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`strongest_products` for these rows of a whole Gram matrix, each less its own column."""
    shape = (len(targets), count)
    sources, products = aligned_empty(shape, np.int32), aligned_empty(shape, np.float32)
    kernels.strongest_of_gram(gram, scales, targets.astype(np.int32), sources, products)
    return sources, products


def local_grams(
    left: sp.csr_array, right: sp.csr_array, sources: np.ndarray, most_targets: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """The symmetric left @ right among each target's sources, as packed upper triangles.

    They come for runs of `most_targets`, in one array that the next run overwrites.
    Each run costs up to one pass over the product.
    """
    width = sources.shape[1] * (sources.shape[1] + 1) // 2
    runs = list(spans(len(sources), entries=most_targets))
    grams = aligned_empty((runs[0].stop if runs else 0, width), np.float32)
    for run in runs:
        part = grams[: run.stop - run.start]
        kernels.local_grams(left, right, sources[run], part)
        yield run, part


def local_solves(
    grams: np.ndarray, sources: np.ndarray, products: np.ndarray, ridges: np.ndarray
) -> np.ndarray:
    """Each target's weights, (its Gram matrix + its sources' ridges)⁻¹ @ its products."""
    weights = np.empty_like(products)
    kernels.local_solves(grams, sources, products, ridges.astype(np.float32), weights)
    return weights


@two_forms
def solves_within_gram(
    gram: np.ndarray, sources: np.ndarray, products: np.ndarray, ridges: np.ndarray
) -> np.ndarray:
    """`local_solves`, where each target's Gram matrix is cut from the whole one."""
    weights = np.empty_like(products)
    kernels.solves_within_gram(gram, sources, products, ridges.astype(np.float32), weights)
    return weights
