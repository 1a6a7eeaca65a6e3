import itertools
import random

import pytest

from stream_learner import Grid
from stream_learner.errors import RuleError
from stream_learner.experts.pool import Pool
from tests.reference.learners import GRID_CUTS, GRID_VALUES, evaluate_rule


@pytest.mark.parametrize("k", [0, 1, 2, 3, 9])
def test_conjunctions_are_all_the_distinct_concepts(k):
    grid = Grid(GRID_CUTS, GRID_VALUES)
    combinations = itertools.product([None, -2, -0.5, 0.5, 2], [None, 0, 1], [None, "x", "y", "z"])
    rows = [dict(zip("abc", values, strict=True)) for values in combinations]

    def compute_truth_table(rule):
        return sum(evaluate_rule(rule, x) << index for index, x in enumerate(rows))

    tests = [compute_truth_table(test) for test in grid.conjunctions(1)[2:]]
    concepts = {2 ** len(rows) - 1}
    for _ in range(k):
        concepts |= {concept & test for concept in concepts for test in tests}

    rules = grid.conjunctions(k)
    assert sorted(map(compute_truth_table, rules)) == sorted(concepts | {0})
    assert Pool(rules).compute_votes(rows).tolist() == [
        [evaluate_rule(rule, x) for rule in rules] for x in rows
    ]


@pytest.mark.parametrize("k", [0, 1, 2, 3])
def test_unpaired_tests_are_not_combined(k):
    cuts, values = {"a": [1, 2, 3], "b": [5, 6], "d": [0]}, {"c": ["x", "y", 7]}
    paired = {"a": [3, 1], "b": [], "c": ["7", "x"]}
    paired_rules = Grid({"a": [1, 3], "d": [0]}, {"c": ["x", 7]}).conjunctions(k)
    single_rules = Grid(cuts, values).conjunctions(min(k, 1))
    rules = Grid(cuts, values, paired).conjunctions(k)
    assert sorted(rules) == sorted({*paired_rules, *single_rules})
    rng = random.Random(0)
    rows = [{name: rng.randrange(8) for name in "abcd"} for _ in range(50)]
    assert Pool(rules).compute_votes(rows).tolist() == [
        [evaluate_rule(rule, x) for rule in rules] for x in rows
    ]


def test_too_many_conjunctions_are_rejected_before_they_are_built():
    with pytest.raises(RuleError, match="at most 1,000,000"):
        Grid({f"f{index}": range(10) for index in range(500)}).conjunctions(40)


def test_concatenation_keeps_order_and_supports_indices_and_slices():
    conjunctions = Grid({"a": [1]}).conjunctions(1)
    chain = ["b > 0"] + conjunctions + ["c > 0"]  # noqa: RUF005
    expected = ["b > 0", "False", "True", "a > 1", "a <= 1", "c > 0"]
    assert chain.sources == ["b > 0", conjunctions, "c > 0"]
    assert (list(chain), chain[-2], chain[1::2]) == (expected, expected[-2], expected[1::2])
