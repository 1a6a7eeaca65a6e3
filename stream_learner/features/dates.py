"""The age of a date that an event carries: `signup_time.age` is the event time less `signup_time`."""

import contextlib
import datetime
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_learner.features.values import FeatureName

AGE_SUFFIX = ".age"
# A number is a time since 1970, in seconds or in milliseconds. A smaller one is more likely an id.
_MIN_SECONDS, _MIN_MILLISECONDS, _MAX_MILLISECONDS = 1e8, 1e11, 1e14


def get_date_source(name: FeatureName) -> str | None:
    """Return the name of the date whose age is the feature `name`, or None if `name` is not an age.

    >>> get_date_source("signup_time.age"), get_date_source("age")
    ('signup_time', None)
    """
    return name.removesuffix(AGE_SUFFIX) if isinstance(name, str) and name.endswith(AGE_SUFFIX) else None


def compute_ages(times_ms: np.ndarray, dates: Iterable[Any]) -> np.ndarray:
    """Return the seconds from each date to its time, or NaN for an invalid date."""
    timestamps = np.fromiter(map(convert_to_timestamp, dates), float, len(times_ms))
    return np.asarray(times_ms / 1000 - timestamps)


def convert_to_timestamp(value: Any) -> float:
    """Return a date, ISO 8601 text or a Unix time as seconds since 1970, or NaN. The default zone is UTC.

    >>> [convert_to_timestamp(value) for value in ("1970-01-02", "1970-01-01T01:00+01:00", 2e12, "soon")]
    [86400.0, 0.0, 2000000000.0, nan]
    """
    if isinstance(value, str | datetime.date):
        with contextlib.suppress(ValueError, OverflowError):
            if not (text := str(value).strip()).isdigit() or len(text) == len("YYYYMMDD"):
                date = datetime.datetime.fromisoformat(text)
                return date.replace(tzinfo=date.tzinfo or datetime.UTC).timestamp()
            value = float(text)
    if isinstance(value, int | float) and _MIN_SECONDS <= value < _MAX_MILLISECONDS:
        return value / 1000 if value >= _MIN_MILLISECONDS else float(value)
    return math.nan
