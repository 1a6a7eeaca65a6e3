"""The columns that implement `lower(feature)` in a rule. Like any Pattern, each is computed from the text."""

import hashlib
import math
from typing import Any

from stream_learner.features.patterns import Pattern
from stream_learner.features.values import convert_to_category


class LowercasePattern(Pattern, frozen=True, dict=True):
    """A Pattern on the lowercase text. It also accepts the operator "equals".

    >>> pattern = LowercasePattern("country", "equals", frozenset({"us"}))
    >>> [pattern.matches(country) for country in ("US", "Us", "USA", None)]
    [True, True, False, False]
    """

    def matches(self, value: Any) -> bool:
        text = convert_to_category(self.feature_name, value)
        if text is None:
            return False
        return text.lower() in self.texts if self.operator == "equals" else super().matches(text.lower())


class LowercaseDigest(Pattern, frozen=True, dict=True):
    """A 53-bit digest of the lowercase text, with which two features are compared. It is NaN if missing."""

    def matches(self, value: Any) -> Any:
        if (text := convert_to_category(self.feature_name, value)) is None:
            return math.nan
        digest = hashlib.blake2b(text.lower().encode(errors="surrogatepass"), digest_size=8).digest()
        return float(int.from_bytes(digest) >> 11)
