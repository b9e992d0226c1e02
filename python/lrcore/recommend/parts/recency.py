"""`half_life`: an event's weight halves each time that so much of the data's own time goes by."""

import re
import warnings
from datetime import timedelta
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..._linalg.blocks import Blocks, collect_blocks
from ..._runtime.rules import AUTO, NONE, Rule, real
from ..._solvers.tuning.search import is_clear
from ...data.ratings import Ratings
from ...data.table import Rows
from ...evaluation.scoring import evaluate

HalfLife: TypeAlias = str | float | timedelta | np.timedelta64 | None
_DAY = 86_400
_SECONDS = {
    "s|secs?|seconds?": 1,
    "mins?|minutes?": 60,
    "h|hours?": 3_600,
    "d|days?": _DAY,
    "w|weeks?": 7 * _DAY,
    "mo|months?": 365.25 / 12 * _DAY,
    "y|years?": 365.25 * _DAY,
}
# Numbers are taken as Unix time if the latest is from 1973 to 2286, in seconds or a finer unit.
_UNIX_SECONDS, _TICKS_PER_SECOND = (1e8, 1e10), (1, 1e3, 1e6, 1e9)
# The oldest events stay in the history at this weight, whose square float32 still holds.
LEAST_WEIGHT = np.float32(1e-9)
# "auto" tries these shares of the time that the rows span, until one does worse than the last.
_SHARES = 4.0 ** -np.arange(0.5, 6)
# It judges by this share of the rows, and only if they are this many.
_LATEST_SHARE, _FEWEST_LATE = 0.2, 50


def _seconds(half_life: object) -> float | None:
    """The length of a duration; None for anything else."""
    if isinstance(half_life, np.timedelta64):
        is_exact = np.datetime_data(half_life.dtype)[0] not in ("Y", "M", "generic")
        return float(half_life / np.timedelta64(1, "s")) if is_exact else None
    if isinstance(half_life, timedelta):
        return half_life.total_seconds()
    text = half_life.strip().lower() if isinstance(half_life, str) else ""
    for unit, length in _SECONDS.items():
        if found := re.fullmatch(rf"(\d{{0,15}}\.?\d{{1,15}}) ?({unit})", text):
            return float(found[1]) * length
    return None


_NUMBER = real(0, above=True)
HALF_LIFE = (
    Rule("a duration such as '30d', '12h' or '15min'", lambda value: (_seconds(value) or 0) > 0)
    | Rule(
        _NUMBER.description,
        lambda value: not isinstance(value, np.timedelta64) and _NUMBER.accepts(value),
    )
    | AUTO
    | NONE
)


def as_numbers(times: np.ndarray) -> np.ndarray:
    if times.dtype.kind == "M":
        return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return times.astype(np.float64)


def require_same_kind(times: np.ndarray, had_dates: bool) -> None:
    """Later times must be dates exactly if the model's were."""
    if (times.dtype.kind == "M") != had_dates:
        before, now = ("dates", "numbers") if had_dates else ("numbers", "dates")
        raise ValueError(f"the model's times are {before}, but these are {now}")


def _required(times: np.ndarray | None) -> np.ndarray:
    if times is None:
        raise ValueError("half_life needs the time of each row, but the data has no times")
    return times


def _latest(rows: Rows) -> tuple[float, bool]:
    times = _required(rows.times)
    return as_numbers(times).max(initial=-np.inf), times.dtype.kind == "M"


class Decay(NamedTuple):
    """In the unit of the times, or in seconds if they are dates."""

    half_life: float
    latest: float
    is_dated: float

    @classmethod
    def of(cls, half_life: HalfLife, rows: Blocks) -> "Decay":
        """The decay that a checked parameter means for these training rows."""
        latest, is_dated = max(collect_blocks(_latest, rows))
        if (seconds := _seconds(half_life)) is None:
            if is_dated:
                raise ValueError(
                    f"half_life={half_life!r} has no unit, but the times are dates; "
                    "give a duration, such as '30d'"
                )
            return cls(float(half_life), latest, False)  # type: ignore[arg-type]
        for ticks in _TICKS_PER_SECOND:
            if is_dated or _UNIX_SECONDS[0] <= latest / ticks < _UNIX_SECONDS[1]:
                return cls(seconds * ticks, latest, is_dated)
        raise ValueError(
            f"half_life={half_life!r} is a duration, but the times, which end at {latest:g}, are "
            "neither dates nor Unix times; give it as a number in their unit"
        )

    @property
    def length(self) -> float | timedelta:
        """The half-life, as the parameter takes it."""
        return timedelta(seconds=self.half_life) if self.is_dated else float(self.half_life)

    def until(self, times: np.ndarray | None) -> "Decay":
        """The decay once these times have come too."""
        if times is None or not len(times):
            return self
        require_same_kind(times, bool(self.is_dated))
        return self._replace(latest=max(self.latest, as_numbers(times).max()))

    def weights(self, times: np.ndarray | None) -> np.ndarray:
        """The float32 weight of events at these times. Without times, they happen at the latest."""
        ages = np.zeros(1) if times is None else self.latest - as_numbers(times)
        return np.maximum(np.exp2(-ages / self.half_life), LEAST_WEIGHT).astype(np.float32)


def choose_half_life(model: BaseEstimator, ratings: Ratings) -> HalfLife:
    """The half-life under which `model` best ranks the latest rows, if any helps."""
    times = _required(ratings.times)
    numbers = as_numbers(times)
    is_late = numbers > np.quantile(numbers, 1 - _LATEST_SHARE)
    if np.count_nonzero(is_late) < _FEWEST_LATE:
        return None
    earlier, later = ratings[~is_late], ratings[is_late]

    def gains(half_life: HalfLife) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            trial = clone(model).set_params(half_life=half_life).fit(earlier)
            judged = evaluate(trial, later, min_rating=trial.min_rating).per_user()
        return judged["ndcg"].dropna().to_numpy()

    span, best = float(np.ptp(numbers)), None
    try:
        plain = highest = gains(None)
    except ValueError:  # the earlier rows, or the later, hold nothing to judge by
        return None
    for length in span * _SHARES:
        half_life = timedelta(seconds=length) if times.dtype.kind == "M" else float(length)
        if not HALF_LIFE.accepts(half_life):
            break
        found = gains(half_life)
        if found.sum() > highest.sum():
            best, highest = half_life, found
        elif is_clear(highest - found) or best is not None:
            break
    # The caller suspects drift, so one standard error is evidence enough.
    return best if (highest - plain).sum() > np.linalg.norm(highest - plain) else None
