"""The passes over dense blocks that smoothing along a graph needs."""

import torch
from torch import Tensor

from ..tensors import tiles


def column_dots(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0).double()


def cg_reduce(residual: Tensor, image: Tensor, steps: Tensor, preconditioner: Tensor) -> Tensor:
    residual.addcmul_(image, steps, value=-1)
    return column_dots(residual, residual * preconditioner[:, None])


def cg_advance(
    solution: Tensor,
    direction: Tensor,
    residual: Tensor,
    steps: Tensor,
    keeps: Tensor,
    preconditioner: Tensor,
) -> None:
    solution.addcmul_(direction, steps)
    direction.mul_(keeps).addcmul_(residual, preconditioner[:, None])


def fit_observed(
    rows: Tensor, mean: Tensor, components: Tensor, ridge: Tensor, toward: Tensor, force: Tensor
) -> tuple[Tensor, Tensor]:
    missing, centre, axes = rows.isnan(), mean.to(components.dtype), components.double()
    coordinates = components.new_empty(toward.shape)
    for tile in tiles(len(rows), 3 * axes.nbytes, rows.device):
        systems = (axes * ~missing[tile, None]) @ axes.T
        systems.diagonal(0, 1, 2).add_(ridge + force[tile, None])
        right = (rows[tile] - centre).nan_to_num().double() @ axes.T + toward[tile]
        coordinates[tile] = torch.linalg.solve(systems, right[..., None])[..., 0]
    return coordinates, torch.where(missing, coordinates @ components + centre, rows)
