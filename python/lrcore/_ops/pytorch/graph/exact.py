"""Exact neighbours by products of all pairs. Rounded copies shortlist; the rows themselves decide.

A list is accepted only where a bound on the rounding shows that no row outside its shortlist could
enter it. The other queries go round again, in float64 and with longer shortlists.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ...graph.exact import Lists
from ..csr import densified, select_rows
from ..tensors import Csr, tiles

# Tensor cores want every side of a product to be a multiple of this.
_ALIGNMENT = 8
# Screened values stop here, so that they and their squares fit. That only shortens distances.
_LIMITS = {torch.float16: 2.0**15, torch.float64: 2.0**200}
# A block is sized as if its rows had at least this many columns, to leave room for many queries.
_LEAST_WIDTH = 256
_FRAME_ROWS = 32
# A row's ‖b‖² / 2 joins the product as three more columns, its digits in these units. That spares
# two passes over all scores, and half precision has neither the range nor the places for it in one.
_UNITS = (2.0**15, 2.0**4, 2.0**-7)
# How much longer each further round's shortlists are.
_GROWTH = 4


def _dense(matrix: Tensor | Csr, numbers: Tensor) -> Tensor:
    """A dense copy of these rows."""
    return densified(select_rows(matrix, numbers)) if isinstance(matrix, Csr) else matrix[numbers]


def _products(left: Tensor, right: Tensor) -> Tensor:
    """left @ rightᵀ, never summed in half precision."""
    if left.dtype != torch.float16:
        return left @ right.T
    if left.is_cuda and not torch.backends.cuda.matmul.allow_fp16_accumulation:
        return torch.mm(left, right.T, out_dtype=torch.float32)
    return left.float() @ right.float().T


@dataclass
class _Screen:
    """Rounded rows, in a frame where a typical row's largest value is 1.

    A row b scores a · b − ‖b‖² / 2 with a query a, so the nearest score highest.
    """

    centre: Tensor
    scale: float
    precision: torch.dtype

    @classmethod
    def of(cls, rows: Tensor | Csr, precision: torch.dtype) -> Self:
        count, dtype = rows.shape[0], torch.promote_types(rows.dtype, precision)
        spread = torch.arange(0, count, math.ceil(count / _FRAME_ROWS), device=rows.device)
        sample = _dense(rows, spread).to(dtype)
        centre = sample.sort(0).values[len(sample) // 2]
        reaches = (sample - centre).abs().amax(1).sort().values
        reaches = reaches[(reaches > torch.finfo(dtype).tiny) & reaches.isfinite()]
        return cls(centre, 1 / float(reaches[len(reaches) // 2]) if len(reaches) else 1, precision)

    def _rounded(self, rows: Tensor, extra: int = 0) -> tuple[Tensor, Tensor]:
        """The screened rows with `extra` rows and the columns for `_UNITS`, and their lengths."""
        limit = _LIMITS[self.precision]
        values = (rows - self.centre).mul_(self.scale).clamp_(-limit, limit).to(self.precision)
        spare = len(_UNITS) + -(values.shape[1] + len(_UNITS)) % _ALIGNMENT
        lengths = torch.linalg.vector_norm(values, dim=1, dtype=torch.float64)
        return torch.nn.functional.pad(values, (0, spare, 0, extra)), lengths

    def queries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The left side of the product that gives scores, and the rounded queries' lengths."""
        values, lengths = self._rounded(rows)
        for place, unit in enumerate(_UNITS, -len(_UNITS)):
            values[:, place] = -unit
        return values, lengths

    def candidates(self, rows: Tensor, multiple: int = 1) -> Tensor:
        """The right side, padded to a `multiple` with rows that score −∞. Where the digits cannot
        hold a length, the row scores too high, which only puts it on more shortlists."""
        values, lengths = self._rounded(rows, -len(rows) % multiple)
        rest, largest = lengths**2 / 2, torch.finfo(self.precision).max
        for place, unit in enumerate(_UNITS, -len(_UNITS)):
            digits = (rest / unit).clamp_max_(largest).to(self.precision)
            values[: len(rows), place] = digits
            rest.sub_(digits, alpha=unit)
        values[len(rows) :, -1] = math.inf
        return values

    def least_score(self, lengths: Tensor, squared: Tensor) -> Tensor:
        """What any row scores at least, if it is within these squared distances of the queries.

        Rounding moves a row by at most `share` of its length and `step`, and such a row is at most
        `radius` longer than the query. So the rounded pair is within `reach`. A sum of products
        then loses at most a last place per addition, even on tensor cores, which truncate.
        """
        width, given = len(self.centre), torch.finfo(squared.dtype)
        own, sums = map(torch.finfo, (self.precision, _sum_dtype(self.precision)))
        share = 0.51 * own.eps + 2 * torch.finfo(self.centre.dtype).eps
        step = math.sqrt(width) * own.tiny * own.eps
        # A distance that `_squared_distances` gives is within 32 last places, or has underflowed.
        radius = (squared.double() * (1 + 32 * given.eps) + width * given.tiny).sqrt() * self.scale
        reach = radius + share * (2 * lengths + radius) + 2 * step
        longest = lengths + reach
        terms = width + 2 * _ALIGNMENT
        # A subnormal first digit counts as the least normal one when the terms are lined up.
        loss = 1.5 * terms * sums.eps * (longest * (lengths + longest / 2) + own.tiny * _UNITS[0])
        lost_in_lengths = terms * torch.finfo(torch.float64).eps * longest**2
        return (lengths**2 - reach**2) / 2 - loss - lost_in_lengths


