"""Top-n lists: scores for a tile of rows and all items, then the filters, then the selection."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, repeat
from typing import Any

import torch
from torch import Tensor

from ...ratings.top_lists import TopLists
from ..csr import densified, transpose
from ..products import multiply
from ..tensors import Csr, tiles

# A `Request` or a `Rounded` with tensors and `Csr`s in the place of arrays.
OnDevice = Any
# What each score takes with its working copies, and where whole rows are sorted.
_SCORE_BYTES, _SORTED_BYTES = 12, 56


def row_runs(matrix: Csr, runs: list[slice]) -> Iterator[Csr]:
    """These consecutive runs of rows from the first on, for one wait in all."""
    bounds = [*matrix.indptr[: -1 : runs[0].stop].tolist(), len(matrix.data)]
    for run, (first, last) in zip(runs, pairwise(bounds), strict=True):
        indptr, shape = matrix.indptr[run.start : run.stop + 1], (run.stop - run.start,)
        entries = (matrix.data[first:last], matrix.indices[first:last])
        yield Csr(*entries, indptr - first, (*shape, matrix.shape[1]))


def sparse_product(left: Csr, transposed: Csr) -> Tensor:
    """left @ transposedᵀ, dense."""
    return multiply(transposed, densified(left).T).T.contiguous()


def _descending(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    values, places = scores.sort(dim=1, descending=True, stable=True)
    return values[:, :count], places[:, :count]


def largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's `count` best scores and their columns. Unlike `topk`, ties go to the lower one.

    They lie in the chunks with the `count` highest peaks, so little more than one pass finds them.
    """
    n_rows, size = scores.shape
    width = math.isqrt(size // max(count, 1))
    if width < 2:
        return _descending(scores, count)
    whole = size // width * width
    peaks = scores[:, :whole].unflatten(1, (-1, width)).amax(2)
    firsts = _descending(peaks, count)[1].sort(1).values * width
    chunks = firsts[:, :, None] + torch.arange(width, device=scores.device)
    rest = torch.arange(whole, size, device=scores.device).expand(n_rows, -1)
    columns = torch.cat([chunks.flatten(1), rest], 1)
    values, places = _descending(scores.gather(1, columns), count)
    return values, columns.gather(1, places)


def _drop_past_cap(scores: Tensor, groups: Tensor, cap: int) -> None:
    """Keeps the best `cap` scores of each group. Sorted by group, all rows have one layout."""
    ascending = groups.sort().values
    ranks = torch.arange(len(groups), device=groups.device)
    ranks -= torch.searchsorted(ascending, ascending)
    order = _descending(scores, len(groups))[1]
    order = order.gather(1, groups[order].argsort(dim=1, stable=True))
    is_past = ((ranks >= cap) & (ascending >= 0)).expand_as(order)
    scores.masked_fill_(
        torch.empty_like(scores, dtype=torch.bool).scatter_(1, order, is_past), -math.inf
    )


def _filter(scores: Tensor, blocked: Csr | None, allowed: Csr | None, request: OnDevice) -> Tensor:
    scores.nan_to_num_(-math.inf, math.inf, -math.inf)
    never = scores.new_full((), -math.inf)
    if blocked is not None:
        scores[blocked.entry_rows(), blocked.indices] = never
    if allowed is not None:
        pairs = (allowed.entry_rows(), allowed.indices)
        scores = torch.full_like(scores, -math.inf).index_put_(pairs, scores[pairs])
    if request.available is not None:
        scores.masked_fill_(~request.available, -math.inf)
    if request.groups is not None:
        _drop_past_cap(scores, request.groups, request.cap)
    return scores


def fill_lists(
    request: OnDevice, inputs: Tensor | Csr, n_items: int, score: Callable[[Any, slice], Tensor]
) -> TopLists:
    """Lists for the rows of `inputs`, by the fresh scores from score(some rows, their run)."""
    shape, device = (inputs.shape[0], request.length), inputs.device
    items = torch.full(shape, -1, dtype=torch.int32, device=device)
    scores = torch.zeros(shape, dtype=torch.float32, device=device)
    count = min(request.length, n_items)
    each = _SCORE_BYTES if request.groups is None and 4 * count <= n_items else _SORTED_BYTES
    if runs := list(tiles(shape[0] if count else 0, each * n_items + 8 * inputs.shape[1], device)):
        rows = row_runs(inputs, runs) if isinstance(inputs, Csr) else inputs.split(runs[0].stop)
        blocked, allowed = (
            repeat(None) if pairs is None else row_runs(pairs, runs)
            for pairs in (request.blocked, request.allowed)
        )
        for run, some, out, only in zip(runs, rows, blocked, allowed, strict=False):
            values, columns = largest(_filter(score(some, run), out, only, request), count)
            is_listed = values > -math.inf
            items[run, :count] = torch.where(is_listed, columns, -1)
            scores[run, :count] = torch.where(is_listed, values, 0)
    return TopLists(items, scores)  # type: ignore[arg-type]


def top_products(queries: Tensor, vectors: Tensor | OnDevice, request: OnDevice) -> TopLists:
    vectors = vectors if isinstance(vectors, Tensor) else vectors.vectors
    queries = torch.nn.functional.pad(queries, (0, vectors.shape[1] - queries.shape[1]), value=1)
    return fill_lists(request, queries, len(vectors), lambda rows, _: rows @ vectors.T)


def top_sparse_products(left: Csr, right: Csr, request: OnDevice) -> TopLists:
    by_item = transpose(right)
    return fill_lists(request, left, right.shape[1], lambda rows, _: sparse_product(rows, by_item))
