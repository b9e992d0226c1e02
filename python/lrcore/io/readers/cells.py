"""From the text of cells to ids, numbers and times. Nothing is guessed from a sample."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._runtime.progress import warn
from ..._runtime.rules import BOOLEAN, NONE, one_of
from ...data.columns import is_text, plain_integers
from ...data.ids import IdIndex, by_code, factorize
from .source import FileError

MISSING = ("", "NA", "NaN", "nan", "null", "NULL", "\\N")
_NUMBER = r"^[+-]?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?$"
_GROUPING = {".": "[,' \u00a0\u202f]", ",": "[.' \u00a0\u202f]"}
_NUMBERS = {
    mark: _NUMBER.format(group=group, mark=f"[{mark}]") for mark, group in _GROUPING.items()
}
_ANY_NUMBER = re.compile("|".join(_NUMBERS.values()))
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC|[+-]\d\d(:?\d\d)?)?)?$"
_DATES = (
    *("%Y/%m/%d", "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def check_options(
    header: bool | None, decimal: str | None, missing: str | Iterable[str]
) -> tuple[str, ...]:
    """Check what the readers share, and return every spelling of a missing number."""
    (BOOLEAN | NONE).check("header", header)
    one_of(".", ",", None).check("decimal", decimal)
    return (*MISSING, *([missing] if isinstance(missing, str) else map(str, missing)))


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.match(cell) is not None


def is_date(cell: str) -> bool:
    return bool(re.match(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b|\d\d?[ -][A-Za-z]{3}[ -]\d{4}", cell))


@dataclass
class Cells:
    """A column: Arrow `values`, each row's position among them, and how to name a row's place.

    Text has no nulls or padding. Without `codes`, there is one value per row.
    """

    values: Any
    codes: np.ndarray | None
    place: Callable[[int], str]

    @classmethod
    def of(cls, column: Any, place: Callable[[int], str]) -> "Cells":
        if not isinstance(column, pa.ChunkedArray):
            column = pa.chunked_array([column])
        codes = None
        if pa.types.is_dictionary(column.type) and column.null_count:
            column = column.cast(column.type.value_type)
        elif pa.types.is_dictionary(column.type):
            encoded = column.combine_chunks()
            column, codes = pa.chunked_array([encoded.dictionary]), encoded.indices.to_numpy()
        if is_text(column.type) or pa.types.is_null(column.type):
            column = pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
        return cls(column, codes, place)

    @property
    def _is_text(self) -> bool:
        return self.values.type == pa.large_string()

    def by_row(self, per_value: np.ndarray) -> np.ndarray:
        return per_value if self.codes is None else by_code(per_value, self.codes)

    def among(self, texts: Iterable[str]) -> np.ndarray:
        """Which values are one of `texts`, or in a typed column null or NaN."""
        if self._is_text:
            return pc.is_in(self.values, pa.array(texts, pa.large_string())).to_numpy()
        return pc.is_null(self.values, nan_is_null=True).to_numpy()

    def select(self, kept: np.ndarray) -> "Cells":
        """The rows of a mask."""

        def place(row: int) -> str:
            return self.place(int(np.flatnonzero(kept)[row]))

        if self.codes is None:
            return Cells(self.values.filter(kept), None, place)
        used = np.zeros(len(self.values), dtype=bool)
        used[self.codes[kept]] = True
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        return Cells(self.values.filter(used), renumbered[self.codes[kept]], place)

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Raise at the first row whose value is `bad`."""
        if bad.any() and (rows := self.by_row(bad)).any():
            row = int(rows.argmax())
            cell = self.values[row if self.codes is None else self.codes[row]].as_py()
            raise FileError(f"{self.place(row)}: {cell!r:.60} {problem}")

    def _matches(self, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(self.values, pattern).to_numpy()

    def ids(self, role: str) -> tuple[IdIndex, np.ndarray]:
        """The index and each row's code. Ids are integers if all are spelt as such, else text."""
        self.refuse(self.among([""]), f"is empty, where the {role} id should be")
        if self._is_text and self.codes is None:
            return Cells.of(self.values.dictionary_encode(), self.place).ids(role)
        values = self.values
        if self._is_text:
            # A column of integers that once held a NaN is written as 7.0.
            bare = pc.replace_substring_regex(values, r"\.0$", "").combine_chunks()
            is_integer, integers = plain_integers(bare)
            values = integers if is_integer.all() else values
        index, codes = factorize(values, f"{role} id")
        if index.ids.dtype.kind in "iuf" and index.ids.dtype != np.int64:
            with suppress(pa.ArrowInvalid):
                index = IdIndex(pa.array(index.ids).cast(pa.int64()))
        elif self._is_text and not pc.all(pc.string_is_ascii(self.values)).as_py():
            composed = pc.utf8_normalize(self.values, "NFC")
            if len(pc.unique(composed)) < len(index):
                row = int(self.by_row(pc.not_equal(composed, self.values).to_numpy()).argmax())
                warn(
                    f"{self.place(row)}: ids that differ only in how accents are stored stay apart"
                )
        return index, self.by_row(codes)

    def numbers(
        self, missing: np.ndarray, decimal: str | None, semicolons: bool, advice: str
    ) -> np.ndarray:
        """Each row's number, and NaN where the value is `missing`."""
        values = self.values
        if missing.any():
            values = pc.if_else(missing, None, values)
        if self._is_text:
            values = self._read_numbers(values, missing, decimal, semicolons, advice)
        elif pa.types.is_temporal(values.type) or pa.types.is_nested(values.type):
            self.refuse(~missing, f"is not a number; {advice}")
        single = pa.types.is_primitive(values.type) and values.type.bit_width <= 16
        single |= values.type == pa.float32()
        numbers = values.cast(pa.float32() if single else pa.float64(), safe=False).to_numpy()
        self.refuse(~(np.isfinite(numbers) | missing), f"is not a finite number; {advice}")
        return self.by_row(numbers)

    def _read_numbers(
        self, text: Any, missing: np.ndarray, decimal: str | None, semicolons: bool, advice: str
    ) -> Any:
        # Between semicolons, 1.234 is as likely to be a thousand as not.
        if decimal == "." or not (decimal or semicolons):
            try:
                return text.cast(pa.float64())
            except pa.ArrowInvalid:
                pass
        marks = [decimal] if decimal else list(_NUMBERS)
        bad = {mark: ~(self._matches(_NUMBERS[mark]) | missing) for mark in marks}
        self.refuse(np.logical_and.reduce(list(bad.values())), f"is not a number; {advice}")
        fitting = [mark for mark in marks if not bad[mark].any()]
        if not fitting:
            rarer = min(bad.values(), key=np.count_nonzero)
            self.refuse(rarer, "has another decimal mark than other cells; make them agree")
        if len(fitting) > 1:
            problem = "may be a decimal or thousands; pass decimal='.' or decimal=','"
            self.refuse(self._matches("[.,]"), problem)
        text = pc.replace_substring_regex(text, _GROUPING[fitting[0]], "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def times(self, time_format: str | None, decimal: str | None) -> np.ndarray:
        """Each row's time, as a number or as datetime64 in UTC."""
        advice = "pass time_format=, such as '%d/%m/%Y', or time=False to leave times out"
        self.refuse(self.among(MISSING), "is no time; pass time=False to leave times out")
        if not self._is_text:
            if not pa.types.is_primitive(self.values.type):
                return self.numbers(self.among(()), decimal, False, advice)
            return self.by_row(self.values.to_numpy())
        if time_format is None and is_number(self.values[0].as_py()):
            try:
                return self.by_row(self.values.cast(pa.int64()).to_numpy())
            except pa.ArrowInvalid:
                return self.numbers(self.among(()), decimal, False, advice)
        if self.codes is None:
            return Cells.of(self.values.dictionary_encode(), self.place).times(time_format, decimal)
        if time_format is None and self._matches(_ISO_DATE).all():
            return self.by_row(self._iso_dates())
        return self.by_row(self._dates(time_format, advice))

    def _iso_dates(self) -> np.ndarray:
        text = self.values
        for pattern, replacement in (
            (" UTC$", "Z"),
            (r"(\.\d{6})\d+", r"\1"),
            (r"^(.{10})$", r"\1T00:00"),
            (r"^(.{11}[\d:.]+)$", r"\1Z"),
        ):
            text = pc.replace_substring_regex(text, pattern, replacement)
        try:
            dates = text.cast(pa.timestamp("us", "UTC")).to_numpy()
        except pa.ArrowInvalid as error:
            self.refuse(pc.equal(text, str(error).split("'")[1]).to_numpy(), "is not a real date")
            raise
        seconds = dates.astype("datetime64[s]")
        return seconds if (seconds == dates).all() else dates

    def _dates(self, time_format: str | None, advice: str) -> np.ndarray:
        def parse(text: Any, layouts: Iterable[str]) -> np.ndarray:
            readings = [pc.strptime(text, layout, "s", error_is_null=True) for layout in layouts]
            dates = pc.coalesce(*readings).to_numpy()
            # %Y also takes a year of two digits, which is left to %y.
            return np.where(dates > np.datetime64("1000"), dates, np.datetime64("NaT", "s"))

        families = [[time_format]] if time_format else [
            ["".join(parts) for parts in product([date], _CLOCKS)] for date in _DATES
        ]  # fmt: skip
        likely = [one for one in families if not np.isnat(parse(self.values[:1], one))[0]]
        readings = [parse(self.values, family) for family in likely or families[:1]]
        readings.sort(key=lambda dates: np.isnat(dates).sum())
        self.refuse(np.isnat(readings[0]), f"is not a date in a known form; {advice}")
        for other in readings[1:]:
            if not np.isnat(other).any():
                self.refuse(other != readings[0], f"may have the day or the month first; {advice}")
        return readings[0]
