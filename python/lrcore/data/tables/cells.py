"""From a column's cells to ids, numbers and times. Nothing is guessed from a sample."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._runtime.interrupts import long_call
from ..._runtime.progress import warn
from ..columns import Column, as_times, id_text, is_missing, is_text
from ..ids import IdIndex, by_code, compact_codes, factorize
from .dates import date_readings, formatted_dates, iso_dates

Decimal = Literal[".", ","] | None
Markers = str | float | Iterable[str | float]
MISSING = ("", "NA", "NaN", "nan", "null", "NULL", "\\N", "<NA>", "NaT")
TRUTHS = ("true", "false")
# So many dates show whether some recur, and are best parsed once each.
_PROBE = 1000
_FEW = 10
_LIST = re.compile(r"\[.*\]|\d+([ ,;|]+\d+)+")
_NUMBER = r"^[+-]?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?$"
_GROUPING = {".": "[,' \u00a0\u202f]", ",": "[.' \u00a0\u202f]"}
_NUMBERS = {
    mark: _NUMBER.format(group=group, mark=f"[{mark}]") for mark, group in _GROUPING.items()
}
_ROUNDED = re.compile(r"\d(\.\d+)?[Ee]\+\d\d")
_ANY_NUMBER = re.compile("|".join(_NUMBERS.values()))
# These words, as a dataframe's `astype(str)` or a spreadsheet writes them, are no numbered ids.
_NO_NUMBERS = (*MISSING, "None", "N/A", "n/a", "inf", "#N/A", "#DIV/0!", "#REF!", "#VALUE!")


class PlacedError(ValueError):
    """A problem with a table's content, in a message that already says where it is."""


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.match(cell) is not None


def is_total(name: object) -> bool:
    return str(name).lower().rstrip(":") in ("total", "totals", "sum", "grand total", "all")


def warn_of_total(place: str, name: object) -> None:
    """For the name of a table's last row or column."""
    if is_total(name):
        warn(f"{place}: the last row or column, {name!r}, is read as data")


def spellings(missing: Markers | None) -> tuple[str, ...]:
    """The usual markers of an empty cell, and then the caller's."""
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = () if missing is None else [missing]
    return (*MISSING, *(str(marker).strip() for marker in missing))


