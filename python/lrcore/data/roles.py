"""Which column of a table holds the users, the items, the ratings and the times."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._runtime.progress import warn

ROLES = ("user", "item", "rating", "time")
Choice = str | int | None
# The name of the column that played each role, or False where the caller declined the role.
Roles = dict[str, str | int]

_USERS = "user|customer|cust|reviewer|member|visitor|client|person|account|rater|listener|reader"
_ITEMS = (
    "item|movie|film|product|book|song|track|artist|album|game|anime|article|business|video|show"
    "|recipe|joke|beer|app|content|place|restaurant|hotel|course"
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
        "time|date|datetime|epoch",
        "(rated|created|updated|watched)(at|on)|(rating|review|event|invoice)(time|date)|t",
    ),
}


def role_of(name: Any) -> tuple[str, int] | None:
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


def assign_roles(names: Sequence[Any], choices: Mapping[str, Choice]) -> dict[str, int]:
    """The position of each role's column. A choice of None is worked out; False means absent."""
    if len(names) < 2:
        raise ValueError(f"ratings need a user and an item column; the columns are {list(names)}")
    found = {
        role: find_column(names, choice, role)
        for role, choice in choices.items()
        if choice is not None and choice is not False
    }
    if len(set(found.values())) < len(found):
        raise ValueError(f"one column is given two roles: {dict(choices)}")
    hints = {at: role_of(name) for at, name in enumerate(names) if at not in found.values()}
    wanted = [role for role in ROLES if choices.get(role) is None]
    for role in wanted:
        matches = sorted((hint[1], at) for at, hint in hints.items() if hint and hint[0] == role)
        if len(matches) > 1 and matches[0][0] == matches[1][0]:
            first, second = (names[at] for _, at in matches[:2])
            raise ValueError(f"{first!r} and {second!r} could both be the {role}; pass {role}=")
        if matches:
            found[role] = matches[0][1]

    # Columns whose names say nothing take the open roles in the customary order, but only
    # where that leaves no choice. A time is never guessed from a name that says otherwise.
    unnamed = [at for at, hint in hints.items() if not hint and not is_row_number(names[at])]
    open_roles = [role for role in wanted if role not in found]
    if any(isinstance(name, str) for name in names) and "time" in open_roles and found:
        open_roles.remove("time")
    if unnamed and open_roles and open_roles != ["time"]:
        customary = all(min(at, 2) == min(ROLES.index(role), 2) for role, at in found.items())
        customary |= {found.get("user"), found.get("item")} == {0, 1}
        skipped = sum(choice is False for choice in choices.values())
        room = len(open_roles) + (skipped if open_roles[0] == "user" else 0)
        if len(unnamed) > room or not (customary or len(unnamed) == 1):
            raise _cannot_tell(open_roles[0], names)
        if open_roles[0] == "rating" and isinstance(names[unnamed[0]], str):
            warn(
                f"the column {names[unnamed[0]]!r} is taken as the rating; "
                "pass rating= to confirm it, or rating=False for clicks"
            )
        found.update(zip(open_roles, unnamed, strict=False))
    for role in ("user", "item"):
        if role not in found:
            raise _cannot_tell(role, names)
    return found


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


def is_row_number(name: Any) -> bool:
    return str(name).strip().lower() in ("", "index", "unnamed: 0", "__index_level_0__")


def _cannot_tell(role: str, names: Sequence[Any]) -> ValueError:
    clicks = ", or rating=False for clicks" if role == "rating" else ""
    return ValueError(
        f"cannot tell which of the columns {list(names)} holds the {role}; "
        f"pass {role}= with its name or position{clicks}"
    )
