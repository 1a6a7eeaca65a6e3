"""Reconstructs the features that format 2 stored for a frame's row, so that its retry remains a duplicate.

Format 2 dropped a frame's lists, and converted its times by library and unit rather than as JSON does.
"""

import contextlib
import datetime
import re
from typing import Any

import msgspec

_ISO_DATETIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?([+-][\d:]+)?")
_ISO_TIME = re.compile(r"(\d\d:\d\d:\d\d)\.\d{6}")
_POLARS_DIGITS = (3, 6, 9)  # of a fraction of a second, for each time unit


def list_frame_variants(x: dict[Any, Any]) -> list[dict[Any, Any]]:
    """Return the features, other than `x` itself, that format 2 may have stored for a frame row equal to `x`.

    Lists and times are recognized by their text, and all time columns are assumed to have the same unit.
    """
    variants = [x]
    for row in (x, {name: value for name, value in x.items() if not _is_list(value)}):
        candidates = [row]
        for convert_value in (_convert_pandas_value, _convert_pandas_object):
            candidates.append({name: convert_value(value) for name, value in row.items()})
        for digit_count in _POLARS_DIGITS:
            candidates.append(
                {name: _convert_polars_value(value, digit_count) for name, value in row.items()}
            )
        for candidate in candidates:
            if candidate not in variants:
                variants.append(candidate)
    return variants[1:]


def _is_list(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("[") and value.endswith("]")


def _convert_polars_value(value: Any, digit_count: int) -> Any:
    if not isinstance(value, str):
        return value
    if match := _ISO_DATETIME.fullmatch(value):
        date, time, fraction, offset = match.groups("")
        return f"{date} {time}.{fraction.ljust(digit_count, '0')}{offset}"
    if match := _ISO_TIME.fullmatch(value):
        return match[1]
    return _convert_duration(value, digit_count)


def _convert_pandas_value(value: Any) -> Any:
    if isinstance(value, str) and _ISO_DATETIME.fullmatch(value):
        with contextlib.suppress(ValueError, OverflowError):
            time = datetime.datetime.fromisoformat(value)
            utc_time = time.replace(tzinfo=None) - (time.utcoffset() or datetime.timedelta())
            return utc_time.isoformat(" ", "milliseconds")
    return _convert_duration(value, 3)


def _convert_pandas_object(value: Any) -> Any:
    """Convert a datetime in a column of Python objects, such as dicts."""
    return value.replace("T", " ") if isinstance(value, str) and _ISO_DATETIME.fullmatch(value) else value


def _convert_duration(value: Any, digit_count: int) -> Any:
    """Return an ISO 8601 duration in seconds, rounded as polars rounded it, and any other value unchanged."""
    try:
        microseconds = msgspec.convert(value, datetime.timedelta) // datetime.timedelta(microseconds=1)
    except msgspec.ValidationError:
        return value
    return microseconds * 10**digit_count // 10**6 * (1 / 10**digit_count)
