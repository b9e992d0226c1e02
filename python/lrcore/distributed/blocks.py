"""Blocks of rows as Dask futures.

Every input of a block that stays on the workers is in Dask's task graph, so the scheduler can
compute a lost one again without help. A result that is fetched at once needs no such record, and
its arguments go straight to the workers.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter, getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, Future, wait
from distributed.client import FutureCancelledError

from .._linalg.blocks import Partitioned, stack_blocks, sum_blocks
from .._ops.csr import Matrix, as_csr, column_counts, row_range, transpose
from .._runtime.memory import require_memory
from .._runtime.progress import warn
from .tasks import Parcel, pack, run, usable

Sender = Callable[[Parcel, int], Future | Parcel]
# Arguments past this size are sent ahead of their tasks, and shared ones only once.
_MOST_INLINE_BYTES = 1 << 16
# Building a block takes about this many bytes per entry, and may use a quarter of a worker.
_BYTES_PER_ENTRY = 40
_MOST_BLOCK_ENTRIES = 1 << 25


def _ahead(send: Sender, parcel: Parcel, block: int) -> Future | Parcel:
    return send(parcel, block) if sum(map(len, parcel)) > _MOST_INLINE_BYTES else parcel


def _n_bytes(block: Matrix) -> int:
    return block.nbytes if isinstance(block, np.ndarray) else block.nnz * (block.dtype.itemsize + 4)


def _transposed_pieces(block: sp.csr_array, bounds: np.ndarray) -> tuple[sp.csr_array, ...]:
    flipped = transpose(block)
    return tuple(row_range(flipped, begin, end) for begin, end in itertools.pairwise(bounds))


def _side_by_side(*pieces: sp.csr_array) -> sp.csr_array:
    return as_csr(sp.hstack(pieces, "csr"))


class DaskBlocks(Partitioned):
    """`parts` are futures, or values that travel with each task; `homes` the preferred workers."""

    def __init__(
        self, client: Client, parts: list[Any], bounds: np.ndarray, homes: list[str]
    ) -> None:
        self.client, self.parts, self.bounds, self.homes = client, parts, bounds, homes

    @classmethod
    def of(cls, client: Client, pieces: Iterable[Any], sizes: Iterable[int]) -> "DaskBlocks":
        """Compute delayed `pieces`, and give each worker an even share, moving as few as it can."""
        parts = client.compute(list(pieces))
        # An adaptive cluster starts its workers only once there are tasks.
        if not client.nthreads():
            warn("the Dask cluster has no worker; waiting for one")
        wait(parts)
        holders, workers = client.who_has(parts), client.nthreads()
        share = {name: len(parts) * n / sum(workers.values()) for name, n in workers.items()}
        loads: Counter[str] = Counter()
        homes = []
        for part in parts:
            with_room = [name for name in holders[part.key] if loads[name] < share.get(name, 0)]
            homes.append(min(with_room or workers, key=lambda name: loads[name] - share[name]))
            loads[homes[-1]] += 1
        return cls(client, parts, np.cumsum([0, *sizes]), homes)

    @cached_property
    def _form(self) -> tuple[tuple[int, ...], np.dtype]:
        return self.client.submit(attrgetter("shape", "dtype"), self.parts[0]).result()

    @property
    def shape(self) -> tuple[int, ...]:
        return (int(self.bounds[-1]), *self._form[0][1:])

    @property
    def dtype(self) -> np.dtype:
        return self._form[1]

    def map(self, function: Callable[..., Any], *args: Any) -> "DaskBlocks":
        def send(parcel: Parcel, block: int) -> Future | Parcel:
            # The caller goes on, and may change its arrays.
            return _ahead(self._through_scheduler, list(map(copy.copy, parcel)), block)

        return self.scatter(self._submit(function, args, send))

    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        direct = self.client.direct_to_workers is not False

        def gather(send: Sender) -> list[Any]:
            futures = self._submit(function, args, partial(_ahead, send))
            results = self.client.gather(futures, direct=direct)
            return [usable(result, ("A", "W")) for result in results]

        if direct:
            # What goes straight to a worker dies with it; the scheduler's way is then still open.
            with suppress(FutureCancelledError, OSError):
                return gather(self._straight_to_worker)
        return gather(self._through_scheduler)

    def _through_scheduler(self, parcel: Parcel, block: int) -> Future:
        # Factors are meant to travel this way, which Dask would take for a mistake.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return self.client.submit(list, parcel, **self._placement(block))

    def _straight_to_worker(self, parcel: Parcel, block: int) -> Future:
        home = list(self.client.nthreads([self.homes[block]])) or None
        try:
            return self.client.scatter([parcel], home, direct=True, hash=False, timeout=1)[0]
        except KeyError:  # the scheduler's word for a worker that has just left
            return self._through_scheduler(parcel, block)

    def _placement(self, block: int) -> dict[str, Any]:
        return {"pure": False, "workers": [self.homes[block]], "allow_other_workers": True}

    def _submit(
        self, function: Callable[..., Any], args: tuple[Any, ...], send: Sender
    ) -> list[Future]:
        def submit(block: int) -> Future:
            own = {i: a if isinstance(a, Future) else a.parts[block] for i, a in varying.items()}
            stored = {i: own.pop(i) for i in list(own) if isinstance(own[i], Future)}
            task = (run, call, send(pack(own), block), list(stored), *stored.values())
            return self.client.submit(*task, **self._placement(block))

        varying = {i: arg for i, arg in enumerate(args) if isinstance(arg, DaskBlocks | Future)}
        call = send(pack((function, [None if i in varying else a for i, a in enumerate(args)])), 0)
        return [submit(block) for block in range(len(self.homes))]

    def scatter(self, values: list[Any]) -> "DaskBlocks":
        return DaskBlocks(self.client, values, self.bounds, self.homes)

    def handles(self) -> list[Any]:
        return self.parts

    def exchanged(self, join: Callable[..., Any], bounds: np.ndarray) -> "DaskBlocks":
        """From a tuple of pieces per block, new blocks: block b is join(every block's piece b)."""
        workers = sorted(self.client.nthreads())
        homes = [workers[block % len(workers)] for block in range(len(bounds) - 1)]
        blocks = DaskBlocks(self.client, [], bounds, homes)
        by_source = (
            blocks.scatter([self.client.submit(getitem, part, b) for b in range(len(homes))])
            for part in self.parts
        )
        return blocks.map(join, *by_source)

    def even_bounds(self, counts: np.ndarray, n_workers: int | None = None) -> np.ndarray:
        """Bounds that give each worker as many blocks and entries, for rows with these counts."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limit = min(worker["memory_limit"] or np.inf for worker in workers)
        most = min(limit / 4 / _BYTES_PER_ENTRY, _MOST_BLOCK_ENTRIES)
        # A row costs its solver about as much as a few entries do.
        work = np.cumsum(counts + 4)
        n_workers = n_workers or len(workers)
        n_blocks = n_workers * int(np.ceil(work[-1] / most / n_workers))
        inner = np.searchsorted(work, work[-1] * np.arange(1, n_blocks) / n_blocks)
        return np.unique([0, *inner, len(counts)])

    def transposed(self) -> "DaskBlocks":
        # A worker that has died still counts, or the order of sums would change with its death.
        bounds = self.even_bounds(sum_blocks(column_counts, self), len(set(self.homes)))
        pieces = self.map(_transposed_pieces, self, bounds)
        return pieces.exchanged(_side_by_side, bounds)

    def gathered(self) -> Matrix:
        require_memory(2 * sum_blocks(_n_bytes, self), "bringing the workers' rows to this machine")
        return stack_blocks(usable, self)

    def to_collection(self) -> da.Array:
        forms = self.collect(attrgetter("shape", "dtype"), self)
        blocks = (
            da.from_delayed(part, *form) for part, form in zip(self.parts, forms, strict=True)
        )
        return da.concatenate(list(blocks))
