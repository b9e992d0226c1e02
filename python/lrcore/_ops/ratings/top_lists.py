"""Top-n lists, with scoring, masking and selection fused. A request goes in, and lists come out."""

import math
from collections.abc import Callable
from functools import partial, wraps
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..csr import merged, select_rows
from ..devices import HOST, Operation, to_device, to_host, two_forms
from ..products import aligned_empty, row_major

# The layout of the rounded vectors in rounded_items.hpp: items per block, and entries per run.
BLOCK_ITEMS, _RUN = 64, 2
NO_ITEMS = np.empty(0, np.int32)


class Request(NamedTuple):
    """How long the lists are, and what may be listed. Pairs have one row per list."""

    length: int
    blocked: sp.csr_array | None = None  # pairs that may not be listed
    allowed: sp.csr_array | None = None  # if given, the only pairs that may
    available: np.ndarray | None = None  # if given, a flag for each item that may
    groups: np.ndarray | None = None  # if given, each item's int32 group, or −1 for none
    cap: int = 0  # the most items of one group in a list
    device: str = HOST  # where lists are made from host arrays; see `ranking`

    def blocking(self, pairs: sp.csr_array) -> "Request":
        """The same request, with these pairs blocked too."""
        blocked = pairs if self.blocked is None else merged(pairs, self.blocked)
        return Request(self.length, blocked, *self[2:])

    def for_rows(self, rows: np.ndarray) -> "Request":
        """The request for some of the lists."""
        blocked, allowed = (
            None if pairs is None else select_rows(pairs, rows)
            for pairs in (self.blocked, self.allowed)
        )
        return self._replace(blocked=blocked, allowed=allowed)


class TopLists(NamedTuple):
    """One row per list, best first. `items` holds −1 after the end of a short list."""

    items: np.ndarray
    scores: np.ndarray

    def shifted(self, offsets: np.ndarray) -> "TopLists":
        """Adds one offset to all scores of each list, in place."""
        np.add(self.scores, offsets[:, None], out=self.scores)
        return self


# The fields of the C++ struct TopLists: a `Request` from `blocked` to `cap`, and the lists.
KernelLists: TypeAlias = tuple[object, ...]


def fill_lists(request: Request, n_lists: int, kernel: Callable[[KernelLists], None]) -> TopLists:
    """Allocates the lists and has `kernel` fill them. Every operation that ranks ends here."""
    shape = (n_lists, request.length)
    lists = TopLists(np.empty(shape, np.int32), np.empty(shape, np.float32))
    kernel(request[1:-1] + lists)
    return lists


def ranking(compiled: Operation) -> Operation:
    """Marks an operation with two forms whose last argument is a request.

    If that names a device, any host arrays go there, and the lists come back.
    """
    either = two_forms(compiled)

    @wraps(compiled)
    def operation(*args: object) -> TopLists:
        if (device := cast(Request, args[-1]).device) == HOST:
            return either(*args)
        return to_host(either(*to_device(args, device)))

    return cast(Operation, operation)


class Rounded(NamedTuple):
    """The float32 vectors scales[:, None] * vectors, with a copy in a quarter of the bytes.

    By that copy a search skips most items. It is in `order`: from the longest vector down.
    """

    vectors: np.ndarray
    scales: np.ndarray | None
    order: np.ndarray
    rounded: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(
        cls, vectors: np.ndarray, scales: np.ndarray | None = None, ties: np.ndarray | None = None
    ) -> "Rounded":
        """Among vectors of one length, those with the highest `ties` come first."""
        n_blocks = math.ceil(len(vectors) / BLOCK_ITEMS)
        width = _RUN * math.ceil(vectors.shape[1] / _RUN)
        with np.errstate(all="ignore"):  # any order gives the right lists
            squares = np.einsum("ij,ij->i", vectors, vectors) * (1 if scales is None else scales**2)
        order = np.argsort(-squares) if ties is None else np.lexsort((-ties, -squares))
        rounded = aligned_empty((n_blocks, BLOCK_ITEMS * width), np.uint8)
        terms = np.empty((n_blocks, 3), np.float32)
        items = cls(row_major(vectors), scales, order.astype(np.int32), rounded, terms)
        kernels.round_vectors(items)
        return items


def top_of_rounded(
    queries: np.ndarray, offset: float, seen: np.ndarray, items: Rounded, request: Request
) -> TopLists:
    """Lists by offset + query · vector, less the sorted items `seen`. Always on the host.

    Float32 `queries` that are shorter than the vectors are taken to end in ones.
    """
    return fill_lists(
        request, len(queries), partial(kernels.top_of_rounded, queries, offset, seen, items)
    )


@ranking
def top_products(queries: np.ndarray, vectors: np.ndarray | Rounded, request: Request) -> TopLists:
    """Lists by queries @ vectorsᵀ, in float32. Queries that are too short end in ones."""
    items = vectors if isinstance(vectors, Rounded) else Rounded.of(vectors)
    return top_of_rounded(queries, 0.0, NO_ITEMS, items, request)


@ranking
def top_sparse_products(left: sp.csr_array, right: sp.csr_array, request: Request) -> TopLists:
    """Lists by left @ right, in float32."""
    return fill_lists(
        request, left.shape[0], lambda lists: kernels.top_sparse_products(left, right, lists)
    )


def reranked(
    pools: TopLists,
    request: Request,
    rarities: np.ndarray,
    novelty: float,
    directions: np.ndarray | None,
    diversity: float,
) -> TopLists:
    """Lists drawn from longer `pools`, within the request's caps.

    They lean by `novelty` towards high `rarities`, and by `diversity` away from items whose unit
    `directions` are near those already listed. Items keep their scores.
    """
    leanings = (rarities, novelty, directions, diversity)
    return fill_lists(
        request, len(pools.items), lambda lists: kernels.rerank_pools(*pools, *leanings, lists)
    )


def column_squares(pattern: sp.csr_array, weights: sp.csr_array) -> np.ndarray:
    """The squared length of each column of pattern @ weights, with 1 for each stored entry."""
    totals = np.zeros(weights.shape[1])
    kernels.add_column_squares(pattern, weights, totals)
    return totals
