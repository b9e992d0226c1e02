"""Single passes over the stored entries of a ratings matrix."""

import torch
from torch import Tensor

from ..tensors import Csr

# SplitMix64, as in random.hpp.
_STEP, _MULTIPLIERS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def residual_sums(ratings: Csr, offsets: Tensor) -> Tensor:
    residuals = ratings.data - offsets.double()[ratings.indices]
    return torch.stack([ratings.row_sums(residuals), ratings.row_sums(residuals.square())], 1)


def _signed(bits: int) -> int:
    """The int64 with these lowest 64 bits: PyTorch has no unsigned arithmetic of that width."""
    return (bits + 2**63) % 2**64 - 2**63


def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places) & (2 ** (64 - places) - 1)


def _mixed(bits: Tensor) -> Tensor:
    for places, multiplier in zip((30, 27), _MULTIPLIERS, strict=True):
        bits = (bits ^ _shifted(bits, places)) * _signed(multiplier)
    return bits ^ _shifted(bits, 31)


def draw_entries(ratings: Csr, first_row: int, seed: int) -> Tensor:
    streams = torch.arange(first_row, first_row + ratings.shape[0], device=ratings.device)
    keys = _mixed(_mixed(streams.new_full((1,), _signed(seed + _STEP))) ^ streams)
    rows = ratings.entry_rows()
    turns = torch.arange(1, len(rows) + 1, device=ratings.device) - ratings.indptr[rows]
    return _shifted(_mixed(keys[rows] + turns * _signed(_STEP)), 40).float() * 2.0**-24
