"""Encodes features as rows of floats: numbers, then category codes, then patterns. NaN means missing."""

import array
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from stream_learner.features.patterns import Pattern
from stream_learner.features.values import (
    BOOLEAN_TEXTS,
    FeatureName,
    Features,
    FeatureType,
    convert_to_category,
    convert_to_number,
    normalize_category,
    parse_category,
)


class Schema:
    """The column of each feature that the learners read, and a code for each of `category_values`.

    The `unencoded` categories, such as profile keys, have no column, because encoding them would be slow.
    """

    def __init__(
        self,
        numbers: Sequence[FeatureName],
        categories: Sequence[FeatureName],
        category_values: Iterable[str],
        patterns: Iterable[Pattern] = (),
        unencoded: Collection[FeatureName] = (),
    ) -> None:
        self.numbers, self.categories = list(numbers), list(categories)
        self.encoded_categories = [name for name in categories if name not in unencoded]
        self.column_indices = {name: index for index, name in enumerate([*numbers, *self.encoded_categories])}
        self.pattern_indices = {
            pattern: index for index, pattern in enumerate(patterns, len(self.column_indices))
        }
        texts = dict.fromkeys(["0", "1", *category_values])
        self.category_codes = {text: float(code) for code, text in enumerate(texts)}
        self._texts_by_normalized = {normalize_category(text): text for text in reversed(texts)}
        # Includes other representations of the known values, so that a typical row needs no conversion.
        self.codes_by_value: dict[Any, float] = {None: math.nan, "": math.nan, **self.category_codes}
        self.codes_by_value |= {parse_category(text): code for text, code in self.category_codes.items()}
        self.codes_by_value |= {text: self.category_codes[digit] for text, digit in BOOLEAN_TEXTS.items()}

    @property
    def width(self) -> int:
        return len(self.column_indices) + len(self.pattern_indices)

    @property
    def feature_types(self) -> dict[FeatureName, FeatureType]:
        return {**dict.fromkeys(self.numbers, "number"), **dict.fromkeys(self.categories, "category")}

    def encode_row(self, x: Features, prefix: bytes = b"") -> bytes:
        """Return the row for `x`, or raise FeatureError. `prefix` holds any columns already encoded."""
        prefix_width = len(prefix) // 8
        row = [
            value if type(value := x.get(name)) is float else convert_to_number(name, value)
            for name in self.numbers[prefix_width:]
        ]
        unknown_codes: dict[str, float] = {}
        for name in self.encoded_categories[max(prefix_width - len(self.numbers), 0) :]:
            row.append(self._get_code(convert_to_category(name, x.get(name)), unknown_codes))
        for pattern in self.pattern_indices:
            row.append(pattern.matches(x.get(pattern.feature_name)))
        return prefix + array.array("d", row).tobytes()

    def encode_categories(self, matrix: np.ndarray, get_column: Callable[[FeatureName], list[Any]]) -> None:
        """Write the category and pattern columns of `matrix`. `get_column` returns a feature's values."""
        unknown_codes: dict[str, float] = {}
        for name in self.encoded_categories:
            matrix[:, self.column_indices[name]] = self._encode_column(name, get_column(name), unknown_codes)
        for pattern, index in self.pattern_indices.items():
            matrix[:, index] = [*map(pattern.matches, get_column(pattern.feature_name))]

    def _encode_column(
        self, name: FeatureName, values: list[Any], unknown_codes: dict[str, float]
    ) -> list[float]:
        try:
            codes: list[Any] = list(map(self.codes_by_value.get, values))
        except TypeError:  # an unhashable value
            codes = [None] * len(values)
        if None in codes:
            for index, code in enumerate(codes):
                if code is None:
                    codes[index] = self._get_code(convert_to_category(name, values[index]), unknown_codes)
        return codes

    def _get_code(self, text: str | None, unknown_codes: dict[str, float]) -> float:
        """Return the code of `text`. Each distinct unknown text gets a negative code in `unknown_codes`."""
        if text is not None and text not in self.category_codes:
            text = (text := normalize_category(text)) and self._texts_by_normalized.get(text, text)
        if text is None:
            return math.nan
        if text in self.category_codes:
            return self.category_codes[text]
        return unknown_codes.setdefault(text, -1.0 - len(unknown_codes))
