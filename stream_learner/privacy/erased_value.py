"""Matches the value of an erasure, in each form in which it can be stored."""

import functools
import re
import reprlib
import secrets
from collections.abc import Callable, Container
from typing import Any

from stream_learner.card_data.tokens import convert_token_to_number
from stream_learner.errors import FeatureError, InvalidInput
from stream_learner.features.values import (
    MAX_EXACT_INTEGER,
    convert_to_category,
    normalize_category,
    parse_category,
)
from stream_learner.messages.commands import Erasure
from stream_learner.messages.outputs import Rejection

MAX_VALUE_LENGTH = 10_000


def build_erasure(feature: str, value: Any, mask_value: Callable[[str, str], str]) -> Erasure:
    """Return the first step of an erasure, or raise InvalidInput."""
    if not isinstance(feature, str) or not 0 < len(feature) <= MAX_VALUE_LENGTH or not feature.isprintable():
        raise InvalidInput(f"`feature` must be the name of a feature, got {reprlib.repr(feature)}")
    if isinstance(value, float) and abs(value) > MAX_EXACT_INTEGER:
        raise InvalidInput(f"`value` is a float that has lost digits: send text or an integer, got {value!r}")
    return Erasure(secrets.token_hex(16), feature, mask_value(feature, _convert_to_text(value)))


def make_placeholder(token: str) -> str:
    """Return what replaces the value in a spec. It differs for each erasure, so rules stay distinct."""
    return f"erased_{token[:8]}"


def _convert_to_text(value: Any) -> str:
    """Return the canonical text of `value`, or raise InvalidInput."""
    try:
        text = (text := convert_to_category("", value)) and normalize_category(text)
        (text or "").encode()
    except FeatureError, UnicodeEncodeError:
        text = None
    if not text or len(text) > MAX_VALUE_LENGTH:
        raise InvalidInput(
            f"`value` must be a number, or text of 1 to {MAX_VALUE_LENGTH:,} characters, "
            f"got {reprlib.repr(value)}"
        )
    return text


class ErasedValue:
    """One value of `feature`. As in a rule, 7, 7.0 and " 7" are the same value.

    >>> erased = ErasedValue("card_id", 7)
    >>> [erased.matches_value(value) for value in ("7", 7.0, " 7.0", "07", 17)]
    [True, True, True, False, False]
    """

    def __init__(self, feature: str, value: Any) -> None:
        self.feature, self.text = feature, _convert_to_text(value)
        number = convert_token_to_number(self.text) or parse_category(self.text)
        # The value in a numeric feature, if it can be in one.
        self.number = None if isinstance(number, str) or abs(number) > 1e300 else float(number)

    def matches_value(self, value: Any) -> bool:
        if isinstance(value, dict | list):
            return False
        text = convert_to_category(self.feature, value)
        return text is not None and self.text in (text, normalize_category(text))

    def is_in_text(self, text: str) -> bool:
        """Whether `text`, which can be malformed JSON, has the value as a whole word.

        A short value can occur by chance, so it must follow the feature's name.
        """
        return bool(self._pattern.search(text))

    def is_in_rejection(self, rejection: Rejection, erased_ids: Container[str]) -> bool:
        return (
            rejection.id in erased_ids or self.is_in_text(rejection.text) or self.is_in_text(rejection.reason)
        )

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        value = "".join(map(_build_character_pattern, self.text))
        name = re.escape(self.feature.rpartition(".")[2])
        is_short = len(self.text) < (8 if self.number is not None else 4)
        prefix = rf"""{name}["'\\]*\s*(?:[:=,]+|\sin\s[^\]]*?|\s)\s*["'\\]*\s*""" if is_short else ""
        return re.compile(rf"{prefix}(?<![^\W_]){value}(?:\.0+)?(?![^\W_]|\.\d)")


def _build_character_pattern(character: str) -> str:
    """Match `character` itself, or as JSON escapes it."""
    if character.isascii() and character.isalnum():
        return character
    code = character.encode("utf-16-be").hex()
    escape = "".join(rf"\\u{code[start : start + 4]}" for start in range(0, len(code), 4))
    return rf"(?:\\?{re.escape(character)}|(?i:{escape}))"
