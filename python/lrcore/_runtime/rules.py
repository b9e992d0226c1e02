"""Rules for parameters, combined with `|`: `real(0) | one_of("auto")`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}; got {value!r:.80}")


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(minimum: int = 1) -> Rule:
    return Rule(
        f"an integer of at least {minimum}",
        lambda value: _is_number(value, Integral) and value >= minimum,
    )


def real(minimum: float = -math.inf, maximum: float = math.inf, *, above: bool = False) -> Rule:
    """A finite number in [minimum, maximum]; `above` leaves out the minimum itself."""
    bounds = [f" {'above' if above else 'of at least'} {minimum:g}"] * (minimum > -math.inf)
    bounds += [f" at most {maximum:g}"] * (maximum < math.inf)
    return Rule(
        "a finite number" + " and".join(bounds),
        lambda value: (
            _is_number(value, Real)
            and math.isfinite(value)
            and (minimum < value if above else minimum <= value)
            and value <= maximum
        ),
    )


def one_of(*options: str | None) -> Rule:
    return Rule(
        " or ".join(map(repr, options)),
        lambda value: (value is None or isinstance(value, str)) and value in options,
    )


AUTO = one_of("auto")
NONE = one_of(None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
N_JOBS = NONE | Rule("a non-zero integer", lambda value: _is_number(value, Integral) and value != 0)
RANDOM_STATE = (
    NONE
    | integer(0)
    | Rule(
        "a NumPy generator",
        lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
    )
)
