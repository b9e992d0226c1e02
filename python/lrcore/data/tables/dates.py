"""From text to datetime64 in UTC. pyarrow and pandas parse; what is no real date becomes NaT."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?!\d)|\d\d?[ -][A-Za-z]{3}[ -]\d{4}")
DAY_OR_MONTH = re.compile(r"\D*\d\d?[-/.]\d")
_WEEKDAY = r"(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\pL*"
_HOURS = {str(hour).rjust(2, filler): hour for hour in range(24) for filler in "0 T"}
_AFTER_HOUR = (
    r"^(?P<rest>[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?)\d* ?(?P<half>[AaPp][Mm])? ?(?:Z|UTC|GMT)?"
    r"(?P<zone>[+-][01]\d(?::?[0-5]\d)?)?(?P<year> \d{4})?$"
)
# A day's shape, and its format with the day first and with the month first. With dots the day
# always comes first, and 21-03-14 is too unclear to be read.
_DAYS = (
    (r"\d{4}\W\d+\W\d+", "%Y %m %d", "%Y %m %d"),
    (r"\d\d?[-/]\d+[-/]\d{4}", "%d %m %Y", "%m %d %Y"),
    (r"\d\d?/\d+/\d\d", "%d %m %y", "%m %d %y"),
    (r"\d\d?\.\d+\.\d{4}", "%d %m %Y", None),
    (r"\d\d?\.\d+\.\d\d", "%d %m %y", None),
    (r"\d\d?\W+\pL{3}\W+\d\d", "%d %b %y", "%d %b %y"),
    (r"\d\d?\W+\pL{3}\W+\d{4}", "%d %b %Y", "%d %b %Y"),
    (r"\pL{3}\W+\d\d?\W+\d{4}", "%b %d %Y", "%b %d %Y"),
)
# Arrow's strptime carries an impossible day, such as 31 February, on to these, as 100 month + day.
_CARRIED_TO = (301, 302, 303, 501, 701, 1001, 1201)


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
    dates = quick.to_numpy().copy()
    days = pa.array(dates.astype("M8[D]")).dictionary_encode(null_encoding="encode")
    numbers = np.asarray(pc.month(days.dictionary)) * 100 + np.asarray(pc.day(days.dictionary))
    doubtful = np.isin(numbers, () if "%s" in time_format else _CARRIED_TO)[days.indices]
    doubtful |= ~(dates > np.datetime64("1000"))  # Arrow's %Y also takes two digits
    if doubtful.any():
        dates[doubtful] = _by_pandas(text.filter(doubtful), time_format)
    return dates


def date_readings(text: pa.ChunkedArray) -> list[np.ndarray]:
    """Dates in any usual form, read with the day before the month, and the other way round."""
    # Days, hours and what follows each recur, so each is parsed once.
    text = text.combine_chunks().cast(pa.string())
    if not pc.all(has_clock := pc.match_substring(text, ":")).as_py():
        text = pc.if_else(has_clock, text, _join(text, " 0:00"))
    halves = pc.split_pattern(text, ":", max_splits=1)
    before, after = pc.list_element(halves, 0), pc.list_element(halves, 1)
    hour, after = pc.utf8_slice_codeunits(before, -2).dictionary_encode(), after.dictionary_encode()
    hours = np.array([_HOURS.get(one) for one in hour.dictionary.to_pylist()], "m8[h]")
    hours = hours[hour.indices]

    rest, half, zone, year = pc.extract_regex(after.dictionary, _AFTER_HOUR).flatten()
    minutes = _join("1970-01-01T00:", rest, pc.utf8_rpad(zone, 1, "Z"))
    clocks = np.asarray(minutes.cast(pa.timestamp("us", "UTC"))).view("m8[us]")[after.indices]
    for word, start in (("am", 0), ("pm", 12)):
        is_half = np.asarray(pc.equal(pc.ascii_lower(half), word).fill_null(False))[after.indices]
        hours[is_half] = hours[is_half] % np.timedelta64(12, "h") + start

    day = _join(pc.utf8_slice_codeunits(before, 0, -2), year.fill_null("").take(after.indices))
    day = day.dictionary_encode()
    days = pc.replace_substring_regex(day.dictionary, f"^{_WEEKDAY},? |[T ,]+$", "")
    days = pc.replace_substring_regex(days, r"(\pL{3})\pL+", r"\1")
    words = pc.replace_substring_regex(days, r"[-/., ]+", " ")
    readings = np.full((2, len(days)), "NaT", "M8[us]")
    for shape, *formats in _DAYS:
        fits = np.asarray(pc.match_substring_regex(days, f"^{shape}$"))
        for reading, one in zip(readings, formats, strict=True):
            if one and fits.any():
                reading[fits] = _by_pandas(words.filter(fits), one)
    return [reading[day.indices] + hours + clocks for reading in readings]


def _join(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def _by_pandas(text: pa.Array | pa.ChunkedArray, time_format: str) -> np.ndarray:
    import pandas as pd

    cells = text.to_numpy(zero_copy_only=False)
    dates = pd.to_datetime(cells, errors="coerce", utc=True, format=time_format)
    return dates.tz_localize(None).to_numpy("M8[us]")
