"""Item-to-item weights, dense or sparse: the scores that they give, and the dense solve."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..products import row_major
from .top_lists import Request, TopLists, fill_lists


class Catalogue(NamedTuple):
    """The items as `top_blended` visits them; it mirrors the C++ struct. See `catalogue`."""

    basis: np.ndarray
    scales: np.ndarray
    priors: np.ndarray
    lengths: np.ndarray
    order: np.ndarray
    places: np.ndarray
    run_bounds: np.ndarray


def lower_gram(rows: sp.csr_array, columns: sp.csr_array, dtype: npt.DTypeLike) -> np.ndarray:
    """The lower triangle of rows @ columns, where `columns` is the transpose of float32 `rows`."""
    gram = np.zeros((rows.shape[0],) * 2, dtype)
    kernels.lower_gram(rows, columns, gram)
    return gram


def invert_definite(matrix: np.ndarray) -> np.ndarray | None:
    """The inverse, in place; None if the matrix is not positive definite."""
    return matrix if kernels.invert_definite(matrix) else None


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
    run = kernels.catalogue_run
    lengths = np.abs(scales) * np.sqrt(np.einsum("ij,ij->i", basis, basis))
    # Long vectors and high priors come first, so that the bounds of the later runs are tight.
    by_prior = np.argsort(-priors, kind="stable")
    head, tail = by_prior[:run], by_prior[run:]
    order = np.append(head, tail[np.argsort(-lengths[tail], kind="stable")]).astype(np.int32)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    bounds = np.column_stack([lengths, priors])[order]
    bounds = np.maximum.reduceat(bounds, np.arange(0, len(order), run))
    return Catalogue(row_major(basis), scales, priors, lengths, order, places, bounds)


def top_blended(
    inputs: sp.csr_array,
    weights: sp.csr_array,
    queries: np.ndarray,
    items: Catalogue,
    request: Request,
) -> TopLists:
    """Lists by inputs @ weights, plus `queries` times the items' vectors, plus their priors."""
    model = (inputs, weights, queries, items)
    return fill_lists(request, len(queries), lambda lists: kernels.top_blended(*model, lists))
