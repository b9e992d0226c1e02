"""Which columns of a table play which role, where their names do not say it all."""

import re
from collections.abc import Mapping

from ..._runtime.progress import warn
from ..roles import ROLES, Choice, chosen_columns, is_row_number, named_roles, role_of
from .cells import MISSING, is_number
from .dates import is_date
from .frames import Tabular

# Nine digits or more are taken for seconds since 1970, and 20240131 for a day.
_EPOCH = re.compile(r"[1-9]\d{8,}(\.\d+)?|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
# A column with such a name is no rating, and no item of a wide table.
_KEY = re.compile(r"(?i:(.+[ _])?id)|.*[a-z]I[dD]")
# A column of item numbers outgrows the ratings beside it; in a wide table, columns are alike.
_MOST_ALIKE = 3
_WIDE = 'layout="wide" if each column is an item'


def find_roles(
    table: Tabular, choices: Mapping[str, Choice], may_be_wide: bool = True
) -> dict[str, int]:
    """The position of each role's column. A choice of None is worked out; False means absent.

    Columns whose names say nothing take the open roles in the customary order, but only where
    that leaves no choice. A time is never guessed from a name that says otherwise.
    """
    names, apart = table.names, table.bookkeeping()
    found = named_roles(names, choices)
    wanted = [role for role in ROLES if role not in found and choices.get(role) is None]
    taken = {*found.values(), *apart}
    spare = [
        at for at, name in enumerate(names) if at not in taken and name != "" and not role_of(name)
    ]
    if not {"user", "item"} & set(wanted):
        spare = [at for at in spare if not _KEY.fullmatch(str(names[at]))]
    own = [at for at in range(len(names)) if at not in apart]
    if table.has_names and found and "time" in wanted:
        wanted.remove("time")
    elif spare:
        spare = _without_times(table, spare, own, found, wanted)
    guessed_ids = [role for role in wanted if role in ("user", "item")]
    if guessed_ids and spare and may_be_wide:
        _refuse_other_layouts(table, found, spare, guessed_ids[0])

    if spare and wanted and wanted != ["time"]:
        places = {role: own.index(at) for role, at in found.items() if at in own}
        customary = all(min(at, 2) == min(ROLES.index(role), 2) for role, at in places.items())
        customary |= {places.get("user"), places.get("item")} == {0, 1}
        declined = sum(choice is False for choice in choices.values())
        room = len(wanted) + (declined if wanted[0] == "user" else 0)
        if len(spare) > room or not (customary or len(spare) == 1):
            raise cannot_tell(wanted[0], table)
        if wanted[0] == "rating" and table.has_names:
            warn(
                f"the column {names[spare[0]]!r} is taken as the rating; "
                "pass rating= to confirm it, or rating=False for clicks"
            )
        found.update(zip(wanted, spare, strict=False))
    for role in ("user", "item"):
        if role not in found:
            raise cannot_tell(role, table)
        if role in guessed_ids:
            _refuse_as_ids(table, found, role)
    return found


def _holds(table: Tabular, position: int) -> str:
    """What a column's first cells are: "nothing", "dates", "epochs", "fractions" or "other"."""
    cells = [cell for cell in table.sample(position) if cell not in MISSING]
    if all(map(is_date, cells)):
        return "dates" if cells else "nothing"
    if all(map(_EPOCH.fullmatch, cells)):
        return "epochs"
    fractions = all(map(is_number, cells)) and any(map(_FRACTION.fullmatch, cells))
    return "fractions" if fractions else "other"


def _without_times(
    table: Tabular, spare: list[int], own: list[int], found: dict[str, int], wanted: list[str]
) -> list[int]:
    """The spare columns that are left once a later one of dates or epochs has become the time."""
    kinds = {at: _holds(table, at) for at in spare[: 2 * len(ROLES)] if at in own[2:]}
    times = [at for at, kind in kinds.items() if kind in ("dates", "epochs")]
    if times and "time" in wanted:
        if len(times) > 1:
            raise cannot_tell("time", table)
        found["time"] = times[0]
        wanted.remove("time")
    # A separator at the end of each line leaves an empty last column.
    empty = [at for at in spare[-1:] if kinds.get(at) == "nothing" and not any(table.sample(at))]
    return [at for at in spare if at not in times + empty * table.parsed]


def _refuse_as_ids(table: Tabular, found: Mapping[str, int], role: str) -> None:
    kind, at = _holds(table, found[role]), found[role]
    misplaced = kind == "epochs" and "time" in found and _holds(table, found["time"]) == "other"
    if kind in ("dates", "fractions") or misplaced:
        raise ValueError(
            f"no name says which column holds the {role} ids, and {table.names[at]!r}, which "
            f"starts with {table.sample(at)[0]!r}, does not look like them; pass user=, item= "
            f"and rating= with names or positions from 0, or {_other_layouts(table)}"
        )


def is_distinct(table: Tabular, position: int) -> bool:
    """Whether no cell of a column occurs twice."""
    if len(set(sample := table.sample(position))) < len(sample):
        return False
    cells = table.cells(position, table.read([position])[0])
    return len(cells.values.unique()) == len(cells)


def _refuse_other_layouts(
    table: Tabular, found: Mapping[str, int], spare: list[int], role: str
) -> None:
    """Before an id column is guessed: the table may be wide, or the ids may be in its index."""
    names = table.names
    keys = [
        at
        for at in sorted(table.bookkeeping() - set(found.values()))
        if not is_row_number(names[at], at)
        or not all(is_number(one) or is_date(one) for one in table.sample(at))
    ]
    key = found.get("user", found.get("item", [*keys, *spare][0]))
    others = [at for at in spare if at != key and not _KEY.fullmatch(str(names[at]))]
    is_wide = table.pivoted
    if not is_wide and len(others) > 1 and "rating" not in found and (keys or table.has_names):
        samples = [set(table.sample(at)) - set(MISSING) for at in others[: len(ROLES)]]
        if all(is_number(cell) for sample in samples for cell in sample):
            sizes = [max(map(_size, sample), default=0) for sample in samples]
            alike = sizes[0] <= _MOST_ALIKE * max(sizes[1:]) and len(table.sample(key)) > 1
            is_wide = (alike or key in found.values()) and is_distinct(table, key)
    if is_wide:
        raise ValueError(
            f"this looks like a wide table of users × items; pass {_WIDE} "
            "(and missing=0 if 0 stands for no rating), or else user=, item= and rating="
        )
    few = len(names) - len(table.bookkeeping()) < 3
    if any(few or not is_distinct(table, at) for at in keys):
        raise cannot_tell(role, table)


def _size(number: str) -> int:
    return int(re.sub(r"\D.*", "", "0" + number.lstrip("+-"))[:20])


def find_wide_key(table: Tabular, choices: Mapping[str, Choice]) -> tuple[int | None, str]:
    """The column that names a wide table's rows, or None for their numbers, and its role."""
    names, apart = table.names, sorted(table.bookkeeping())
    chosen = chosen_columns(names, {role: choices.get(role) for role in ("user", "item")})
    for role, at in chosen.items():
        return at, role
    if choices.get("user") is False:
        return None, "user"
    keys = [at for at in apart if not is_row_number(names[at], at)]
    keys += [at for at, name in enumerate(names) if (role_of(name) or ("",))[0] == "user"]
    is_text = not all(is_number(cell) or cell in MISSING for cell in table.sample(0))
    keys += [0] * bool(is_text or role_of(names[0]) or _KEY.fullmatch(str(names[0]))) + apart
    if not keys and table.is_file and table.has_names:
        raise cannot_tell("user", table)
    is_item = keys and (role_of(names[keys[0]]) or ("",))[0] == "item"
    return next(iter(keys), None), "item" if is_item else "user"


def _other_layouts(table: Tabular) -> str:
    lists = ', or layout="lists" if each line is a user and its items'
    return _WIDE + lists * (table.parsed and not table.has_names)


def cannot_tell(role: str, table: Tabular) -> ValueError:
    other = f", or {'rating=False for clicks' if role == 'rating' else _other_layouts(table)}"
    names = [name for name in table.names if not str(name).startswith("__index_level")]
    return ValueError(
        f"cannot tell which of the columns {names!r:.400} holds the {role}; "
        f"pass {role}= with its name or position{other}"
    )
