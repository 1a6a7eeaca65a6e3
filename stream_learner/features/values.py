"""Interprets a single feature value as a number or as a category."""

import math
import numbers
import re
import reprlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from stream_learner.card_data.tokens import convert_token_to_number
from stream_learner.errors import FeatureError

type FeatureName = Any  # River allows any hashable, but only strings and integers can appear in a rule
type Features = Mapping[FeatureName, Any]
type Scalar = str | int | float | bool
type FeatureType = Literal["number", "category"]

BOOLEAN_TEXTS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
# Models and means treat a number of this magnitude as missing, because it would dominate them permanently.
MAX_MAGNITUDE = 1e20
PANDAS_MISSING_TYPES = ("NAType", "NaTType")  # by name, so that pandas need not be imported
MAX_EXACT_INTEGER = 2**53 - 1  # in a float64
# How a spreadsheet shows a long id, after rounding it. R's 1e+05 is exact.
ROUNDED_NUMBER = r"[1-9](([.,][0-9]+)?E|[.,][0-9]+e)\+[1-9][0-9]|[0-9]{17,}\.0+"
_INTEGER_TYPES = (int, np.integer, np.bool_)
_INTEGER_AS_FLOAT = re.compile(r"(-?(?:0|[1-9][0-9]{0,15}))(?:\.0+|,0)|([1-9])e\+(0[0-9]|1[0-4])")
_MISSING_KEY = re.compile(
    r"(?i:[(<\[#]?(null|nil|none|nan|n/?a|unknown|undefined|missing|not (set|available))[)>\]]?|x{3,})"
    rf"|\\N|-1|[-.*]+|0[-.:0]*0|9{{9,}}|{ROUNDED_NUMBER}"
)


def convert_to_number(name: FeatureName, value: Any) -> float:
    """Return `value` as a float, or NaN if it is missing. `name` is for the FeatureError."""
    if value is None or type(value).__name__ in PANDAS_MISSING_TYPES:
        return math.nan
    try:
        if isinstance(value, str):
            return float(BOOLEAN_TEXTS.get(value, value)) if value.strip() else math.nan
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    except TypeError, ValueError:
        if isinstance(value, str) and (number := convert_token_to_number(value)):
            return number
        raise FeatureError(f"feature {name!r} must be a number, got {reprlib.repr(value)}") from None


def convert_to_category(name: FeatureName, value: Any) -> str | None:
    """Return the canonical text of `value`, or None if it is missing. `name` is for the FeatureError.

    >>> [convert_to_category("code", value) for value in (5411, 5411.0, "5411", "02134", True, "")]
    ['5411', '5411', '5411', '02134', '1', None]
    """
    if isinstance(value, str):
        return BOOLEAN_TEXTS.get(value, value) or None
    if isinstance(value, _INTEGER_TYPES):
        return str(int(value))
    if value is None or type(value).__name__ in PANDAS_MISSING_TYPES:
        return None
    if isinstance(value, float | numbers.Number):
        number = convert_to_number(name, value)
        if math.isnan(number):
            return None
        return str(int(number)) if number.is_integer() else repr(number)
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        raise FeatureError(f"feature {name!r} must be a single value, got {reprlib.repr(value)}")
    return str(value)


def normalize_category(text: str) -> str | None:
    """Undo what an export does to a category: padding, an integer saved as a float, and ? for missing.

    `text` is from `convert_to_category`, whose results are hashed into stored ids and so must not change.

    >>> [normalize_category(text) for text in (" FR ", "5411.0", "1e+05", "1.10", "007", "?")]
    ['FR', '5411', '100000', '1.10', '007', None]
    """
    text = text.strip()
    if match := _INTEGER_AS_FLOAT.fullmatch(text):
        return match[1] or match[2] + "0" * int(match[3])
    return None if text in ("", "?") else BOOLEAN_TEXTS.get(text, text)


def convert_to_key(name: FeatureName, value: Any) -> str | None:
    """Return the text of a profile key, or None for a value that unrelated events would share.

    Those are missing markers, placeholders and rounded numbers. `name` is for the FeatureError.

    >>> [convert_to_key("card", value) for value in ("c7", "2.0", 0, "NULL", "0000", -1, "3.5E+14", 1e18)]
    ['c7', '2', '0', None, None, None, None, None]
    """
    if isinstance(value, float) and abs(value) > MAX_EXACT_INTEGER:
        return None
    text = (text := convert_to_category(name, value)) and normalize_category(text)
    return None if text is None or _MISSING_KEY.fullmatch(text) else text


def parse_category(text: str) -> Scalar:
    """Return the integer or finite float whose canonical text is `text`, or else `text` itself."""
    for number_type in (int, float):
        try:
            value = number_type(text)
        except ValueError:
            continue
        if abs(value) != math.inf and convert_to_category("", value) == text:
            return value
    return text