@dataclass
class Cells:
    """A column: Arrow `values`, each row's position among them, and how to name a row's place.

    Every value occurs in some row, and without `codes` there is one per row. Text has no nulls or
    padding; `originals` holds the caller's own cells where they are not just that text.
    """

    values: pa.ChunkedArray
    codes: np.ndarray | None
    place: Callable[[int], str]
    originals: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        column: Column,
        place: Callable[[int], str],
        parsed: bool = False,
        repetitive: bool = False,
    ) -> "Cells":
        """From `any_column`. What was `parsed` from text has no unused category or own padding.

        Of `repetitive` text, each distinct cell is kept once.
        """
        codes, originals, all_used = None, None, parsed
        if isinstance(column, np.ndarray) and column.dtype == object:
            originals = column
            column = pa.array(map(_spelt, column), pa.large_string())
        if not isinstance(column, pa.ChunkedArray):
            column = pa.chunked_array([column])
        if repetitive and originals is None and is_text(column.type):
            encode = column.cast(pa.large_string()).dictionary_encode
            column, all_used = long_call(len(column), encode), True
        if pa.types.is_dictionary(kind := column.type):
            inner = pa.large_string() if is_text(kind.value_type) else kind.value_type
            whole = column.cast(pa.dictionary(pa.int32(), inner))
            whole = whole.chunk(0) if whole.num_chunks == 1 else whole.combine_chunks()
            gap = [pa.nulls(1, inner)] * bool(whole.null_count)
            column = pa.chunked_array([whole.dictionary, *gap])
            indices = whole.indices.fill_null(len(whole.dictionary)) if gap else whole.indices
            codes = indices.to_numpy()
            if not all_used:
                used, codes = compact_codes(codes, len(column))
                column = column.take(used)
        if is_text(column.type) or pa.types.is_null(column.type):
            text = column.cast(pa.large_string()).fill_null("")
            column = pc.utf8_trim_whitespace(text)
            if not parsed and originals is None and column != text:
                originals = text.to_numpy()
        return cls(column, codes, place, originals)

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    @property
    def is_text(self) -> bool:
        return self.values.type == pa.large_string()

    @property
    def is_numeric(self) -> bool:
        is_exact = pa.types.is_integer(kind := self.values.type) or pa.types.is_decimal(kind)
        return is_exact or pa.types.is_floating(kind) or pa.types.is_boolean(kind)

    @property
    def holds_lists(self) -> bool:
        """Whether most of the first cells are several numbers, or anything in square brackets."""
        first = self.values[:_FEW].to_pylist() if self.is_text else []
        return 2 * sum(bool(_LIST.fullmatch(cell)) for cell in first) > len(first)

    def by_row(self, per_value: np.ndarray) -> np.ndarray:
        return per_value if self.codes is None else by_code(per_value, self.codes)

    def among(self, markers: Collection[str]) -> np.ndarray:
        """Which values are null, NaN or one of the markers. A number matches in any spelling."""
        numbers = [float(one) for one in markers if re.fullmatch(r"-?\d+\.?\d*(e[+-]?\d+)?", one)]
        if self.is_text:
            found = pc.is_in(self.values, pa.array(markers, pa.large_string())).to_numpy()
            for number in numbers:
                stem = re.escape(id_text(number)).replace(r"\.", "[.,]")
                found |= self._matches(f"^{stem}{'([.,]0*)?' if number.is_integer() else '0*'}$")
            return found
        found = np.zeros(len(self.values), bool)
        if pa.types.is_floating(self.values.type):
            found = np.isnan(self.values.to_numpy())
        elif self.values.null_count:
            found = self.values.is_null().to_numpy()
        if numbers and self.is_numeric:
            kind = pa.float32() if self.values.type == pa.float32() else pa.float64()
            floats = self.values.cast(kind, safe=False)
            found |= pc.is_in(floats, pa.array(numbers, kind)).to_numpy()
        return found

    def lacking_ids(self, markers: Collection[str] = (), is_part: bool = False) -> np.ndarray:
        """Which values are no id. NA and its like are names, unless the others are numbers.

        A part of a column cannot tell whether they are.
        """
        words = [marker for marker in markers if not is_number(marker)]
        lacking = self.among(["", "\\N", "<NA>", *words])
        if self.is_text and not is_part and (marked := self.among(_NO_NUMBERS) & ~lacking).any():
            numbered = self._matches(r"^-?\d+(\.\d+([eE]\+\d+)?)?$")
            if numbered.any() and (numbered | marked | lacking).all():
                return lacking | marked
        return lacking

    def take(self, rows: np.ndarray) -> "Cells":
        """The rows at these positions, which may recur."""
        used, codes = rows, None
        if self.codes is not None or len(rows) > len(self):
            codes = rows if self.codes is None else self.codes[rows]
            used, codes = compact_codes(codes, len(self.values))
        originals = None if self.originals is None else self.originals[used]
        return Cells(self.values.take(used), codes, lambda at: self.place(int(rows[at])), originals)

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Raise at the first row whose value is `bad`."""
        if bad.any():
            row = int(self.by_row(bad).argmax())
            cell = self.values[row if self.codes is None else self.codes[row]].as_py()
            raise PlacedError(f"{self.place(row)}: {cell!r:.60} {problem}")

    def _matches(self, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(self.values, pattern).to_numpy()

    def ids(self, role: str, own_types: bool = False) -> tuple[IdIndex, np.ndarray]:
        """The index and each row's code, for a column that lacks no id.

        Unless they keep their `own_types`, ids are integers if all are spelt as such, else text.
        """
        index, codes = factorize(self.values if self.originals is None else self.originals, role)
        if not own_types:
            index, positions = index.plain()
            codes = codes if positions is None else by_code(positions, codes)
        if problem := self._doubt(index):
            flags, words = problem
            warn(f"{self.place(int(self.by_row(flags[codes]).argmax()))}: {role}s {words}")
        return index, self.by_row(codes)

    def _doubt(self, index: IdIndex) -> tuple[np.ndarray, str] | None:
        """Which ids may have been merged or split by the way they were stored, and how."""
        rounded = np.zeros(0, bool)
        if pa.types.is_floating(self.values.type):
            exact = 2.0 ** (53 if self.values.type == pa.float64() else 24)
            rounded = np.abs(index.ids.astype(np.float64)) > exact
        elif self.is_text and pc.any(pc.match_substring(self.values, "+")).as_py():
            rounded = np.array([bool(_ROUNDED.fullmatch(str(one))) for one in index.ids])
        if rounded.any():
            return rounded, "have been rounded as floats, so that several may have become one"
        is_ascii = not self.is_text or pc.all(pc.string_is_ascii(self.values)).as_py()
        is_plain = is_ascii and self.originals is None
        if is_plain or len(pc.utf8_normalize(self.values, "NFD").unique()) >= len(index):
            return None
        odd = [one != normalize("NFC", one).strip() for one in map(str, index.ids)]
        return np.array(odd), "that differ only in blanks, or in how accents are stored, stay apart"

    def numbers(
        self, missing: np.ndarray | None, decimal: Decimal, semicolons: bool, advice: str
    ) -> np.ndarray:
        """Each row's number, and NaN where the value is `missing`."""
        missing = np.zeros(len(self.values), bool) if missing is None else missing
        values = pc.if_else(missing, None, self.values) if missing.any() else self.values
        if self.is_text:
            values = replace(self, values=values)._parsed(decimal, semicolons, advice)
        elif not self.is_numeric:
            self.refuse(~missing, f"is not a number; {advice}")
        single = pa.types.is_primitive(values.type) and values.type.bit_width <= 16
        single |= values.type == pa.float32()
        numbers = values.cast(pa.float32() if single else pa.float64(), safe=False).to_numpy()
        if not pa.types.is_integer(values.type):
            self.refuse(~(np.isfinite(numbers) | missing), f"is not a finite number; {advice}")
        return self.by_row(numbers)

    def _parsed(self, decimal: Decimal, semicolons: bool, advice: str) -> pa.ChunkedArray:
        text = self.values
        # Between semicolons, 1.234 is as likely to be a thousand as not.
        if decimal == "." or not (decimal or semicolons):
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.float64())
        for word, digit in (("(?i)^true$", "1"), ("(?i)^false$", "0"), ("^−", "-")):
            text = pc.replace_substring_regex(text, word, digit)
        marks = [decimal] if decimal else list(_NUMBERS)
        fits = (pc.match_substring_regex(text, _NUMBERS[mark]).fill_null(True) for mark in marks)
        bad = [~one.to_numpy() for one in fits]
        self.refuse(np.logical_and.reduce(bad), f"is not a number; {advice}")
        fitting = [mark for mark, unfit in zip(marks, bad, strict=True) if not unfit.any()]
        if not fitting:
            rarer = min(bad, key=np.count_nonzero)
            self.refuse(rarer, "has another decimal mark than other cells; make them agree")
        if len(fitting) > 1:
            marked = pc.match_substring_regex(text, "[.,]").fill_null(False).to_numpy()
            self.refuse(marked, "may be a decimal or thousands; pass decimal='.' or decimal=','")
        text = pc.replace_substring_regex(text, _GROUPING[fitting[0]], "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def times(
        self, time_format: str | None = None, decimal: Decimal = None, day_first: bool | None = None
    ) -> np.ndarray:
        """Each row's time, as a number or as datetime64 in UTC, for a column that lacks none."""
        advice = "pass time_format=, such as '%d/%m/%Y', or time=False to leave times out"
        kind = self.values.type
        is_dated = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        if is_dated or not len(self) or (pa.types.is_integer(kind) and not time_format):
            return as_times(self.by_row(self.values.to_numpy()) if len(self) else [])
        if not time_format and (not self.is_text or is_number(self.values[0].as_py())):
            with suppress(pa.ArrowInvalid):
                if self.is_text:
                    return self.by_row(self.values.cast(pa.int64()).to_numpy())
            return self.numbers(None, decimal, False, advice)
        text = self.values.cast(pa.large_string())
        if not time_format and (dates := iso_dates(text)) is not None:
            return self.by_row(dates)
        if self.codes is None and len(text[:_PROBE].unique()) < len(text[:_PROBE]):
            distinct = Cells.of(text, self.place, parsed=True, repetitive=True)
            return distinct.times(time_format, decimal, day_first)
        readings = [formatted_dates(text, time_format)] if time_format else date_readings(text)
        readings = readings if day_first is None else [readings[0 if day_first else -1]]
        best, *others = sorted(readings, key=lambda dates: np.isnat(dates).sum())
        self.refuse(np.isnat(best), f"is not a real date in a known form; {advice}")
        for other in others:
            if not np.isnat(other).any():
                self.refuse(other != best, f"may have the day or the month first; {advice}")
        return self.by_row(best)


def _spelt(cell: object) -> str:
    return "" if is_missing(cell) else str(cell)
