"""The choice of a positive parameter by a validation loss that is costly and a little noisy."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._runtime.progress import progress


class Scale(NamedTuple):
    """Where to look: near `typical`, in steps of a factor `ratio` that grow, within the bounds."""

    typical: float
    ratio: float
    lowest: float
    highest: float


# Growing strides reach either bound of any scale in use well within this many trials.
_MOST_TRIALS = 11
# A parabola through points more steps apart than this says little about the minimum.
_WIDEST_GAP = 4


def line_search(loss: Callable[[float], float], scale: Scale) -> float:
    """The value of least `loss`, which is on the scale of a negated log-likelihood.

    Values are tried from above, since a strongly regularised fit is a good start for the next. The
    walk ends once the best lies between two others, and returns the vertex of their parabola.
    """
    lowest, highest = np.log(np.array(scale[2:]) / scale.typical) / np.log(scale.ratio)
    losses: dict[float, float] = {}
    steps = float(min(1, highest))
    for _ in range(_MOST_TRIALS):
        losses[steps] = loss(scale.typical * scale.ratio**steps)
        # Less regularisation than is typical needs evidence, which small data may not have.
        losses[steps] += 2 * np.log1p((min(steps, 0) / 3) ** 2)
        tried = sorted(losses)
        best = min(tried, key=losses.__getitem__)
        place, stride = tried.index(best), max(1, tried[-1] - tried[0] - 1)
        around = tried[max(place - 1, 0) : place + 2]
        farthest = max(around, key=lambda one: abs(one - best))
        if best == tried[0] and best > lowest:
            steps = max(best - stride, lowest)
        elif best == tried[-1] and best < highest:
            steps = min(best + stride, highest)
        elif abs(farthest - best) > _WIDEST_GAP:
            steps = (farthest + best) / 2
        else:
            break
    if len(around) == 3:
        curvature, slope, _ = np.polyfit(around, [losses[one] for one in around], 2)
        best = -slope / (2 * curvature) if curvature > 0 else best
    # Rounding hides differences in the last bits, as between instruction sets.
    return float(f"{scale.typical * scale.ratio**best:.3g}")


def choose(
    loss: Callable[..., float] | None,
    values: Mapping[str, float | str],
    scales: Mapping[str, Scale],
    verbose: bool | int = False,
) -> dict[str, float]:
    """`values`, with each "auto" replaced in turn by a line search on loss(**values).

    Without a loss, as for data too small to judge by, they get their scale's typical value.
    """
    unknown = {name: scales[name].typical for name in values if isinstance(values[name], str)}
    chosen = {name: float(value) for name, value in {**values, **unknown}.items()}
    if loss is not None:

        def along(name: str, value: float) -> float:
            return loss(**chosen | {name: value})

        for name in progress(list(unknown), "Choosing parameters", verbose):
            chosen[name] = line_search(partial(along, name), scales[name])
    return chosen


def error_loss(squares: float, count: float) -> float:
    """The loss of `count` held-out errors with this sum of squares, as a search wants it."""
    return float(count / 2 * np.log(max(squares, 1e-300)))


def is_clear(gains: np.ndarray, errors: float = 2) -> bool:
    """Whether gains, one per held-out row, exceed 0 by so many standard `errors` in their mean."""
    return bool(gains.sum() > errors * np.linalg.norm(gains))
