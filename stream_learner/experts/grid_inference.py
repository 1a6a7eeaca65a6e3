"""Infers a grid from unlabelled rows: feature types, thresholds, values, and the tests to pair."""

import datetime
import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from msgspec import Struct, field

from stream_learner.errors import FeatureError, InvalidInput
from stream_learner.experts.thresholds import rank_thresholds
from stream_learner.features.frame_reader import FrameReader
from stream_learner.features.values import (
    BOOLEAN_TEXTS,
    FeatureName,
    Scalar,
    convert_to_category,
    convert_to_number,
    normalize_category,
)

MIN_ID_ROWS = 20  # in fewer rows, distinct values do not indicate an id
MAX_CATEGORY_VALUES = 50
ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|guid)$|[a-z](Id|ID)$")
# An entity that makes or receives many payments, such as `card` or `card_number`.
ENTITY_NAME = re.compile(
    r"(?i)(^|[\W_])(card|cc|customer|client|account|user|merchant|terminal|shop|device|e?mail|ip|phone)"
    r"[\W_]?(id|no|nr|num|number|hash|address)?$"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}")


class _IdFeatureError(FeatureError):
    """A feature that identifies entities, with too many values to test individually."""


class SampleSummary(Struct):
    """The features of a sample. Thresholds and values are ranked, most useful first."""

    thresholds: dict[FeatureName, list[float]] = field(default_factory=dict)
    values: dict[FeatureName, list[Scalar]] = field(default_factory=dict)
    exclusion_reasons: dict[FeatureName, str] = field(default_factory=dict)
    id_features: list[FeatureName] = field(default_factory=list)  # these are excluded too
    rare_value_counts: dict[FeatureName, int] = field(default_factory=dict)  # of values not in `values`


def summarize_sample(rows: Any, categories: Collection[FeatureName] = ()) -> SampleSummary:
    """Summarize `rows`, which are dicts or a frame. The features in `categories` get no thresholds."""
    sample = list(FrameReader(rows) if nw.dependencies.is_into_dataframe(rows) else rows)
    if not sample or not all(hasattr(row, "keys") for row in sample):
        raise InvalidInput("a sample must be a frame, or one or more dicts of features without labels")
    summary = SampleSummary()
    for name in dict.fromkeys(itertools.chain.from_iterable(sample)):
        column = [row.get(name) for row in sample]
        try:
            if name in categories or (numbers := _parse_numbers(name, column)) is None:
                values = _rank_values(name, column, is_declared=name in categories)
                summary.values[name] = values[:MAX_CATEGORY_VALUES]
                if len(values) > MAX_CATEGORY_VALUES:
                    summary.rare_value_counts[name] = len(values) - MAX_CATEGORY_VALUES
            else:
                _validate_quantity(name, numbers)
                summary.thresholds[name] = rank_thresholds(numbers)
        except FeatureError as error:
            summary.exclusion_reasons[name] = str(error)
            if isinstance(error, _IdFeatureError):
                summary.id_features.append(name)
    return summary


def select_paired_tests(
    thresholds: Mapping[FeatureName, Sequence[float]],
    values: Mapping[FeatureName, Sequence[Scalar]],
    rule_count: int,
) -> dict[FeatureName, list[Scalar]]:
    """Return `Grid.paired`, to limit the number of pairs, which is quadratic in the number of tests.

    The ranked `thresholds` and `values` are selected round-robin. The budget for pairs is `rule_count` less
    the single tests, and at least half of `rule_count`.

    >>> select_paired_tests({"amount": [50, 10, 100]}, {"country": ["US", "FR", "GB"]}, rule_count=20)
    {'amount': [50, 10], 'country': ['US', 'FR']}
    """
    candidates: dict[FeatureName, Sequence[Scalar]] = {**thresholds, **values}
    single_count = 2 + 2 * sum(map(len, thresholds.values())) + sum(map(len, values.values()))
    pair_budget = max(rule_count - single_count, rule_count // 2)
    counts, test_count = dict.fromkeys(candidates, 0), 0
    for _ in range(max(map(len, candidates.values()), default=0)):
        for name, items in candidates.items():
            # A threshold defines two tests, so a category gets two values in each round.
            tests_per_item, items_per_round = (2, 1) if name in thresholds else (1, 2)
            for _ in range(min(items_per_round, len(items) - counts[name])):
                interval_count = counts[name] if name in thresholds else 0
                pair_count = tests_per_item * (test_count - tests_per_item * counts[name]) + interval_count
                if pair_count <= pair_budget:
                    counts[name] += 1
                    test_count += tests_per_item
                    pair_budget -= pair_count
    return {name: [*items[: counts[name]]] for name, items in candidates.items() if counts[name] < len(items)}


def _parse_numbers(name: FeatureName, column: list[Any]) -> np.ndarray | None:
    """Return the finite numbers of `column`, or None if it has text, booleans or zero-padded codes."""
    if set(map(type, column)) != {float}:
        if any(map(_is_category_code, column)):
            return None
        try:
            column = [convert_to_number(name, value) for value in column]
        except FeatureError:
            return None
    return np.extract(np.isfinite(numbers := np.array(column)), numbers)


def _is_category_code(value: Any) -> bool:
    if isinstance(value, str):
        return value in BOOLEAN_TEXTS or (len(value) > 1 and value[0] == "0" and value[1].isdigit())
    return isinstance(value, bool | np.bool_)


def _rank_values(name: FeatureName, column: list[Any], *, is_declared: bool) -> list[Scalar]:
    """Return the distinct values of `column`, most frequent first, or raise FeatureError to exclude it."""
    raw_texts = [convert_to_category(name, value) for value in column]
    normalized = {text: normalize_category(text) for text in set(raw_texts) if text is not None}
    texts = [text and normalized[text] for text in raw_texts]
    if not (counts := Counter(filter(None, texts))):
        raise FeatureError("it has no values in the sample")
    values_by_text: dict[str | None, Any] = {
        text: value if text == raw_text else text
        for text, raw_text, value in zip(texts, raw_texts, column, strict=True)
    }
    if not is_declared:
        if all(isinstance(values_by_text[text], datetime.date) or _DATE.match(text) for text in counts):
            raise FeatureError("it contains dates or times")
        if counts.total() >= MIN_ID_ROWS and len(counts) > max(0.5 * counts.total(), MIN_ID_ROWS - 5):
            if sum(" " in text for text in counts) > len(counts) / 2 and not ENTITY_NAME.search(str(name)):
                raise FeatureError("it looks like free text: most values are distinct")
            raise _IdFeatureError("it looks like an id: most values are distinct")
    return [values_by_text[text] for text, _ in counts.most_common()]


def _validate_quantity(name: FeatureName, numbers: np.ndarray) -> None:
    """Raise FeatureError to exclude a feature whose `numbers` identify or enumerate rows."""
    if not len(distinct := np.unique(numbers)):
        raise FeatureError("it has no values in the sample")
    if len(distinct) >= MIN_ID_ROWS and (distinct == np.floor(distinct)).all():
        if (np.diff(numbers) >= 0).all():
            raise FeatureError("it never decreases, like a row number or a timestamp")
        has_many_digits = distinct[0] >= (1e8 if len(distinct) == len(numbers) else 1e10)
        if has_many_digits or ID_NAME.search(str(name)) or ENTITY_NAME.match(str(name)):
            raise _IdFeatureError("it looks like an id")
