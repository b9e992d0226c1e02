"""How columns of any kind become the rows of one sparse matrix.

A `Field` is what was learned about a column, or about several that form one vector. It gives each
row a part of about unit length, whatever its units, and zeros for a gap.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

from ..._ops.csr import Matrix, as_csr, column_counts, densified
from ..columns import id_text, is_missing
from ..ids import IdIndex
from .cells import MISSING, TRUTHS, Cells, Decimal, PlacedError, is_number
from .dates import is_date
from .frames import SAMPLE_ROWS

Kind = Literal["number", "amount", "time", "tags", "text", "vector"]
# A number is placed between so many of its quantiles, which lets its effect bend.
_KNOTS = 9
# More columns of numbers than this are taken as one embedding.
_MOST_SINGLE_NUMBERS = 24
# A field keeps its most used terms. Those used once stay only in a small vocabulary.
_MOST_TERMS, _SMALL_VOCABULARY = 50_000, 5_000
# The share of its cells that makes a column one of numbers, or a full one.
_MOSTLY = 0.9
# A mark separates tags if it cuts the cells into more pieces than this, on average.
_PIECES_PER_CELL = 1.05
# In standard deviations: one wild cell must not decide its row.
_FARTHEST = 5
# Scripts without blanks give their pairs of letters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORDS = re.compile(f"(?=([{_UNSPACED}]{{2}}))|([^\\W_{_UNSPACED}]+)")
_GAPS = (*MISSING, "None", "N/A", "#N/A", "n/a", "?", "-")
# What surrounds the entries of a list that was written out as text.
_PADDING = " \t\n[]'\""
# A number with a currency before it or a unit after it, as in "$5", "EUR 5" and "12 kg".
_AMOUNT = re.compile(
    r"([$€£¥₹]|[A-Z]{3} )? ?([+-]?\d(?:[\d.,' ]*\d)?) ?([^\d\s|,;.+-][^\s|,;]{0,9})?"
)
# With more units than this, the cells are codes or names that start with a number.
_MOST_UNITS = 4


class Field(NamedTuple):
    """`terms` name the columns that it gives, and `values` holds a row of numbers per use."""

    kind: Kind
    sources: Sequence[str]
    terms: Sequence[Any] | np.ndarray
    values: np.ndarray  # the knots; each term's weight; or each column's centre and scale
    separator: str = ""  # between tags; or the unit of an amount
    width: int = 0  # of a vector, whose terms are the positions that are kept

    @property
    def names(self) -> list[str]:
        """What a person would call each of its columns."""
        if self.kind != "vector":
            sign = {"tags": "=", "text": ": "}.get(self.kind, "")
            return [f"{self.sources[0]}{sign}{term}" for term in self.terms]
        if len(self.sources) == self.width:
            return [self.sources[at] for at in self.terms]
        return [f"{''.join(self.sources) or 'feature'}[{at}]" for at in self.terms]


@dataclass
class FeatureTable:
    """A table's own values by column name, so that another table's fields can read them."""

    index: IdIndex
    arrays: dict[str, pa.ChunkedArray]
    decimal: Decimal = None
    semicolons: bool = False

    def cells(self, name: str) -> Cells:
        def place(row: int) -> str:
            return f"column {name!r}, id {self.index.ids[row : row + 1].tolist()[0]!r}"

        return Cells.of(self.arrays[name], place)

    def numbers(self, name: str, kind: Kind = "number") -> np.ndarray:
        """A float64 per row, with NaN for a gap. Times are in days."""
        cells = self.cells(name)
        gaps = cells.among(_GAPS)
        if kind == "number":
            advice = "this column holds numbers, so mend the cell or empty it"
            return cells.numbers(gaps, self.decimal, self.semicolons, advice).astype(np.float64)
        days, rows = np.full(len(cells), np.nan), np.flatnonzero(~cells.by_row(gaps))
        if len(rows):
            if (times := cells.take(rows).times()).dtype.kind != "M":
                raise ValueError(f"column {name!r} held dates at fit, but now holds numbers")
            days[rows] = times.astype("datetime64[s]").astype(np.int64) / 86_400
        return days

    def amounts(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number, with NaN for a gap, and its unit."""
        numbers, units = zip(*map(_amount, self.texts(name)), strict=True)
        bare = replace(self, arrays={name: pa.chunked_array([numbers], pa.string())})
        return bare.numbers(name), np.array(units)

    def lists(self, name: str, separator: str) -> list[list[str]]:
        """Each row's entries; without a separator, its words."""
        if is_list(self.arrays[name].type):
            cells = self._cells(name)
            rows = [[id_text(one) for one in row or () if not is_missing(one)] for row in cells]
        else:
            rows = [cell.split(separator or "|") for cell in self.texts(name)]
        if separator:
            return [
                list(filter(None, (one.strip(_PADDING).lower() for one in row))) for row in rows
            ]
        return [list(map("".join, _WORDS.findall(" ".join(row).lower()))) for row in rows]

    def texts(self, name: str) -> list[str]:
        texts = ("" if is_missing(cell) else id_text(cell).strip() for cell in self._cells(name))
        return ["" if text in MISSING else text for text in texts]

    def _cells(self, name: str) -> list[Any]:
        array = self.arrays[name]
        is_text = array.type in (pa.string(), pa.large_string())
        return (pc.utf8_normalize(array, "NFKC") if is_text else array).to_pylist()

    def vectors(self, names: Sequence[str], width: int | None = None) -> np.ndarray:
        """The numbers of these columns side by side, or those of one column of lists."""
        if len(names) == width:
            return np.column_stack([self.numbers(name) for name in names])
        array = self.arrays[names[0]]
        if not is_list(array.type):
            text = pc.utf8_trim(pa.array(self.texts(names[0]), pa.string()), _PADDING)
            array = pc.split_pattern_regex(pc.if_else(pc.equal(text, ""), None, text), r"[,\s]+")
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        width = width or int(lengths.max())
        problem = f"column {names[0]!r} must hold lists of {width} finite numbers"
        if not np.isin(lengths, (0, width)).all():
            raise ValueError(f"{problem}; some have {np.setdiff1d(lengths, (0, width))[0]}")
        vectors = np.full((len(lengths), width), np.nan, np.float32)
        try:
            flat = pc.list_flatten(array).cast(pa.float32(), safe=False)
        except pa.ArrowException as error:
            raise ValueError(f"{problem}: {error}") from None
        vectors[lengths > 0] = flat.to_numpy(zero_copy_only=False).reshape(-1, width)
        if np.isinf(vectors).any():
            raise ValueError(problem)
        return vectors


