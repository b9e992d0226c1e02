"""Ridge regressions in which each target has a few inputs of its own, from a whole Gram matrix."""

import torch
from torch import Tensor

from ..lapack import cholesky_factors
from ..tensors import tiles
from .top_lists import largest


def strongest_of_gram(
    gram: Tensor, scales: Tensor, targets: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    size, targets = len(gram), targets.long()[:, None]
    sources = targets.new_empty((len(targets), count))
    for tile in tiles(len(targets), 24 * size, gram.device):
        strengths = gram[targets[tile, 0]].mul_(scales).scatter_(1, targets[tile], 0)
        values, columns = largest(strengths, count)
        sources[tile] = torch.where(values > 0, columns, size).sort(1).values
    is_found = sources < size
    sources = torch.where(is_found, sources, -1)
    return sources.int(), gram[targets, sources] * is_found


def solves_within_gram(gram: Tensor, sources: Tensor, products: Tensor, ridges: Tensor) -> Tensor:
    """In float64, since a failed factorisation cannot drop an unknown as the compiled one does."""
    weights, failures = torch.empty_like(products), sources.new_empty(len(sources))
    for tile in tiles(len(sources), 32 * sources.shape[1] ** 2, gram.device):
        own = sources[tile].long()
        is_found = own >= 0
        systems = gram[own[:, :, None], own[:, None]].double()
        systems *= is_found[:, :, None] & is_found[:, None]
        systems.diagonal(dim1=1, dim2=2).add_(torch.where(is_found, ridges[own], 1))
        lower, failures[tile] = cholesky_factors(systems)
        weights[tile] = torch.cholesky_solve(products[tile, :, None].double(), lower)[:, :, 0]
    if failures.any():
        raise ValueError("alpha is too small: a Gram matrix stays singular")
    return weights
