"""Parses a column of times to milliseconds since the Unix epoch."""

import re

import numpy as np
import polars as pl

from stream_learner.sources.blocks import convert_to_text
from stream_learner.sources.columns.date_formats import (
    FORMATS_BY_FIRST_FIELD,
    apply_strptime,
    convert_to_milliseconds,
    get_compact_width,
    parse_dates,
)
from stream_learner.sources.error_formatting import quote_value, reject_cells

DAY_MS = 86_400_000
_UNIT_MS = {"s": 1000, "ms": 1, "us": 1e-3, "ns": 1e-6, "days": DAY_MS}
_MAX_TIME_MS = 1e14  # the year 5138
_PLAUSIBLE_TIMES_MS = 946e9, 2524e9  # the years 2000 to 2049, to which an inferred format must lead
_UNKNOWN_FORMAT = "is not a date in the column's format; correct it, or describe it with --time-format"
_MISSING_TIME = r"(?i)^(n/?a|na[nt]|null|none|\\n|-)$|^(0+[-/.]0+[-/.]0+|(0001|1900)-01-01|9999-12-31)"
_COMPACT_DATES = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y")
_COMPACT_FORMATS = [date + clock for date in _COMPACT_DATES for clock in ("", "%H", "%H%M", "%H%M%S")]


class TimeParser:
    """Pass every block to `scan_column` before `parse_column`: any row may show that the day comes first."""

    def __init__(self, time_format: str | None) -> None:
        self._time_format, self._has_values, self._is_inferred = time_format, False, False
        date_format = (time_format or "").partition(" ")[0]
        declared = [field for field, formats in FORMATS_BY_FIRST_FIELD.items() if date_format in formats]
        self._first_fields = declared or list(FORMATS_BY_FIRST_FIELD)  # `scan_column` eliminates some

    def scan_column(self, column: pl.Series) -> pl.Series:
        """Return the input of `parse_column`: milliseconds, or text if it still has several readings."""
        if column.dtype in (pl.Date, pl.Datetime):
            return convert_to_milliseconds(column)
        texts = convert_to_text(column)
        texts = texts.set(texts.str.contains(_MISSING_TIME).fill_null(False), None)
        if not self._has_values and texts.count():
            self._has_values = True
            # --time-format applies to all time columns, of which some may be numbers and others text.
            is_number = bool(_parse_numbers(texts.drop_nulls()[:1]).count())
            if is_number != bool(re.fullmatch(r"[a-z]+|(%\w)+", self._time_format or "-")):
                self._time_format, self._is_inferred = (
                    (_infer_format(texts) if is_number else None),
                    is_number,
                )
        return self._scan_numbers(texts) if self._time_format in _UNIT_MS else self._scan_dates(texts)

    def parse_column(self, scanned: pl.Series) -> pl.Series:
        if scanned.dtype != pl.String:
            return scanned
        results = [self._parse_dates(scanned, field) for field in self._first_fields]
        choices = ", or ".join(
            f"--time-format {FORMATS_BY_FIRST_FIELD[field][0]} if the {field} comes first"
            for field in self._first_fields
        )
        for times in results[1:]:
            reject_cells(scanned, times != results[0], f"the date {{}} is ambiguous; pass {choices}")
        return results[0]

    def _parse_dates(self, texts: pl.Series, first_field: str) -> pl.Series:
        if len(self._first_fields) == 1 and not (times := parse_dates(texts, first_field)).has_nulls():
            return times  # much faster than strptime
        return parse_dates(texts, first_field, self._time_format)

    def _scan_dates(self, texts: pl.Series) -> pl.Series:
        may_be_ambiguous = texts.str.contains(r"^(\D+ )?\d\d?[-/.]\d\d?[-/.]").any()
        fields = self._first_fields if may_be_ambiguous else self._first_fields[:1]
        results = {field: self._parse_dates(texts, field) for field in fields}
        spans = {
            field: np.ptp(times.drop_nulls().to_numpy()) for field, times in results.items() if times.count()
        }
        if spans.get("year", 0) > 500 * DAY_MS + 5 * min(spans.values(), default=0):
            del results["year"]  # it would take consecutive days for consecutive years
        best = max(results.values(), key=pl.Series.count)
        self._reject_unparsed(texts, best, f"{{}} {_UNKNOWN_FORMAT}")
        results = {field: times for field, times in results.items() if times.count() == best.count()}
        self._first_fields = list(results) if may_be_ambiguous else self._first_fields
        return best if all(map(best.equals, results.values())) else texts

    def _scan_numbers(self, texts: pl.Series) -> pl.Series:
        times = _convert_unit(_parse_numbers(texts), unit := str(self._time_format))
        self._reject_unparsed(texts, times, "{} is not a number, unlike the previous times; use one format")
        is_valid = times.is_between(
            1e11 if self._is_inferred and unit != "s" else -_MAX_TIME_MS, _MAX_TIME_MS
        )
        reject_cells(texts, ~is_valid, f"{{}} is out of range for the unit {unit}; use one unit")
        return times.round().cast(pl.Int64)

    def _reject_unparsed(self, texts: pl.Series, times: pl.Series, reason: str) -> None:
        if self._time_format and not self._is_inferred:
            reason = f"{{}} does not match --time-format {quote_value(self._time_format)}"
        reject_cells(texts, texts.is_not_null() & times.is_null(), reason)


def join_date_and_time(dates: pl.Series, times: pl.Series) -> pl.Series:
    dates, times = convert_to_text(dates), convert_to_text(times).str.replace(r"^(1899|1900|1970)\S+[ T]", "")
    if times.str.contains(r"^\d{5,6}$").any():  # hhmmss, as a number
        times = times.str.zfill(6)
    return dates.str.replace(r"[ T]00:00(:00[.0]*)?$", "") + " " + times


def _parse_numbers(texts: pl.Series) -> pl.Series:
    """Cast to floats. A decimal comma must be unambiguous, so 1,500 becomes null."""
    return texts.str.replace(r",(\d\d?|\d{4,})$", ".${1}").cast(pl.Float64, strict=False)


def _convert_unit(numbers: pl.Series, unit: str) -> pl.Series:
    return (numbers - (25_569 if unit == "days" else 0)) * _UNIT_MS[unit]  # a spreadsheet counts from 1900


def _infer_format(texts: pl.Series) -> str:
    """Return the unit or the compact date format of `texts`, which are numbers, if only one fits."""
    sample = texts.filter(_parse_numbers(texts).is_not_null())
    sample = sample.gather_every(len(sample) // 100 + 1)
    numbers, digits = _parse_numbers(sample), sample.str.replace(r"^(\d(\d\d)+)$", "0$1")
    readings = {unit: _convert_unit(numbers, unit) for unit in _UNIT_MS}
    if not readings["s"].is_between(1e12, 2e12).any():  # epoch seconds can resemble yymmddhhmm by chance
        formats = (text for text in _COMPACT_FORMATS if get_compact_width(text) == len(digits[0]))
        readings |= {text: convert_to_milliseconds(apply_strptime(digits, text)) for text in formats}
    fits = {name: times.is_between(*_PLAUSIBLE_TIMES_MS) for name, times in readings.items()}
    fits["s"] = readings["s"] < _MAX_TIME_MS  # seconds may count from any origin
    if len(names := [name for name in fits if fits[name].sum() > 0.9 * len(sample)]) != 1:
        choices = "pass " + " or ".join(f"--time-format {name}" for name in names)
        reason = f"may be a date or a count of time units; {choices}" if names else _UNKNOWN_FORMAT
        reject_cells(texts, texts.is_not_null(), f"{{}} {reason}")
    return names[0]
