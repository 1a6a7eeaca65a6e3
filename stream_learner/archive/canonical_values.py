"""The form in which the archive compares values, which is the form in which rules compare them."""

import functools
import math
from typing import Any

from stream_learner.features.values import convert_to_category, normalize_category

_MAX_CACHED_LENGTH = 100


def canonicalize_value(value: Any) -> str | None:
    """Return the text by which a rule compares `value` as a category, or None if it is missing."""
    is_long = type(value) is str and len(value) > _MAX_CACHED_LENGTH
    return _convert_value.__wrapped__(value) if is_long else _convert_value(value)


@functools.lru_cache(2**16)  # a key recurs, and is converted both for its column and for the index
def _convert_value(value: Any) -> str | None:
    return (text := convert_to_category("", value)) and normalize_category(text)


def parse_number(text: str | None) -> float:
    """Return the number that a numeric feature would have for the canonical `text`, or NaN."""
    try:
        return float(text or "nan")
    except ValueError:
        return math.nan
