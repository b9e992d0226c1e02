"""From text to datetime64 in UTC. pyarrow and pandas parse; what is no real date becomes NaT."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?!\d)|\d\d?[ -][A-Za-z]{3}[ -]\d{4}")
_PIECES = (
    r"^(?:[A-Z][a-z]{2}(?:[a-z]*day)?,? )??(?P<day>(?:[A-Za-z]+ )?\d[^:]*?)"
    r"(?:[T ,]+(?P<hour>[01]?\d|2[0-3])(?P<rest>:[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?)\d*"
    r" ?(?P<half>[AaPp][Mm])? ?(?:Z|UTC|GMT)?(?P<zone>[+-][01]\d(?::?[0-5]\d)?)?"
    r"(?P<year> \d{4})?)?$"
)
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
# Arrow's strptime carries an impossible day, such as 31 February, this far into the next month.
_MOST_CARRIED_DAYS = 3


def is_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def iso_dates(text: pa.ChunkedArray) -> np.ndarray | None:
    """The quick way, if all is ISO 8601 and either all or none of it has a zone."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:1].cast(kind)  # a cast that fails in every row is slow
            return text.cast(kind).to_numpy()
    return None


def formatted_dates(text: pa.ChunkedArray, time_format: str) -> np.ndarray:
    """By a `strptime` format: with Arrow, and with pandas where Arrow fails or may be wrong."""
    quick = pc.strptime(text, time_format, "us", error_is_null=True)
    carried = pc.less_equal(pc.day(quick), _MOST_CARRIED_DAYS * ("%s" not in time_format))
    doubtful = pc.or_(carried, pc.less(pc.year(quick), 1000)).fill_null(True).to_numpy()
    dates = quick.to_numpy().copy()
    if doubtful.any():
        dates[doubtful] = _by_pandas(text.filter(doubtful), [time_format])
    return dates


def date_readings(text: pa.ChunkedArray) -> list[np.ndarray]:
    """Dates in any usual form, read with the day before the month, and the other way round."""
    pieces = pc.extract_regex(text, _PIECES).combine_chunks().flatten()
    day, hour, rest, half, zone, year = (piece.fill_null("").cast(pa.string()) for piece in pieces)
    hours = pc.utf8_lpad(hour, 1, "0").cast(pa.int64()).to_numpy()
    is_am, is_pm = (np.asarray(pc.equal(pc.ascii_lower(half), one)) for one in ("am", "pm"))
    hours = np.where(is_am | is_pm, hours % 12 + 12 * is_pm, hours)
    zone = pc.utf8_rpad(zone, 1, "Z")
    clocks = pc.binary_join_element_wise("1970-01-01T00", rest, zone, "")
    clocks = clocks.cast(pa.timestamp("us", "UTC")).to_numpy().view("m8[us]") + hours.view("m8[h]")

    days = pc.binary_join_element_wise(day, year, "").dictionary_encode()
    words = pc.replace_substring_regex(days.dictionary, r"[-/., ]+", " ")
    # With dots the day comes first, and 21-03-14 is too unclear to be read.
    orders = (
        (r"^\d\d?(\W+\d\d?\W+\d{4}|[/.]\d\d?[/.]\d\d)$", "%d %m"),
        (r"^\d\d?([^.\w]+\d\d?\W+\d{4}|/\d\d?/\d\d)$", "%m %d"),
    )
    plain, readings = _by_pandas(words, _PLAIN_DAYS), []
    for pattern, order in orders:
        fitting = pc.if_else(pc.match_substring_regex(days.dictionary, pattern), words, "")
        dates = np.fmax(plain, _by_pandas(fitting, [f"{order} %Y", f"{order} %y"]))
        readings.append(dates[days.indices.to_numpy()] + clocks)
    return readings


def _by_pandas(text: pa.Array | pa.ChunkedArray, formats: Iterable[str]) -> np.ndarray:
    import pandas as pd

    cells = text.to_numpy(zero_copy_only=False)
    readings = (pd.to_datetime(cells, errors="coerce", utc=True, format=one) for one in formats)
    return np.fmax.reduce([dates.tz_localize(None).to_numpy("M8[us]") for dates in readings])