def _sum_dtype(precision: torch.dtype) -> torch.dtype:
    return torch.promote_types(precision, torch.float32)


def _highest(scores: Tensor, count: int, group: int) -> tuple[Tensor, Tensor]:
    """Each row's `count` highest scores and their columns. They lie in the `count` groups with the
    highest maxima, and a maximum reads the scores once where `topk` reads them several times."""
    grouped = scores.unflatten(1, (group, -1))
    n_groups = grouped.shape[2]
    groups = grouped.amax(1).topk(min(count, n_groups), sorted=False).indices
    members = grouped.gather(2, groups[:, None].expand(-1, group, -1)).flatten(1)
    best, places = members.topk(count, sorted=False)
    width = groups.shape[1]
    return best, places // width * n_groups + groups.gather(1, places % width)


def _shortlists(
    screen: _Screen, queries: Tensor, rows: Tensor | Csr, length: int
) -> tuple[Tensor, Tensor]:
    """Each rounded query's `length` best rows, and a score that no other row exceeds."""
    best = queries.new_empty((len(queries), 0), dtype=_sum_dtype(screen.precision))
    chosen = torch.empty_like(best, dtype=torch.int64)
    for block in tiles(rows.shape[0], 16 * max(rows.shape[1], _LEAST_WIDTH), rows.device):
        numbers = torch.arange(block.start, block.stop, device=rows.device)
        count = min(length, len(numbers))
        group = math.isqrt(len(numbers) // count)
        values = screen.candidates(_dense(rows, numbers), group * _ALIGNMENT)
        found = [
            _highest(_products(queries[tile], values), count, group)
            for tile in tiles(len(queries), len(values) * best.itemsize, rows.device)
        ]
        scores, columns = map(torch.cat, zip(*found, strict=True))
        best, places = torch.hstack([best, scores]).topk(min(length, block.stop), sorted=False)
        chosen = torch.hstack([chosen, columns + block.start]).gather(1, places)
    return chosen, best.amin(1)


def _squared_distances(queries: Tensor, rows: Tensor | Csr, chosen: Tensor) -> Tensor:
    """From each query to its `chosen` rows. Halves are added in a fixed order: `sum` picks its own
    by shape and address, and would put two copies of a row at different distances."""
    out, row_bytes = torch.empty_like(chosen, dtype=rows.dtype), queries[0].nbytes
    for part in tiles(chosen.shape[1], row_bytes, rows.device):
        for tile in tiles(len(chosen), row_bytes * (part.stop - part.start), rows.device):
            numbers = chosen[tile, part]
            terms = _dense(rows, numbers.flatten()).unflatten(0, numbers.shape)
            terms.sub_(queries[tile, None]).square_()
            while half := terms.shape[2] // 2:
                terms[..., :half].add_(terms[..., -half:])
                terms = terms[..., :-half]
            out[tile, part] = terms[..., 0]
    return out


def _settle(
    screen: _Screen, queries: Tensor, asking: Tensor, rows: Tensor | Csr, length: int, lists: Lists
) -> Tensor:
    """Improves the lists `asking` of these `queries` where that is sure, and returns the others."""
    rounded, lengths = screen.queries(queries)
    chosen, rest = _shortlists(screen, rounded, rows, length)
    squared, chosen = _squared_distances(queries, rows, chosen), chosen + lists.first_row
    if lists.first_query >= 0:
        squared.masked_fill_(chosen == asking[:, None] + lists.first_query, math.inf)
    old_indices, old_squared = lists.indices[asking], lists.squared[asking]
    indices, order = torch.hstack([old_indices, chosen.int()]).sort()
    squared, order = torch.hstack([old_squared, squared]).gather(1, order).sort(stable=True)
    k = old_indices.shape[1]
    indices, squared = indices.gather(1, order[:, :k]), squared[:, :k]
    sure = (rest < screen.least_score(lengths, squared[:, -1])) | (length == rows.shape[0])
    lists.indices[asking] = torch.where(sure[:, None], indices, old_indices)
    lists.squared[asking] = torch.where(sure[:, None], squared, old_squared)
    return asking[~sure]


def search_tiles(queries: Tensor | Csr, rows: Tensor | Csr, lists: Lists) -> None:
    asking = torch.arange(queries.shape[0], device=rows.device)
    # At this length, the bound holds in half precision for nearly every row of images or of noise.
    precision, length = torch.float16, 2 * lists.indices.shape[1] + 4
    while len(asking):
        screen, length = _Screen.of(rows, precision), min(length, rows.shape[0])
        runs = tiles(len(asking), 8 * rows.shape[1] + 32 * length, rows.device)
        asking = torch.cat(
            [
                _settle(screen, _dense(queries, asking[run]), asking[run], rows, length, lists)
                for run in runs
            ]
        )
        precision, length = torch.float64, _GROWTH * length
