"""What every public estimator and transformer has in common: River's checks, and independent clones."""

import gc
import pickle
import types

import numpy as np
import pytest
from river import base, checks, compose, linear_model

import stream_learner
from stream_learner import (
    Boosted,
    FindS,
    FixedShare,
    Grid,
    Halving,
    Linear,
    Profiles,
    WeightedMajority,
    Winnow,
)

RULES = ["False", "amount > 50", "channel == 'web'"]
GRID = Grid({"amount": [20, 50]}, {"channel": ["web", "shop"]})
EXAMPLES = [
    (
        {"t": index, "amount": index * 37 % 100, "channel": ["web", "shop"][index % 2]},
        index * 37 % 100 > 50 + index % 9,
    )
    for index in range(120)
]
ESTIMATORS = [
    *(model_class(RULES) for model_class in (Halving, FixedShare, Winnow)),
    WeightedMajority(RULES, costs={"false_negative": 3}, head_start={"False": 0.5}),
    WeightedMajority([Linear(), compose.Select("amount") | linear_model.Perceptron(), GRID.conjunctions(1)]),
    *(model_class(grid) for model_class in (FindS, Linear, Boosted) for grid in (None, GRID)),
    FixedShare(RULES, costs={"false_negative": "amount + 15"}),
    Linear(same=()),
    Boosted(GRID, same=[["channel", "previous_channel"]]),
    Profiles(({"name": "channel", "by": ["channel"], "numbers": ["amount"]},), time="t"),
]


def train_estimator(estimator, examples):
    """Return the output for each example, and then the counters."""
    outputs = []
    for x, y in examples:
        outputs.append((getattr(estimator, "transform_one", None) or estimator.predict_proba_one)(x))
        estimator.learn_one(x, y)
    return outputs, [getattr(estimator, name, None) for name in ("labelled", "mistakes", "cost", "bound")]


def find_mutable_objects(root):
    """Return the containers and writable arrays that `root` refers to, by id."""
    objects, stack = {}, [root]
    while stack:
        item = stack.pop()
        is_code = isinstance(item, type | types.ModuleType | types.FunctionType) or hasattr(item, "py_func")
        if id(item) not in objects and not is_code:
            objects[id(item)] = item
            stack += gc.get_referents(item)
    for item in list(objects.values()):
        if isinstance(item, tuple) and hasattr(item, "weight_table"):
            objects.pop(id(item.weight_table), None)  # a cached constant
    return {
        key: item
        for key, item in objects.items()
        if isinstance(item, list | dict | set)
        or (isinstance(item, np.ndarray) and item.flags.writeable and item.size)
    }


def test_every_public_estimator_is_covered():
    exports = [getattr(stream_learner, name) for name in stream_learner.__all__]
    classes = {item for item in exports if isinstance(item, type) and issubclass(item, base.Estimator)}
    assert classes == set(map(type, ESTIMATORS))


def test_profiles_pass_check_estimator():
    """The classifiers' checks run as separate tests, in test_river_compatibility and test_column_models."""
    for parameters in Profiles._unit_test_params():
        profiles = Profiles(**parameters)
        checks.check_estimator(profiles)
        assert profiles._unit_test_skips() < {check.__name__ for check in checks.yield_checks(profiles)}


@pytest.mark.parametrize("prototype", ESTIMATORS, ids=str)
@pytest.mark.parametrize("include_attributes", [False, True])
def test_clone_is_equivalent_and_shares_no_mutable_state(prototype, include_attributes):
    original, untrained = (pickle.loads(pickle.dumps(prototype)) for _ in range(2))
    train_estimator(original, EXAMPLES[:68])  # Boosted has a fit in progress
    clone = original.clone(include_attributes=include_attributes)
    original_objects, clone_objects = find_mutable_objects(original), find_mutable_objects(clone)
    assert [original_objects[key] for key in original_objects.keys() & clone_objects.keys()] == []
    control = original if include_attributes else untrained
    assert train_estimator(clone, EXAMPLES[68:]) == train_estimator(control, EXAMPLES[68:])
