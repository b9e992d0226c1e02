"""A table file with a row per sample, whose columns may hold numbers, dates or categories."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.encoding import Kind
from ...data.roles import Choice, chosen_columns
from ...data.tables.cells import Cells, Decimal, Markers, is_number, spellings
from ...data.tables.dates import iso_dates
from ...data.tables.frames import Tabular
from .folders import open_table
from .matrix_table import open_wide
from .source import File, Source

# A column of more numbers than this, with at most so many words among them, is not a category:
# the words are markers of gaps, or mistakes.
_MANY_NUMBERS, _STRAY_WORDS = 20, 3
# So many distinct cells show whether a column is text.
_PROBE = 2000
# From here on float64 rounds integers, such as serial numbers.
_EXACT_INTEGERS = 2**53
_ADVICE = "if it marks an empty cell, pass missing="


class Samples(NamedTuple):
    """`named` holds the columns that were given a role, each with its name."""

    features: pa.Table
    named: dict[str, tuple[str, pa.Array]]


def _is_numeric(cells: Cells, gaps: np.ndarray) -> bool:
    distinct = pc.unique(cells.values.filter(~gaps)[: 50 * _PROBE])[:_PROBE].to_pylist()
    numbers = sum(map(is_number, distinct))
    words = len(distinct) - numbers
    return not words or (numbers > _MANY_NUMBERS and words <= _STRAY_WORDS)


def _typed(
    table: Tabular, cells: Cells, kind: Kind | None, markers: tuple[str, ...], decimal: Decimal
) -> pa.Array:
    """The column with nulls for its gaps. Text becomes the `kind`, or what all its cells allow."""
    gaps = cells.among(markers)
    values = pc.if_else(gaps, None, cells.values)
    # A format that stores types has said that its text is text.
    if cells.is_text and kind != "category" and (table.parsed or kind):
        if kind in ("number", "integer", "boolean") or (not kind and _is_numeric(cells, gaps)):
            numbers = cells.numbers(gaps, decimal, table.semicolons, _ADVICE)
            if cells.codes is None and (abs(numbers) >= _EXACT_INTEGERS).any():
                with suppress(pa.ArrowInvalid):  # unless they are no integers at all
                    return values.cast(pa.int64()).combine_chunks()
            return pa.array(numbers, from_pandas=True)
        if (dates := iso_dates(values)) is not None:
            return pa.array(cells.by_row(dates), from_pandas=True)
    values = values.combine_chunks()
    # A stored dictionary is a category, even if it holds numbers.
    return values if cells.codes is None else values.take(cells.codes).dictionary_encode()


def read_samples(
    path: File,
    roles: Mapping[str, Choice],
    kinds: Mapping[str, Kind] | None = None,
    *,
    text_roles: tuple[str, ...] = (),
    with_stored: bool = False,
    sep: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    decimal: Decimal = None,
    missing: Markers = (),
) -> Samples:
    """The columns that `kinds` names, as those kinds, or without it all that have no role.

    The columns of `text_roles` are kept as they are spelt. A stored index is no feature;
    `with_stored` gives each of its columns such a role.
    """
    source, markers = Source.of(path), spellings(missing)
    names_given = [name for name in (*roles.values(), *(kinds or ())) if name is not None]
    if header is None and not all(str(name).isdecimal() for name in names_given):
        header = True
    with source.blamed():
        table = open_table(
            source, encoding, lambda text, name: open_wide(text, name, sep, header, markers)
        )
        named, names = chosen_columns(table.names, roles), list(map(str, table.names))
        if with_stored:
            stored = {f"stored {at}": at for at in sorted(table.bookkeeping())}
            named, text_roles = named | stored, (*text_roles, *stored)
        free = [at for at in range(len(names)) if at not in {*named.values(), *table.bookkeeping()}]
        if kinds and not table.has_names and len(free) == len(kinds):
            places = dict(zip(free, kinds, strict=True))
        else:
            places = {
                at: names[at]
                for at in range(len(names))
                if (names[at] in kinds if kinds else at in free)
            }
        if not places and not kinds:
            raise ValueError("there is no column to predict from")
        wanted = {at: (kinds or {}).get(name) for at, name in places.items()}
        wanted |= {
            at: "category" if role in text_roles else wanted.get(at) for role, at in named.items()
        }
        columns = {
            at: _typed(table, table.cells(at, column), wanted[at], markers, decimal)
            for at, column in zip(wanted, table.read(list(wanted)), strict=True)
        }
    features = pa.table([columns[at] for at in places], names=list(places.values()))
    return Samples(features, {role: (names[at], columns[at]) for role, at in named.items()})
