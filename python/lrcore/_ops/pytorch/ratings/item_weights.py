"""Item-to-item weights: the scores that they give, and the dense solve."""

import torch
from torch import Tensor

from ...ratings.top_lists import TopLists
from ..csr import transpose
from ..lapack import cholesky_factors
from ..products import multiply
from ..tensors import Csr, sparse_operand, tiles, torch_dtype
from .top_lists import OnDevice, fill_lists, row_runs, sparse_product


def whole_gram(left: Csr, right: Csr, dtype: object) -> Tensor:
    left, right = (
        Csr(one.data.to(torch_dtype(dtype)), one.indices, one.indptr, one.shape)
        for one in (left, transpose(right))
    )
    gram = left.data.new_empty((left.shape[0],) * 2)
    if runs := list(tiles(len(gram), 2 * gram.itemsize * sum(left.shape), left.device)):
        for run, rows in zip(runs, row_runs(left, runs), strict=True):
            gram[run] = sparse_product(rows, right)
    return gram


def invert_definite(matrix: Tensor) -> Tensor | None:
    lower, failure = cholesky_factors(matrix)
    if failure:
        return None
    # CUDA inverts with two more matrices of this size, so the factor gives up its own first.
    lower = matrix.copy_(lower)
    return matrix.copy_(torch.cholesky_inverse(lower))


def top_weighted_sums(
    clicks: Csr, weights: Tensor, items: Tensor, priors: Tensor, request: OnDevice
) -> TopLists:
    weights = sparse_operand(weights)

    def score(rows: Csr, _: slice) -> Tensor:
        sums = multiply(rows, weights)
        if len(items) == len(priors):
            return sums.add_(priors)
        return priors.repeat(len(sums), 1).index_add_(1, items, sums)

    return fill_lists(request, clicks, len(priors), score)


def top_blended(
    inputs: Csr, weights: Csr, queries: Tensor, items: OnDevice, request: OnDevice
) -> TopLists:
    by_item, priors = transpose(weights), items.priors.flatten()[items.places]
    vectors = items.items.vectors * items.items.scales[:, None]

    def score(rows: Csr, run: slice) -> Tensor:
        return sparse_product(rows, by_item).add_(priors).addmm_(queries[run], vectors.T)

    return fill_lists(request, inputs, len(priors), score)
