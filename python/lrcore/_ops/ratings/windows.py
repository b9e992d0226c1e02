"""Fading sums over runs of baskets of events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._runtime.backend import kernels
from ..csr import MOST_ENTRIES, as_csr, wrap


class Runs(NamedTuple):
    """Per row, the baskets begins … ends − 1.

    Basket b, at distance d from `nearest`, counts fades[d] · scales[b]; both are float32.
    """

    begins: np.ndarray
    ends: np.ndarray
    nearest: np.ndarray
    fades: np.ndarray
    scales: np.ndarray


def window_sums(
    starts: np.ndarray, items: np.ndarray, n_items: int, copies: Sequence[Runs]
) -> sp.csr_array:
    """The sums over each of `copies`, side by side, with a column per item for each.

    Basket b holds items[starts[b] : starts[b + 1]].
    """
    counts = [starts[runs.ends] - starts[runs.begins] for runs in copies]
    indptr = np.append(0, np.sum(counts, axis=0).cumsum())
    if indptr[-1] > MOST_ENTRIES:
        raise ValueError(f"{indptr[-1]:,} events are past the limit of a sparse matrix")
    entries = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    places, items = indptr[:-1].copy(), items.astype(np.int32, copy=False)
    for copy, runs in enumerate(copies):
        kernels.window_terms(starts, items, *runs, copy * n_items, places, *entries)
        places += counts[copy]
    shape = (len(places), len(copies) * n_items)
    return as_csr(wrap(entries[1], entries[0], indptr.astype(np.int32), shape))
