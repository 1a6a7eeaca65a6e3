"""Saved state and pickles. The expected keys, values and ids here are the storage format."""

import numpy as np
import pytest

from stream_learner import FindS, FixedShare, Grid, Halving, WeightedMajority, Winnow
from stream_learner.errors import StateError
from stream_learner.experts.pool import Adviser, Pool
from stream_learner.rules.hashing import hash_rule
from tests.reference.learners import GRID_CUTS, GRID_VALUES, generate_examples
from tests.support.learners import process_steps

GRID = Grid(GRID_CUTS, GRID_VALUES)
POOL = GRID.conjunctions(2)


def encode_integers(*values):
    return np.array(values, np.int64).tobytes()


def encode_floats(*values):
    return np.array(values, np.float64).tobytes()


def encode_ids(*rules):
    return np.array([hash_rule(rule) for rule in rules], np.uint64).tobytes()


GOLDEN_RULES = ["a > 1", "True"]
GOLDEN_EXAMPLES = [({"a": value, "c": "x"}, y) for value, y in [(2, 1), (2, 0), (0, 0), (3, 1), (2, 1)]]
GOLDEN_CONTRADICTION = {
    "contradictions": 1,
    "last_contradiction": 2,
    "contradiction": {"x": {"a": 2, "c": "x"}, "y": False, "id": None},
}
# Maps each class to its arguments, its pickled parameters, and its state after GOLDEN_EXAMPLES.
GOLDEN_PICKLES = {
    FindS: (
        [],
        ["grid", "restart"],
        {
            "labelled": 5,
            "mistakes": 4,
            "last_mistake": 5,
            "cost": 4,
            "experts": encode_ids("False"),
            "alive": b"",
            **GOLDEN_CONTRADICTION,
            "equalities": {"seen": {"a": None, "c": None}, "required": {"c": "x"}, "free": {"a": None}},
        },
    ),
    Halving: (
        [GOLDEN_RULES],
        ["experts", "restart"],
        {
            "labelled": 5,
            "mistakes": 1,
            "last_mistake": 2,
            "cost": 1,
            "experts": encode_ids(*GOLDEN_RULES),
            "alive": encode_ids("a > 1"),
            **GOLDEN_CONTRADICTION,
        },
    ),
    WeightedMajority: (
        [GOLDEN_RULES, 0.5, {"false_negative": 2}],
        ["experts", "beta", "costs", "head_start"],
        {
            "labelled": 5,
            "mistakes": 1,
            "last_mistake": 2,
            "cost": 1,
            "experts": encode_ids(*GOLDEN_RULES),
            "losses": encode_integers(1, 2),
            "handicaps": encode_integers(0, 0),
            "factors": encode_floats(1, 1),
            "dissent": 0.5849625007211562,
            "first_weight": 2.0,
            "edits": 0,
        },
    ),
    FixedShare: (
        [GOLDEN_RULES, 0.5, 0.25],
        ["experts", "beta", "alpha", "head_start", "costs"],
        {
            "labelled": 5,
            "mistakes": 1,
            "last_mistake": 2,
            "cost": 1,
            "experts": encode_ids(*GOLDEN_RULES),
            "weights": encode_floats(0.5703125, 0.4296875),
            "losses": encode_integers(1, 2),
            "paths": encode_integers(2**24, 2**25),
            "slips": encode_integers(1, 2),
            "dissent": 0.5849625007211623,
            "first_experts": 2,
            "edits": 0,
            "edited_at": 0,
            "stayed": 0.0,
        },
    ),
    Winnow: (
        [GOLDEN_RULES],
        ["experts"],
        {
            "labelled": 5,
            "mistakes": 2,
            "last_mistake": 4,
            "cost": 2,
            "experts": encode_ids(*GOLDEN_RULES),
            "exponents": encode_integers(0, 0),
            "losses": encode_integers(1, 2),
            "alarms": encode_integers(1, 2),
            "memory": encode_integers(0b111, 0b111, *[0] * 126),
            "chosen": b"",
            "positives": 3,
            "missed": 3,
            "since_choice": 2,
            "wait": 2,
        },
    ),
}


@pytest.mark.parametrize("model_class", GOLDEN_PICKLES)
def test_pickled_form_matches_golden_values(model_class):
    arguments, parameter_names, expected_state = GOLDEN_PICKLES[model_class]
    model = model_class(*arguments)
    process_steps(model, GOLDEN_EXAMPLES)
    pickled = model.__getstate__()
    assert pickled.keys() == {"format", "parameters", "state"}
    assert (pickled["format"], list(pickled["parameters"])) == (3, parameter_names)
    floats = {key: pytest.approx(value) for key, value in expected_state.items() if isinstance(value, float)}
    assert pickled["state"] == expected_state | floats


@pytest.mark.parametrize("model_class", GOLDEN_PICKLES)
def test_golden_state_round_trips(model_class):
    arguments, _, state = GOLDEN_PICKLES[model_class]
    model = model_class(*arguments)
    model.load_state(state)
    assert model.dump_state() == state


def test_pickle_from_a_newer_release_is_rejected():
    pickled = FindS().__getstate__() | {"format": 99}
    with pytest.raises(StateError, match="format 99 by a newer release"):
        FindS.__new__(FindS).__setstate__(pickled)


@pytest.mark.parametrize("model_class", [Halving, WeightedMajority, FixedShare, Winnow])
def test_state_loads_into_a_reordered_and_reformatted_pool(model_class):
    examples, model = list(generate_examples(3, 150)), model_class(POOL)
    reformatted_rules = [" and ".join(f"({test})" for test in rule.split(" and ")[::-1]) for rule in POOL]
    reordered = model_class(reformatted_rules[::-1])
    process_steps(model, examples[:100])
    reordered.load_state(model.dump_state())
    assert process_steps(reordered, examples[100:]).tolist() == process_steps(model, examples[100:]).tolist()


@pytest.mark.parametrize("model_class", [Halving, Winnow])
def test_halving_and_winnow_reject_state_from_another_pool(model_class):
    with pytest.raises(StateError, match="other experts"):
        model_class(["a", "b"]).load_state(model_class(["a", "c"]).dump_state())


def test_expert_ids_match_golden_values():
    pool = Pool(
        ["True", "a > 1", "1.0 < a", Adviser("a"), "a", "c in ('x', 2) or not b % 2 == 1", "c.endswith('z')"]
    )
    assert pool.expert_ids.tolist() == [
        0,
        12889264963148469611,
        12889264963148469612,
        12505782077443501085,
        9756695914829884880,
        7872249111166259990,
        6265978137509999966,
    ]


def test_each_conjunction_has_the_id_of_its_rule():
    conjunctions = GRID.conjunctions(9)
    assert Pool(conjunctions).expert_ids.tolist() == [hash_rule(rule) for rule in conjunctions]
    assert len(np.unique(Pool([conjunctions, conjunctions]).expert_ids)) == 2 * len(conjunctions)
