"""ALM's pass over the entries, in the notation of cpp/lrcore/ratings/alm.hpp."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..csr import transpose
from ..products import cross, multiply, sampled_products
from ..tensors import Csr


def _squares(values: Tensor) -> Tensor:
    return values.square().sum(dtype=torch.float64)


def alm_pass(data: Csr, weights: Tensor, rows: Any, rotation: Tensor, shared: Any) -> Any:
    """`rows` and `shared` are the compiled form's tuples, with tensors in them."""
    basis, (offsets, column_weights) = multiply(rows.basis, rotation), shared.columns.T
    entry_rows, trains, rank = data.entry_rows(), ~rows.multipliers.isnan(), shared.rank
    weight = weights[entry_rows] * column_weights[data.indices]
    residuals = shared.unit * data.data - offsets[data.indices]
    residuals -= sampled_products(data, basis[:, :rank], shared.right[:, :rank]) / weight
    counted = trains.to(data.dtype)
    counts, sums = data.row_sums(counted), data.row_sums(residuals * counted)
    biases = torch.where(counts > 0, sums / (counts + shared.row_ridge), 0)
    residuals -= biases[entry_rows]
    held_out = _squares(residuals.masked_fill(trains, 0))
    residuals *= counted

    pull, give = residuals * weight, shared.slack * weight.square_()
    before = pull / give if shared.settle else rows.multipliers.masked_fill(~trains, 0)
    after = pull.add_(before).div_(give.add_(1))
    change = after - before
    squares = torch.stack([_squares(residuals), held_out, _squares(change)])
    sparse = change.add_(after)
    basis += multiply(replace(data, data=sparse), shared.right)

    # Sums down the columns follow a kept transpose, whose values are the entries' places.
    by_column = rows.by_column
    if by_column is None:
        places = torch.arange(len(sparse), dtype=torch.int32, device=data.device)
        by_column = transpose(replace(data, data=places))
    product = multiply(replace(by_column, data=sparse[by_column.data]), basis)
    column_sums = [by_column.row_sums(each[by_column.data]) for each in (residuals, counted)]
    totals = (cross(basis, basis), product, torch.stack(column_sums, 1), squares)
    return rows._make((after.masked_fill_(~trains, torch.nan), basis, biases, totals, by_column))