def is_list(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def _amount(text: str) -> tuple[str, str]:
    """A cell's number and its unit. A cell of another form stays whole."""
    found = _AMOUNT.fullmatch(text)
    return (found[2], f"{found[1] or ''}{found[3] or ''}".strip().lower()) if found else (text, "")


def _kind(columns: FeatureTable, name: str) -> Kind:
    """What a column holds. "text" may yet turn out to be tags."""
    kind = columns.arrays[name].type
    if is_list(kind):
        if pa.types.is_floating(kind.value_type):
            return "vector"
        rows = list(filter(None, columns.arrays[name][:SAMPLE_ROWS].to_pylist()))
        # No tag stands twice in a list, as the entries of a vector of integers do.
        is_vector = len(set(map(len, rows))) == 1 and any(len(set(row)) < len(row) for row in rows)
        return "vector" if is_vector and not isinstance(rows[0][0], str) else "tags"
    if pa.types.is_dictionary(kind):
        return "text"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    if columns.cells(name).is_numeric:
        return "number"
    texts = [text for text in columns.texts(name) if text not in _GAPS]
    numbers = [text for text in texts if is_number(text) or text.lower() in TRUTHS]
    # A few words among measurements are faults, to be refused; among postcodes they are not.
    is_measured = len(numbers) > _MOSTLY * len(texts) and any("." in text for text in numbers)
    if is_measured or len(numbers) == len(texts):
        return "number"
    if all(map(is_date, texts[:SAMPLE_ROWS])):
        with suppress(ValueError):
            columns.numbers(name, "time")
            return "time"
    if all(map(_AMOUNT.fullmatch, texts)):
        amounts, units = zip(*map(_amount, texts), strict=True)
        has_units = np.mean(np.array(units) != "") > 1 - _MOSTLY
        if has_units and len(set(units)) <= _MOST_UNITS and all(map(is_number, amounts)):
            return "amount"
    is_written_vector = re.compile(r"\[[\d\s,eE+-]*\.[\d\s,.eE+-]*\]|\[\]").fullmatch
    return "vector" if all(map(is_written_vector, texts[:SAMPLE_ROWS])) else "text"


def _separator(texts: list[str]) -> str:
    """What stands between the tags of a cell, or "" for free text, whose pieces do not recur."""
    texts = list(filter(None, texts))
    for separator in "|;,":
        pieces = [one.strip(_PADDING) for text in texts for one in text.split(separator)]
        is_used = len(pieces) > _PIECES_PER_CELL * len(texts)
        if is_used and (separator == "|" or 2 * len(set(pieces)) <= len(pieces)):
            return separator
    is_category = 2 * len(set(texts)) <= len(texts) or not any(" " in text for text in texts)
    is_unspaced = re.search(f"[{_UNSPACED}]{{6}}", " ".join(texts[:SAMPLE_ROWS]))
    return "|" if is_category and not is_unspaced else ""


def _most_used(counts: np.ndarray) -> np.ndarray:
    least = 1 + (np.count_nonzero(counts) > _SMALL_VOCABULARY and counts.max() > 1)
    most = min(np.count_nonzero(counts >= least), _MOST_TERMS)
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def _rarities(counts: np.ndarray, n_rows: int) -> np.ndarray:
    """The inverse document frequency, smoothed as scikit-learn's is."""
    return np.log((1 + n_rows) / (1 + counts)) + 1


def _vectorizer(terms: Sequence[str] | None = None) -> BaseEstimator:
    from sklearn.feature_extraction.text import CountVectorizer  # slow, and few models need it

    return CountVectorizer(analyzer=list, binary=True, vocabulary=terms, dtype=np.float32)


def _term_field(columns: FeatureTable, name: str, separator: str) -> Field:
    lists, vectorizer = columns.lists(name, separator), _vectorizer()
    if not any(lists):
        return Field("tags", [name], [], np.empty((1, 0)))
    counts = column_counts(vectorizer.fit_transform(lists))
    kept = _most_used(counts)
    terms = vectorizer.get_feature_names_out()[kept].tolist()
    weights = _rarities(counts[kept], len(lists))[None]
    return Field("tags" if separator else "text", [name], terms, weights, separator)


def _number_field(kind: Kind, name: str, numbers: np.ndarray, unit: str = "") -> Field:
    knots = np.unique(np.nanquantile(numbers, np.linspace(0, 1, _KNOTS), method="nearest"))
    shown = [np.datetime64(int(knot), "D") if kind == "time" else f"{knot:g}" for knot in knots]
    terms = [unit and f" in {unit}", *(f" near {one} {unit}".rstrip() for one in shown)]
    return Field(kind, [name], terms, knots[None], unit)


def vector_field(matrix: Matrix, sources: Sequence[str] = ()) -> Field:
    """Full columns are standardised. Those that are mostly zero stay so, and weigh as terms do."""
    n_rows, width = matrix.shape
    rows = as_csr(matrix if sp.issparse(matrix) else sp.csr_array(np.nan_to_num(matrix)))
    counts = np.bincount(rows.indices, rows.data != 0, width)
    kept = _most_used(counts)
    squares = np.bincount(rows.indices, np.square(rows.data, dtype=np.float64), width)
    sizes = np.sqrt(squares[kept] / counts[kept])
    centres, scales = np.zeros(len(kept)), _rarities(counts[kept], n_rows) / sizes
    given = n_rows if sp.issparse(matrix) else np.count_nonzero(~np.isnan(matrix), axis=0)[kept]
    if (is_full := counts[kept] > _MOSTLY * given).any():
        full = densified(matrix[:, kept[is_full]])
        centres[is_full] = np.nanmean(full, axis=0, dtype=np.float64)
        spreads = np.nanstd(full, axis=0, dtype=np.float64)
        scales[is_full] = np.divide(1, spreads, out=0 * spreads, where=spreads > 0)
    limits = np.where(is_full, 1, scales * sizes) * _FARTHEST
    return Field("vector", list(sources), kept, np.stack([centres, scales, limits]), "", width)


def vector_rows(field: Field, matrix: Matrix) -> sp.csr_array:
    """The rows that a vector field gives to a matrix of its width."""
    centres, scales, limits = field.values
    kept = matrix[:, field.terms]
    if sp.issparse(kept):
        full = np.flatnonzero(centres)
        means = sp.csr_array((centres[full], full, [0, len(full)]), (1, len(centres)))
        rows = as_csr(kept - means[np.zeros(kept.shape[0], int)])
    else:
        rows = sp.csr_array(np.nan_to_num(kept - centres))
    bounds = limits[rows.indices]
    rows.data = np.clip(rows.data * scales[rows.indices], -bounds, bounds)
    if len(centres) <= _MOST_SINGLE_NUMBERS and (limits == _FARTHEST).any():
        # The length of a few measurements says something, where that of an embedding does not.
        return rows / np.sqrt(len(centres))
    return _unit_rows(rows)


def _unit_rows(rows: sp.csr_array) -> sp.csr_array:
    return normalize(rows) if min(rows.shape) else rows


def learn_fields(columns: FeatureTable) -> list[Field]:
    """The fields of a table. A column that is empty, or holds one number, gives none."""
    fields, flags, measures = [], [], {}
    for name in columns.arrays:
        kind = _kind(columns, name)
        if kind == "vector":
            fields.append(vector_field(columns.vectors([name]), [name]))
        elif kind == "amount":
            # Each unit has a field of its own, so that none needs converting.
            numbers, units = columns.amounts(name)
            for unit in np.unique(units[~np.isnan(numbers)]).tolist():
                fields.append(_number_field(kind, name, numbers[units == unit], unit))
        elif kind in ("tags", "text"):
            separator = "|" if kind == "tags" else _separator(columns.texts(name))
            fields.append(_term_field(columns, name, separator))
        else:
            numbers = columns.numbers(name, kind)
            distinct = np.unique(numbers[~np.isnan(numbers)])
            if kind == "time" and len(distinct) > 1:
                fields.append(_number_field(kind, name, numbers))
            elif distinct.tolist() in ([0, 1], [1]):
                flags.append(name)
            elif len(distinct) > 1:
                measures[name] = numbers, distinct
    is_embedding = len(measures) > _MOST_SINGLE_NUMBERS
    for name, (numbers, distinct) in () if is_embedding else measures.items():
        fields.append(_number_field("number", name, numbers))
        # Whole numbers that recur may be codes, such as those of jobs, whose order means nothing.
        if _KNOTS // 2 < len(distinct) <= len(numbers) / 2 and not (distinct % 1).any():
            fields.append(_term_field(columns, name, "|"))
    for names in filter(None, (flags, list(measures) * is_embedding)):
        fields.append(vector_field(columns.vectors(names, len(names)), names))
    return [field for field in fields if len(field.terms)]


def _rows(field: Field, columns: FeatureTable) -> sp.csr_array:
    if field.kind == "vector":
        return vector_rows(field, columns.vectors(field.sources, field.width))
    (name,), (values,) = field.sources, field.values
    if field.kind in ("tags", "text"):
        found = _vectorizer(list(field.terms)).transform(columns.lists(name, field.separator))
        return _unit_rows(sp.csr_array(found) @ sp.diags_array(values))
    if field.kind == "amount":
        numbers, units = columns.amounts(name)
        numbers[units != field.separator] = np.nan
    else:
        numbers = columns.numbers(name, field.kind)
    places = np.interp(numbers, values, np.arange(len(values))) + 0 * numbers  # a gap stays one
    places = places[:, None]
    near = np.maximum(1 - np.abs(places - np.arange(len(values))), 0)
    trend = 2 * places / max(len(values) - 1, 1) - 1
    return sp.csr_array(np.nan_to_num(np.hstack([trend, near / 2**0.5])))


def encode(fields: Sequence[Field], columns: FeatureTable) -> sp.csr_array:
    """A float32 row per id. Terms that were not learned, and other columns, are left out."""
    wanted = dict.fromkeys(name for field in fields for name in field.sources)
    # A column that has changed only its letter case is still the same.
    folded = {name.lower(): array for name, array in columns.arrays.items()}
    if missing := [name for name in wanted if name.lower() not in folded]:
        raise PlacedError(f"the features lack columns that they had at fit: {missing!r:.200}")
    arrays = {name: columns.arrays.get(name, folded[name.lower()]) for name in wanted}
    columns = replace(columns, arrays=arrays)
    for name in {field.sources[0] for field in fields if field.kind == "amount"}:
        known = [field.separator for field in fields if name in field.sources]
        numbers, units = columns.amounts(name)
        if (is_other := ~(np.isin(units, known) | np.isnan(numbers))).any():
            place = columns.cells(name).place(int(is_other.argmax()))
            raise PlacedError(f"{place}: the cell has none of the units that fit saw, {known}")
    parts = [_rows(field, columns) for field in fields] or [sp.csr_array((len(columns.index), 0))]
    return as_csr(sp.hstack(parts, "csr", np.float32))
