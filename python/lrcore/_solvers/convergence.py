"""When a descent has gone far enough."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

State = TypeVar("State")

# Sums over many cells lose more than float64's own rounding.
_LEAST_ROUNDING = 1e-10
# A loss that tends to zero falls by the same share for ever, so it counts as at least this share
# of the data's energy.
_LEAST_LOSS = 1e-5


def descend(
    iterates: Iterator[tuple[State, float]],
    steps: Iterable[int],
    tol: float,
    energy: float,
    dtype: np.dtype,
    window: int = 1,
) -> tuple[State, np.ndarray, bool]:
    """Follow (state, loss) pairs until `window` of them gain less than `tol` of the loss each.

    A loss is a difference from half the data's `energy`, and so is known only to within `dtype`'s
    rounding of that. Returns the last state, the losses, and whether they settled within `steps`.
    """
    losses: list[float] = []
    noise = max(float(np.finfo(dtype).eps), _LEAST_ROUNDING) * energy / 10
    for _, (state, loss) in zip(steps, iterates, strict=False):
        losses.append(loss)
        # On sparse data most of the loss is beyond any small model, and would hide the progress.
        scale = max(min(loss, abs(energy / 2 - loss)), _LEAST_LOSS * energy)
        if len(losses) > window and losses[-1 - window] - loss <= window * tol * scale + noise:
            return state, np.array(losses), True
    return state, np.array(losses), False
