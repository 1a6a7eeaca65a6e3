"""Candidate Elimination: represents a version space of conjunctions by its two boundaries."""

import dataclasses
import functools
import operator
from collections.abc import Iterable
from typing import Any

from stream_learner.errors import InvalidInput
from stream_learner.theory.validation import MAX_STEPS, StepBudget
from stream_learner.theory.vote_tables import pack_bitset, tabulate_examples, tabulate_votes
lazy from stream_learner.experts.grid import Grid
lazy from stream_learner.features.values import Features

MAX_TESTS = 2_000


@dataclasses.dataclass(frozen=True)
class Boundaries:
    """S and G, as rules. The version space lies between them. Both are empty if no hypothesis fits."""

    specific: list[str]
    general: list[str]
    grid: Any = dataclasses.field(repr=False)  # a Grid: `dataclass` would resolve that lazy import

    def classify(self, x: Features) -> bool | None:
        """Return the version space's prediction if it is unanimous, and otherwise None."""
        # The grid's two constant rules bring its feature types into the pool. Their votes are dropped.
        _, votes = tabulate_votes([*self.specific, *self.general, self.grid.conjunctions(0)], [x])
        return bool(votes[0, 0]) if len(set(votes[0, :-2])) == 1 else None


def candidate_elimination(
    grid: Grid, examples: Iterable[tuple[Features, object]], max_steps: int = MAX_STEPS
) -> Boundaries:
    """Return the most specific and most general conjunctions on `grid`, of any length, that fit `examples`.

    G can grow exponentially, so more than `max_steps` raise InvalidInput. Positive examples are processed
    first, which keeps G small and does not change the result.
    """
    lattice, budget = _ConjunctionLattice(grid), StepBudget("the general boundary", max_steps)
    _, votes, labels = tabulate_examples(grid.conjunctions(1), examples)
    encoded_examples = [(pack_bitset(row[2:]), y) for row, y in zip(votes, labels, strict=True)]
    positives = [passed_tests for passed_tests, y in encoded_examples if y]
    specific = functools.reduce(operator.and_, positives, lattice.all_tests)
    general = [0]
    for negative in dict.fromkeys(passed_tests for passed_tests, y in encoded_examples if not y):
        general = _specialise_boundary(general, specific, negative, lattice, budget)
    general_rules = [lattice.format_rule(conjunction) for conjunction in sorted(general)]
    if not positives:
        return Boundaries(["False"], general_rules or ["False"], grid)
    return Boundaries([lattice.format_rule(specific)] if general else [], general_rules, grid)


def _specialise_boundary(
    general: list[int], specific: int, negative: int, lattice: _ConjunctionLattice, budget: StepBudget
) -> list[int]:
    """Replace each member of `general` that covers `negative` by its minimal specialisations that do not."""
    boundary = [member for member in general if member & ~negative]
    covering = [member for member in general if not member & ~negative]
    usable_tests = _list_set_bits(specific & ~negative) if covering else []
    budget.consume_steps(len(general) + len(covering) * len(usable_tests))
    candidates = {
        member | lattice.implied_tests[test]
        for member in covering
        for test in usable_tests
        if not member & lattice.excluded_tests[test]
    }
    for candidate in sorted(candidates, key=int.bit_count):
        budget.consume_steps(len(boundary))
        if not any(member & candidate == member for member in boundary):
            boundary.append(candidate)
    return boundary


class _ConjunctionLattice:
    """A conjunction is the bitset of all the tests that it implies, so a more general one is a subset."""

    def __init__(self, grid: Grid) -> None:
        if not isinstance(grid, Grid):
            raise InvalidInput(f"grid must be a Grid, got {type(grid).__name__}")
        self._test_rules = grid.conjunctions(0).tests
        if len(self._test_rules) > MAX_TESTS:
            raise InvalidInput(f"grid must have at most {MAX_TESTS:,} tests, got {len(self._test_rules):,}")
        self.all_tests = _make_bit_range(0, len(self._test_rules))
        self.implied_tests: list[int] = []
        self.excluded_tests: list[int] = []
        # The tests of a number are each `> threshold` in ascending order, then each `<= threshold`.
        for thresholds in grid.cuts.values():
            above, count = len(self.implied_tests), len(thresholds)
            below = above + count
            self.implied_tests += [_make_bit_range(above, above + index + 1) for index in range(count)]
            self.excluded_tests += [_make_bit_range(below, below + index + 1) for index in range(count)]
            self.implied_tests += [_make_bit_range(below + index, below + count) for index in range(count)]
            self.excluded_tests += [_make_bit_range(above + index, below) for index in range(count)]
        for values in grid.values.values():
            tests = range(len(self.implied_tests), len(self.implied_tests) + len(values))
            self.implied_tests += [1 << test for test in tests]
            self.excluded_tests += [_make_bit_range(tests.start, tests.stop) ^ 1 << test for test in tests]

    def format_rule(self, conjunction: int) -> str:
        """Return `conjunction` as a rule, without the tests that its other tests imply."""
        redundant = (self.implied_tests[test] ^ 1 << test for test in _list_set_bits(conjunction))
        essential = conjunction & ~functools.reduce(operator.or_, redundant, 0)
        return " and ".join(self._test_rules[test] for test in _list_set_bits(essential)) or "True"


def _make_bit_range(start: int, stop: int) -> int:
    return (1 << stop) - (1 << start)


def _list_set_bits(bitset: int) -> list[int]:
    return [index for index in range(bitset.bit_length()) if bitset >> index & 1]
