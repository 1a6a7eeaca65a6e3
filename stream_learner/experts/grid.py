"""The thresholds of each number and the values of each category, from which rules are generated."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.experts.conjunctions import Conjunctions
from stream_learner.experts.grid_inference import select_paired_tests, summarize_sample
from stream_learner.features.values import (
    FeatureName,
    Features,
    FeatureType,
    Scalar,
    convert_to_category,
    convert_to_number,
)
from stream_learner.migrations.grids import upgrade_grid_state

DEFAULT_RULE_COUNT = 10_000


class Grid:
    """Fixed thresholds and values, which define the tests `> threshold`, `<= threshold` and `== value`.

    Parameters
    ----------
    cuts
        The thresholds of each numeric feature.
    values
        The values of each categorical feature that rules can test.
    paired
        For each feature named here, the thresholds or values that conjunctions combine with other tests.
        The feature's other tests only appear alone.

    Examples
    --------
    >>> grid = Grid(cuts={"amount": [10, 50]}, values={"country": ["US"]})
    >>> list(grid.conjunctions(1))
    ['False', 'True', 'amount > 10', 'amount > 50', 'amount <= 10', 'amount <= 50', "country == 'US'"]
    >>> len(grid.conjunctions(2))
    12
    """

    def __init__(
        self,
        cuts: Mapping[FeatureName, Iterable[float]] | None = None,
        values: Mapping[FeatureName, Iterable[Scalar]] | None = None,
        paired: Mapping[FeatureName, Iterable[Any]] | None = None,
    ) -> None:
        self.cuts = {name: _normalize_thresholds(name, items) for name, items in (cuts or {}).items()}
        self.values = {name: _normalize_values(name, items) for name, items in (values or {}).items()}
        self.left_out: dict[FeatureName, str] = {}
        for name in self.feature_types:
            if not isinstance(name, str | int):
                raise InvalidInput(f"a feature name must be a string or an integer, got {name!r}")
            if name in self.cuts and name in self.values:
                raise InvalidInput(f"feature {name!r} has both cuts and values")
        self.paired = {name: self._normalize_paired(name, items) for name, items in (paired or {}).items()}

    def _normalize_paired(self, name: FeatureName, items: Iterable[Any]) -> list[Any]:
        items = _normalize_thresholds(name, items) if name in self.cuts else _normalize_values(name, items)
        paired_texts = {convert_to_category(name, item) for item in items}
        grid_items = self.cuts.get(name) or self.values.get(name, [])
        paired_items = [item for item in grid_items if convert_to_category(name, item) in paired_texts]
        if len(paired_items) < len(paired_texts):
            raise InvalidInput(f"`paired` of {name!r} must be among its cuts or values, got {items!r:.120}")
        return paired_items

    @classmethod
    def from_sample(
        cls,
        rows: Iterable[Features] | Any,
        *,
        categories: Iterable[FeatureName] = (),
        rules: int = DEFAULT_RULE_COUNT,
    ) -> Self:
        """Infer a grid from unlabelled `rows` (dicts or a frame), with about `rules` in `conjunctions(2)`.

        Every single test is kept: only pairs are limited, through `paired`. The features in `categories`
        get no thresholds. The grid's `left_out` maps each excluded feature to the reason.
        """
        summary = summarize_sample(rows, set(categories))
        paired = select_paired_tests(summary.thresholds, summary.values, rules)
        grid = cls(summary.thresholds, summary.values, paired)
        grid.left_out = summary.exclusion_reasons
        return grid

    @property
    def feature_types(self) -> dict[FeatureName, FeatureType]:
        return {**dict.fromkeys(self.cuts, "number"), **dict.fromkeys(self.values, "category")}

    def conjunctions(self, k: int) -> Conjunctions:
        """Return `False`, `True` and every distinct, satisfiable conjunction of up to `k` tests."""
        return Conjunctions(self, k)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Grid):
            return False
        return (self.cuts, self.values, self.paired) == (other.cuts, other.values, other.paired)

    def __getstate__(self) -> dict[str, Any]:
        return {"cuts": self.cuts, "values": self.values, "paired": self.paired, "left_out": self.left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_grid_state(state)
        self.cuts, self.values = state["cuts"], state["values"]
        self.paired, self.left_out = state["paired"], state["left_out"]

    def __repr__(self) -> str:
        paired = f", paired={self.paired!r}" if self.paired else ""
        return f"Grid(cuts={self.cuts!r}, values={self.values!r}{paired})"


def _normalize_thresholds(name: FeatureName, values: Iterable[float]) -> list[float]:
    thresholds = sorted({convert_to_number(name, value) for value in values})
    if not all(map(math.isfinite, thresholds)):
        raise InvalidInput(f"the cuts of {name!r} must be finite numbers, got {thresholds!r:.120}")
    return [int(value) if value.is_integer() and abs(value) < 1e15 else value for value in thresholds]


def _normalize_values(name: FeatureName, values: Iterable[Scalar]) -> list[Scalar]:
    if isinstance(values, str):
        raise InvalidInput(f"the values of {name!r} must be a list, got the string {values[:80]!r}")
    values_by_text: dict[str, Scalar] = {}
    for value in values:
        if (text := convert_to_category(name, value)) is None:
            raise InvalidInput(f"the values of {name!r} must not include a missing value, got {value!r}")
        scalar = value.item() if isinstance(value, np.generic) else value
        has_literal = type(scalar) in (str, int, bool) or (type(scalar) is float and math.isfinite(scalar))
        values_by_text.setdefault(text, scalar if has_literal else text)
    return list(values_by_text.values())
