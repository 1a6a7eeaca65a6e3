"""Dates as text: the formats that need no flag, and time zones."""

import contextlib
import re
import zoneinfo
from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from stream_learner.sources.error_formatting import reject_cells

_UNAMBIGUOUS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d-%B-%Y", "%d-%B-%y", "%d/%B/%Y", "%d %B %Y")
FORMATS_BY_FIRST_FIELD = {
    "day": ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%Y", "%d.%m.%y"],
    "month": ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"],
    "year": ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d"],
}
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", " %H%M%S")
_TIMES_OF_DAY = [*(clock + offset for clock in _CLOCKS for offset in ("", "%#z")), ""]
_PLAIN_TEXT = r"^[\d/.-]+([ T]\d+:[\d:.+Z-]+)?$"  # needs none of _REWRITES, which are slow
_REWRITES = {
    r",?\s+": " ",
    ",": ".",
    r" \(.*\)$|\[.*\]$": "",  # JavaScript and Java add the zone's name after the offset
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]* ": "",
    r"^(\w+ \d+) (\d+:.*) (\d{4})$": "$1 $3 $2",  # Java and `date` put the year last
    r" (\d\d?)\.(\d\d)\.(\d\d)\b": " $1:$2:$3",  # Oracle
    r"(\d{4}):(\d\d:)": "$1 $2",  # Apache and SAS
    r"(?:GMT|UTC)([+-])|( [+-]\d{4}) \w+$": "$1$2",
}
_ZONE = r" ([A-Za-z]{3,4}|[A-Za-z]+/[\w/+-]+)$"
# The American zones are those of RFC 5322. IST and AST are absent, because each names several zones.
_ABBREVIATIONS_BY_OFFSET = {
    **{-10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "EDT"},
    **{-3: "BRT ADT", 0: "UTC GMT WET", 1: "CET BST WEST WAT", 2: "CEST EET SAST", 3: "EEST MSK EAT"},
    **{7: "WIB ICT", 8: "SGT HKT AWST", 9: "JST KST", 10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT"},
}
_ZONES = {
    name: f"Etc/GMT{-hours:+}" for hours, names in _ABBREVIATIONS_BY_OFFSET.items() for name in names.split()
}


def parse_dates(texts: pl.Series, first_field: str | None, custom_format: str | None = None) -> pl.Series:
    """Return milliseconds since 1970, or null. `first_field` resolves dates such as 01/02/03.

    >>> parse_dates(pl.Series(["Thu Jan 01 01:00:02 CET 1970", "02-JAN-70 12.00.00 AM", "x"]), None).to_list()
    [2000, 86400000, None]
    """
    local_texts, zones = texts.str.replace(r"(\d)T", "$1 "), texts.clear(len(texts))
    if not texts.str.contains(_PLAIN_TEXT).all():
        for pattern, replacement in _REWRITES.items():
            local_texts = local_texts.str.replace_all(pattern, replacement)
        local_texts, zones = local_texts.str.replace(_ZONE, ""), local_texts.str.extract(_ZONE)
    times = pl.Series(dtype=pl.Datetime("us")).clear(len(texts))
    if custom_format:
        raw_texts = texts.str.replace(_ZONE, "") if "%Z" in custom_format else texts
        times = apply_strptime(raw_texts, custom_format.replace("%Z", "").strip())
    dates = [*FORMATS_BY_FIRST_FIELD.get(first_field or "", ()), *_UNAMBIGUOUS, "%B %d %Y"]
    times = _fill_times(times, local_texts, [date + clock for date in dates for clock in _TIMES_OF_DAY])
    for zone in zones.filter(times.is_not_null()).drop_nulls().unique(maintain_order=True):
        names = (name for name in zoneinfo.available_timezones() if name.lower() == zone.lower())
        if (zone_name := _ZONES.get(zone.upper()) or next(names, None)) is None:
            reason = "{} has an unknown or ambiguous time zone; replace it with an offset, such as +05:30"
            reject_cells(texts, zones == zone, reason)
        zoned = times.dt.replace_time_zone(zone_name, ambiguous="earliest", non_existent="null")
        times = zoned.dt.timestamp().cast(times.dtype).zip_with(zones.eq_missing(zone), times)
    return convert_to_milliseconds(times)


def convert_to_milliseconds(times: pl.Series) -> pl.Series:
    """Round datetimes, as a message's `t` is rounded."""
    return (times.dt.epoch("us") + 500) // 1000


def _fill_times(times: pl.Series, texts: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Apply the first format that fits the first unparsed text, repeatedly, until no format fits."""
    while len(unparsed := texts.filter(times.is_null()).drop_nulls()):
        matches = (time_format for time_format in formats if _apply_format(unparsed[:1], time_format).count())
        if (time_format := next(matches, None)) is None:
            break
        times = times.fill_null(_apply_format(texts, time_format))
    return times


def _apply_format(texts: pl.Series, time_format: str) -> pl.Series:
    times = texts.str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
    times = times.dt.replace_time_zone(None)
    return times.set((times.dt.year() < 1000).fill_null(False), None)  # %Y accepts any number


def get_compact_width(time_format: str) -> int:
    """Return the number of digits in a format such as %d%m%Y, or 0 if it has other characters."""
    return len(datetime.max.strftime(time_format)) if re.fullmatch("(%[YymdHMS])+", time_format) else 0


def apply_strptime(texts: pl.Series, time_format: str) -> pl.Series:
    """A user's format has Python's syntax, of which polars supports only part."""
    texts = texts.str.zfill(get_compact_width(time_format))  # a number loses its leading zero
    times = {}
    for text in texts.drop_nulls().unique():
        with contextlib.suppress(ValueError, OverflowError, re.error):
            parsed = datetime.strptime(text, time_format)
            times[text] = parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed
    return texts.replace_strict(times, default=None, return_dtype=pl.Datetime("us"))
