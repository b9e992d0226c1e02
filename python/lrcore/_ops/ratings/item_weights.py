"""Item-to-item weights, dense or sparse: the scores that they give, and the dense solve."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..devices import two_forms
from ..products import row_major
from .top_lists import BLOCK_ITEMS, Request, Rounded, TopLists, fill_lists, ranking


class Catalogue(NamedTuple):
    """The items as `top_blended` visits them. See `catalogue`."""

    items: Rounded
    places: np.ndarray  # of each item in their order
    priors: np.ndarray  # in that order, with a row per block
    later_priors: np.ndarray  # the highest from each block on


@two_forms
def whole_gram(left: sp.csr_array, right: sp.csr_array, dtype: npt.DTypeLike) -> np.ndarray:
    """The symmetric product left @ right of float32 matrices, as a dense array."""
    gram = np.zeros((left.shape[0],) * 2, dtype)
    kernels.whole_gram(left, right, gram)
    return gram


@two_forms
def invert_definite(matrix: np.ndarray) -> np.ndarray | None:
    """The inverse, in place; None if the matrix is not positive definite."""
    return matrix if kernels.invert_definite(matrix) else None


def multiply_by_triangle(tall: np.ndarray, upper: np.ndarray) -> None:
    """Overwrites the float32 `tall` with tall @ upper."""
    kernels.multiply_by_triangle(tall, row_major(upper.T, np.float32))


def pair_weighted_sums(
    clicks: sp.csr_array,
    places: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """The entries of clicks @ weights[places] at these pairs. A negative index gives zeros."""
    scores = np.empty(len(rows), np.float32)
    kernels.pair_weighted_sums(clicks, places, row_major(weights), rows, columns, scores)
    return scores


@ranking
def top_weighted_sums(
    clicks: sp.csr_array,
    weights: np.ndarray,
    items: np.ndarray,
    priors: np.ndarray,
    request: Request,
) -> TopLists:
    """Lists by each item's prior plus clicks @ weights, whose columns stand for `items`."""
    model = (row_major(weights), items.astype(np.int32, copy=False), priors)
    return fill_lists(
        request, clicks.shape[0], lambda lists: kernels.top_weighted_sums(clicks, *model, lists)
    )


def sampled_sparse_products(
    pattern: sp.csr_array, left: sp.csr_array, right: sp.csr_array
) -> np.ndarray:
    """The entries of left @ right where `pattern` stores one, in its order and in float32."""
    out = np.empty(pattern.indptr[-1], np.float32)
    kernels.sampled_sparse_products(pattern, left, right, out)
    return out


def catalogue(basis: np.ndarray, scales: np.ndarray, priors: np.ndarray) -> Catalogue:
    """Items with the vectors scales[:, None] * basis and these priors, all in float32."""
    items = Rounded.of(basis, scales, priors)
    places = np.empty_like(items.order)
    places[items.order] = np.arange(len(places))
    placed = np.pad(priors[items.order], (0, -len(places) % BLOCK_ITEMS), "edge")
    placed = placed.reshape(-1, BLOCK_ITEMS)
    later = np.maximum.accumulate(placed.max(axis=1)[::-1])[::-1].copy()
    return Catalogue(items, places, placed, later)


@ranking
def top_blended(
    inputs: sp.csr_array,
    weights: sp.csr_array,
    queries: np.ndarray,
    items: Catalogue,
    request: Request,
) -> TopLists:
    """Lists by inputs @ weights, plus `queries` times the items' vectors, plus their priors."""
    model = (inputs, weights, queries, *items)
    return fill_lists(request, len(queries), lambda lists: kernels.top_blended(*model, lists))
