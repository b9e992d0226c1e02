"""Which column of a table holds the users, the items, the ratings and the times."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

ROLES = ("user", "item", "rating", "time")
Choice = str | int | None
# The name of the column that played each role, or False where the caller declined the role.
Roles = dict[str, str | int]

_USERS = "user|customer|cust|reviewer|member|visitor|client|person|account|rater|listener|reader"
_ITEMS = (
    "item|movie|film|product|book|song|track|artist|album|game|anime|article|business|video|show"
    "|recipe|joke|beer|app|content|place|restaurant|hotel|course|thing"
)
_ID = "(id|idx|index|key|no|number|code)"
# For each role, patterns from the most to the least telling.
_PATTERNS = {
    "user": (
        f"user{_ID}|uid",
        f"({_USERS}){_ID}",
        f"({_USERS})s?",
        f"({_USERS})name|session{_ID}?|u",
    ),
    "item": (
        f"item{_ID}|iid",
        f"({_ITEMS}){_ID}|isbn|asin|sku|stockcode",
        f"({_ITEMS})s?",
        f"({_ITEMS})(name|title)|title|parentasin|i",
    ),
    "rating": (
        "ratings?",
        f"({_ITEMS}|user|review|star)(rating|score)|ratingvalue|score|stars?|overall|rate|grade",
        "value|weight|count|(play|listen|click|view)(s|count)|quantity|preference|label|r",
    ),
    "time": (
        "timestamp|unix(review)?time(stamp)?|ts",
        "time|date|datetime|epoch|when",
        "(rated|created|updated|watched|viewed|clicked|played|purchased)(at|on)|(rating|review|event|invoice|order|purchase)(time|date|timestamp)|t",
    ),
}
_ROW_NUMBER = re.compile(r"(?i)unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")
# These mean row numbers only at a table's start; all but the first, also in second place.
_FIRST_NAMES = ("", "index", "level_0", "row_nr", "...1")


@functools.lru_cache(1024)
def role_of(name: object) -> tuple[str, int] | None:
    """The role that a column name suggests, and how weakly (0 is the strongest)."""
    plain = re.sub(r"[\W_]", "", re.sub(r":(token|float)$", "", str(name).lower()))
    for role, patterns in _PATTERNS.items():
        for weakness, pattern in enumerate(patterns):
            if re.fullmatch(pattern, plain):
                return role, weakness
    return None


def find_column(names: Sequence[Any], choice: Any, option: str) -> int:
    """The position of a column given by name, in any letter case, or by position from 0."""
    folded = [str(name).strip().lower() for name in names]
    for listed, wanted in ((list(names), choice), (folded, str(choice).strip().lower())):
        if listed.count(wanted) == 1:
            return listed.index(wanted)
    if str(choice).isdecimal() and int(choice) < len(names):
        return int(choice)
    raise ValueError(f"{option}={choice!r} names no single column; the columns are {list(names)}")


def named_roles(names: Sequence[Any], choices: Mapping[str, Choice]) -> dict[str, int]:
    """The positions of the columns that are chosen for a role, or whose names suggest one."""
    found = chosen_columns(names, choices)
    if len(set(found.values())) < len(found):
        raise ValueError(f"one column is given two roles: {dict(choices)}")
    hints = {at: role_of(name) for at, name in enumerate(names) if at not in found.values()}
    for role in (role for role in ROLES if choices.get(role) is None):
        matches = sorted((hint[1], at) for at, hint in hints.items() if hint and hint[0] == role)
        if len(matches) > 1 and matches[0][0] == matches[1][0]:
            first, second = (names[at] for _, at in matches[:2])
            raise ValueError(f"{first!r} and {second!r} could both be the {role}; pass {role}=")
        if matches:
            found[role] = matches[0][1]
    return found


def chosen_columns(names: Sequence[Any], choices: Mapping[str, Choice]) -> dict[str, int]:
    return {
        role: find_column(names, choice, role)
        for role, choice in choices.items()
        if choice is not None and choice is not False
    }


def recalled(names: Sequence[Any], roles: Roles | None) -> dict[str, Choice]:
    """Choices that give remembered roles to the columns which bear their names again."""
    folded = [name.strip().lower() if isinstance(name, str) else name for name in names]
    choices: dict[str, Choice] = {}
    for role, name in (roles or {}).items():
        if name is False:
            if {"user", "item"} <= choices.keys():
                choices[role] = False
        elif name in names:
            choices[role] = name
        elif folded.count(str(name).strip().lower()) == 1:
            choices[role] = names[folded.index(str(name).strip().lower())]
    return choices


def remembered(
    names: Sequence[Any], positions: Mapping[str, int], choices: Mapping[str, Choice]
) -> Roles:
    """The roles by name. A column that has only a number counts if the caller chose it."""
    roles: Roles = {}
    for role in ROLES:
        name = names[positions[role]] if role in positions else None
        if choices.get(role) is False:
            roles[role] = False
        elif isinstance(name, str) or (isinstance(name, int) and choices.get(role) is not None):
            roles[role] = name
    return roles


def is_row_number(name: object, position: int = 0) -> bool:
    """Whether pandas, Dask, Polars or R gives this name to the row numbers that it writes."""
    if not isinstance(name, str):
        return False
    return bool(_ROW_NUMBER.fullmatch(name)) or (
        position < 2 and name.lower() in _FIRST_NAMES[position:]
    )
