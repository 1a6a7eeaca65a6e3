import itertools
import math
import random
from fractions import Fraction

import pytest

from stream_learner import FindS, Grid, theory
from stream_learner.errors import InvalidInput
from tests.reference.learners import evaluate_rule
from tests.support.learners import ENJOY_SPORT_EXAMPLES, ENJOY_SPORT_VALUES
from tests.theory.test_concept_class import POINTS, list_instances

GRID = Grid({"a": [0, 1, 2]}, {"b": ["x", "y"], "c": [1]})
INSTANCES = list_instances({"a": [0, 1, 2, 3, None], "b": ["x", "y", "z", None], "c": [1, 2, None]})


def test_candidate_elimination_on_enjoy_sport():
    grid = Grid(values=ENJOY_SPORT_VALUES)
    boundaries = theory.candidate_elimination(grid, ENJOY_SPORT_EXAMPLES)
    assert boundaries.specific == ["sky == 'sunny' and air == 'warm' and wind == 'strong'"]
    assert boundaries.general == ["sky == 'sunny'", "air == 'warm'"]
    spaces = [theory.version_space(grid.conjunctions(6), ENJOY_SPORT_EXAMPLES[:count]) for count in range(5)]
    assert list(map(len, spaces)) == [973, 64, 32, 28, 6]
    light_wind = ENJOY_SPORT_EXAMPLES[0][0] | {"wind": "light"}
    assert len(theory.version_space(spaces[-1], [(light_wind, True)])) == 3
    assert [
        boundaries.classify(x) for x in (light_wind, ENJOY_SPORT_EXAMPLES[0][0], ENJOY_SPORT_EXAMPLES[2][0])
    ] == [None, True, False]


def test_boundaries_match_brute_force():
    covered = {
        rule: {index for index, x in enumerate(INSTANCES) if evaluate_rule(rule, x)}
        for rule in GRID.conjunctions(9)
    }
    for seed in range(200):
        rng = random.Random(seed)
        target, noise = covered[rng.choice(list(covered))], rng.choice([0, 0, 0.2])
        labels = {
            index: (index in target) != (rng.random() < noise) for index in rng.sample(range(60), seed % 30)
        }
        space = [
            rule for rule in covered if all((index in covered[rule]) == y for index, y in labels.items())
        ]
        examples = [(INSTANCES[index], y) for index, y in labels.items()]
        assert theory.version_space(list(covered), examples) == space
        boundaries = theory.candidate_elimination(GRID, examples)
        assert boundaries.specific == [
            rule for rule in space if not any(covered[other] < covered[rule] for other in space)
        ]
        general = [rule for rule in space if not any(covered[other] > covered[rule] for other in space)]
        assert sorted(boundaries.general) == sorted(general)
        probe_index = rng.randrange(60)
        predictions = {probe_index in covered[rule] for rule in space}
        assert boundaries.classify(INSTANCES[probe_index]) == (
            predictions.pop() if len(predictions) == 1 else None
        )


def test_exponential_general_boundary_is_rejected():
    """Each negative differs from the positive in its own two variables, which doubles G."""

    def find_general_boundary(pair_count):
        positive = dict.fromkeys(range(2 * pair_count), 1)
        negatives = [(positive | {2 * index: 0, 2 * index + 1: 0}, False) for index in range(pair_count)]
        grid = Grid(values={name: [0, 1] for name in positive})
        return theory.candidate_elimination(grid, [*negatives, (positive, True)]).general

    assert len(find_general_boundary(8)) == 2**8
    with pytest.raises(InvalidInput, match="exceeds the limit"):
        find_general_boundary(40)


def test_find_s_hypothesis_count_matches_enumeration():
    grid = Grid({"a": [0, 1]}, {"b": ["x"]})
    instances, hypotheses = list_instances({"a": [0, 1, 2, None], "b": ["x", "z", None]}), {"False"}
    for pair in itertools.combinations_with_replacement(instances, 2):
        model = FindS(grid)
        for x in pair:
            model.learn_one(x, True)
        hypotheses.add(model.hypothesis)
    assert len(hypotheses) == theory.find_s_hypotheses(grid)


def test_true_errors_match_exact_fractions():
    weights, rules, target = (
        [index % 7 for index in range(len(INSTANCES))],
        GRID.conjunctions(2),
        "a > 1 and b == 'x'",
    )
    error_masses = [
        [
            weight
            for x, weight in zip(INSTANCES, weights, strict=True)
            if evaluate_rule(rule, x) != evaluate_rule(target, x)
        ]
        for rule in rules
    ]
    expected = [float(Fraction(sum(masses), sum(weights))) for masses in error_masses]
    assert theory.true_errors(rules, target, INSTANCES, weights) == expected


def test_exhaustion_uses_a_strict_inequality():
    space = ["a > 3", "a > 5"]
    assert theory.is_exhausted(space, "a > 3", POINTS, 0.26)
    assert not theory.is_exhausted(space, lambda x: x["a"] > 3, POINTS, 0.25)
    assert not theory.is_exhausted(["a < 2"], "False", POINTS[:3], 0.8, [0.7, 0.1, 0.2])
    assert theory.is_exhausted([], "a > 3", POINTS, 0.01)


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, math.nan], [1e308, 1e308], ["1", "1"]])
def test_invalid_weights_are_rejected(weights):
    with pytest.raises(InvalidInput, match="weights must"):
        theory.true_errors(["True"], "False", POINTS[:2], weights)
