"""The literals of Find-S: from a grid, or else one equality for each feature. Literal 0 is always `False`."""

import operator
from typing import Any

import numpy as np

from stream_learner.experts.grid import Grid
from stream_learner.features.values import FeatureName, Features, convert_to_category, parse_category
from stream_learner.rules.parser import format_feature_reference

FALSE_LITERAL = 0

type Categories = dict[FeatureName, str]


def build_grid_literals(grid: Grid) -> list[tuple[str, str | None]]:
    """Return (literal, weaker literal that it implies) pairs. Missing and unlisted count as values."""
    literals: list[tuple[str, str | None]] = [("False", None)]
    for name, thresholds in grid.cuts.items():
        feature = format_feature_reference(name)
        is_present = f"{feature} is not None"
        for comparison, ordered_thresholds in ((">", thresholds), ("<=", thresholds[::-1])):
            tests = [f"{feature} {comparison} {threshold!r}" for threshold in ordered_thresholds]
            literals += zip(tests, [is_present, *tests], strict=False)
        literals += [(is_present, None), (f"{feature} is None", None)]
    for name, values in grid.values.items():
        tests = [*(f"== {value!r}" for value in values), f"not in {values!r}", "is None"]
        literals += [(f"{format_feature_reference(name)} {test}", None) for test in tests]
    return literals


def convert_to_categories(x: Features) -> Categories:
    """Return the features of `x` that are not missing, as canonical text."""
    return {name: text for name, value in x.items() if (text := convert_to_category(name, value)) is not None}


class EqualityLiterals:
    """Each literal requires a feature to equal its value in `first_positive`, or to be missing if it was."""

    def __init__(self) -> None:
        self.literal_indices: dict[FeatureName, int] = {}
        self.first_positive: Categories = {}

    def add_features(self, x: Categories) -> list[int]:
        """Add a literal for each new feature of `x`, and return the indices of the new literals."""
        indices = self.literal_indices
        return [indices.setdefault(name, len(indices) + 1) for name in x if name not in indices]

    def compute_votes(self, x: Categories) -> np.ndarray:
        names = self.literal_indices
        is_satisfied = map(operator.eq, map(x.get, names), map(self.first_positive.get, names))
        return np.frombuffer(bytes([False, *is_satisfied]), np.uint8).astype(np.int64)[None]

    def format_literals(self, survivors: np.ndarray) -> list[str]:
        names = self._get_names(survivors)
        return ["False"] if FALSE_LITERAL in survivors else [self._format_literal(name) for name in names]

    def format_unsatisfied(self, x: Categories, survivors: np.ndarray) -> list[str]:
        if FALSE_LITERAL in survivors:
            return ["False"]
        names = [*self._get_names(survivors), *(name for name in x if name not in self.literal_indices)]
        return [self._format_literal(name) for name in names if x.get(name) != self.first_positive.get(name)]

    def dump_state(self, survivors: np.ndarray) -> dict[str, Any]:
        constrained_names = set(self._get_names(survivors))
        required = {name: text for name, text in self.first_positive.items() if name in constrained_names}
        return {
            "seen": dict.fromkeys(self.literal_indices),
            "required": None if FALSE_LITERAL in survivors else required,
            "free": {name: None for name in self.literal_indices if name not in constrained_names},
        }

    def load_state(self, state: dict[str, Any]) -> list[int]:
        """Load the result of `dump_state`, and return the indices of the surviving literals."""
        self.literal_indices = {name: index for index, name in enumerate(state["seen"], 1)}
        self.first_positive = dict(state["required"] or {})
        survivors = [index for name, index in self.literal_indices.items() if name not in state["free"]]
        return [FALSE_LITERAL, *survivors] if state["required"] is None else survivors

    def _get_names(self, indices: np.ndarray) -> list[FeatureName]:
        selected = set(indices.tolist())
        return [name for name, index in self.literal_indices.items() if index in selected]

    def _format_literal(self, name: FeatureName) -> str:
        text = self.first_positive.get(name)
        test = "is None" if text is None else f"== {parse_category(text)!r}"
        return f"{format_feature_reference(name)} {test}"
