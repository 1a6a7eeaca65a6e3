"""Substring tests on a category. An encoded row holds only category codes, so each test has a column."""

import functools
from typing import Any

from msgspec import Struct

from stream_learner.features.values import FeatureName, convert_to_category


class Pattern(Struct, frozen=True, dict=True):
    """Tests a feature against any of `texts`. `operator` is "startswith", "endswith" or "contains".

    >>> [Pattern("card", "startswith", frozenset({"4", "51"})).matches(card) for card in (4111, "52", None)]
    [True, False, False]
    """

    feature_name: FeatureName
    operator: str
    texts: frozenset[str]

    @functools.cached_property
    def _lengths(self) -> set[int]:
        return set(map(len, self.texts))

    def matches(self, value: Any) -> bool:
        text = convert_to_category(self.feature_name, value) or ""
        if self.operator == "contains":
            return any(substring in text for substring in self.texts)
        is_prefix = self.operator == "startswith"
        return not self.texts.isdisjoint(
            text[:length] if is_prefix else text[-length:] for length in self._lengths
        )
