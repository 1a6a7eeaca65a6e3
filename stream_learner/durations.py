"""Parses the durations in specs, flags and settings."""

import re

from stream_learner.errors import InvalidInput

DEFAULT_HALF_LIVES = ("1h", "1d", "7d", "30d")  # of a profile
_MS_PER_UNIT = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def parse_duration_ms(duration: str) -> int:
    """Convert a duration such as 90s, 15m, 12h or 120d to milliseconds.

    >>> parse_duration_ms("1.5m")
    90000
    """
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|s|m|h|d)", duration)
    if not match:
        raise InvalidInput(f"expected a duration such as 90s, 15m, 12h or 120d, got {duration[:80]!r}")
    return round(float(match[1]) * _MS_PER_UNIT[match[2]])
