"""Sequences of experts that format a conjunction as a rule only when it is accessed."""

import abc
import bisect
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stream_learner.errors import InvalidInput, RuleError
from stream_learner.features.values import FeatureName
from stream_learner.rules.hashing import hash_rule
from stream_learner.rules.parser import format_feature_reference
from stream_learner.rules.type_inference import GridLike

MAX_POOL_SIZE = 1_000_000
FALSE_INDEX, TRUE_INDEX, FIRST_TEST_INDEX = range(3)


class ExpertSequence(Sequence[Any]):
    """Provides negative indices, slicing and concatenation."""

    @abc.abstractmethod
    def _get_expert(self, index: int) -> Any: ...

    def __getitem__(self, index: int | slice) -> Any:
        selected = range(len(self))[index]
        return self._get_expert(selected) if isinstance(selected, int) else [*map(self._get_expert, selected)]

    def __add__(self, experts: Iterable[Any]) -> Chain:
        return Chain(Chain(self).sources + Chain(experts).sources)

    def __radd__(self, experts: Iterable[Any]) -> Chain:
        return Chain(experts) + self


class Conjunctions(ExpertSequence):
    """The rules `False`, `True`, then a grid's conjunctions of one test, of two, and so on up to `k`.

    The tests that can follow a given test in a conjunction are a suffix of `tests`. Each conjunction is
    stored as an earlier conjunction (its parent) and one more test. An unpaired test only appears alone.
    """

    def __init__(self, grid: GridLike, k: int) -> None:
        if not isinstance(k, int | np.integer) or k < 0:
            raise InvalidInput(f"k, the maximum conjunction length, must be an integer >= 0, got {k!r}")
        self.grid, self.k = grid, int(k)
        self.tests: list[str] = []
        suffix_starts: list[int] = []
        is_paired: list[bool] = []
        for name, thresholds in grid.cuts.items():
            middle, stop = len(self.tests) + len(thresholds), len(self.tests) + 2 * len(thresholds)
            self.tests += _format_tests(name, ">", thresholds) + _format_tests(name, "<=", thresholds)
            suffix_starts += [*range(middle + 1, stop + 1), *[stop] * len(thresholds)]
            is_paired += 2 * _get_paired_mask(thresholds, grid.paired.get(name))
        for name, values in grid.values.items():
            self.tests += _format_tests(name, "==", values)
            suffix_starts += [len(self.tests)] * len(values)
            is_paired += _get_paired_mask(values, grid.paired.get(name))
        self._paired_tests = paired_tests = np.flatnonzero(is_paired)
        # For each paired test, the index in `_paired_tests` of the first test that can follow it.
        self._suffix_starts = np.searchsorted(paired_tests, np.array(suffix_starts, np.int64)[paired_tests])
        self._rule_count = self._count_rules()

    def _count_rules(self) -> int:
        """Count the rules without building them, so that an oversized pool allocates nothing."""
        rule_count, level_size = 2, len(self.tests)
        level_counts = np.ones(len(self._paired_tests))  # of the current length's rules, by last paired test
        for _ in range(self.k):
            if not level_size:
                break
            rule_count += level_size
            if rule_count > MAX_POOL_SIZE:
                raise RuleError(
                    f"conjunctions of up to {self.k} of {len(self.tests):,} tests make at least "
                    f"{rule_count:,} rules, and a pool holds at most {MAX_POOL_SIZE:,}: use fewer cuts or "
                    "shorter conjunctions"
                )
            level_counts = np.bincount(self._suffix_starts, level_counts, len(level_counts) + 1).cumsum()[:-1]
            level_size = int(level_counts.sum())
        return rule_count

    @functools.cached_property
    def prefix_tree(self) -> tuple[np.ndarray, np.ndarray]:
        """The index of the parent, and of the last test, of each rule after `False` and `True`."""
        test_count = len(self.tests) if self.k else 0
        parents, last_tests = [np.full(test_count, TRUE_INDEX)], [np.arange(test_count)]
        level, starts = FIRST_TEST_INDEX + self._paired_tests, self._suffix_starts
        built_count = FIRST_TEST_INDEX + test_count
        while built_count < self._rule_count:
            child_counts = len(self._paired_tests) - starts
            offsets = np.repeat(starts + child_counts - child_counts.cumsum(), child_counts)
            added_tests = np.arange(len(offsets)) + offsets
            parents.append(np.repeat(level, child_counts))
            last_tests.append(self._paired_tests[added_tests])
            level, starts = built_count + np.arange(len(added_tests)), self._suffix_starts[added_tests]
            built_count += len(level)
        return np.concatenate(parents), np.concatenate(last_tests)

    def compute_ids(self) -> np.ndarray:
        """Return `hash_rule` of each rule."""
        parents, last_tests = self.prefix_tree
        last_test_ids = np.array([hash_rule(test) for test in self.tests], np.uint64)[last_tests]
        ids = np.zeros(len(self), np.uint64)
        ids[FALSE_INDEX] = hash_rule("False")
        for _ in range(min(self.k, len(self).bit_length())):  # each pass completes one level of the tree
            ids[FIRST_TEST_INDEX:] = ids[parents] + last_test_ids
        return ids

    def _get_expert(self, index: int) -> str:
        (parents, last_tests), tests = self.prefix_tree, []
        while index >= FIRST_TEST_INDEX:
            tests.append(self.tests[last_tests[index - FIRST_TEST_INDEX]])
            index = parents[index - FIRST_TEST_INDEX]
        return " and ".join(reversed(tests)) or str(index == TRUE_INDEX)

    def __len__(self) -> int:
        return self._rule_count

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Conjunctions) or (self.tests, self.k) != (other.tests, other.k):
            return False
        return np.array_equal(self._paired_tests, other._paired_tests)

    def __getstate__(self) -> dict[str, Any]:
        return {"grid": self.grid, "k": self.k}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, state["grid"], state["k"])

    def __repr__(self) -> str:
        return f"{self.grid!r}.conjunctions({self.k})"


def _format_tests(name: FeatureName, operator: str, values: Sequence[Any]) -> list[str]:
    return [f"{format_feature_reference(name)} {operator} {value!r}" for value in values]


def _get_paired_mask(values: Sequence[Any], paired_values: Sequence[Any] | None) -> list[bool]:
    selected = set(values if paired_values is None else paired_values)
    return [value in selected for value in values]


class Chain(ExpertSequence):
    """A flat sequence over `sources`, each of which is one expert or a `Conjunctions`."""

    def __init__(self, experts: Iterable[Any]) -> None:
        if isinstance(experts, str) or not isinstance(experts, Iterable):
            raise InvalidInput(f"experts must be a list of rules, models or functions, got {experts!r:.80}")
        if isinstance(experts, Chain):
            experts = experts.sources
        elif isinstance(experts, Conjunctions):
            experts = [experts]
        self.sources: list[Any] = list(itertools.islice(experts, MAX_POOL_SIZE + 1))
        sizes = (len(source) if isinstance(source, Conjunctions) else 1 for source in self.sources)
        self._starts = [0, *itertools.accumulate(sizes)]
        if len(self) > MAX_POOL_SIZE:
            raise RuleError(f"a pool holds at most {MAX_POOL_SIZE:,} experts, got at least {len(self):,}")

    def _get_expert(self, index: int) -> Any:
        source_index = bisect.bisect_right(self._starts, index) - 1
        source = self.sources[source_index]
        return source[index - self._starts[source_index]] if isinstance(source, Conjunctions) else source

    def __len__(self) -> int:
        return self._starts[-1]

    def __eq__(self, other: object) -> bool:
        return self.sources == (other.sources if isinstance(other, Chain) else other)

    def __getstate__(self) -> dict[str, Any]:
        return {"sources": self.sources}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, state["sources"])

    def __repr__(self) -> str:
        return repr(self.sources)
