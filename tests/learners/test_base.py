"""Input conversion and validation, which all learners share."""

import collections
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from stream_learner import FindS, Grid, Halving, WeightedMajority
from stream_learner.errors import FeatureError, InvalidInput

GRID = Grid({"amount": [10, 100]}, {"country": ["US", "NA"], "mcc": [5411]})
parametrize_models = pytest.mark.parametrize(
    "model", [FindS(GRID), Halving(GRID.conjunctions(2)), WeightedMajority(GRID.conjunctions(2))], ids=str
)


@parametrize_models
@pytest.mark.parametrize(
    "equivalent_rows",
    [
        [{}, *({"amount": missing} for missing in (None, math.nan, "", pd.NA)), collections.defaultdict(int)],
        [{"amount": 12.5}, {"amount": "12.5"}, {"amount": np.float32(12.5)}, {"amount": 12.5, "new": "key"}],
        [{"amount": 101}, {"amount": 1e200}, {"amount": math.inf}, {"amount": 10**400}],
        [{"mcc": 5411}, {"mcc": 5411.0}, {"mcc": "5411"}, {"mcc": np.int16(5411)}],
        [{"country": "ZZ"}, {"country": 7}],
    ],
)
def test_equivalent_values_produce_the_same_state(model, equivalent_rows):
    states = []
    for x in equivalent_rows:
        clone = model.clone()
        assert clone.predict_one(x) is False
        clone.learn_one(x, True)
        states.append(clone.dump_state())
    assert all(state == states[0] for state in states)


@parametrize_models
def test_invalid_input_raises_and_leaves_state_unchanged(model):
    initial_state = model.dump_state()
    with pytest.raises(FeatureError, match="'amount' must be a number, got 'abc'"):
        model.learn_one({"amount": "abc"}, True)
    with pytest.raises(FeatureError, match="'country' must be a single value"):
        model.predict_one({"country": ["US"]})
    with pytest.raises(FeatureError, match="'amount'"):
        model.learn_many(pd.DataFrame({"amount": ["1", "abc"]}), [True, False])
    with pytest.raises(InvalidInput, match="2 rows, got 1"):
        model.learn_many(pd.DataFrame({"amount": [1, 2]}), [True])
    for label in (2, None, "yes", math.nan, [True]):
        with pytest.raises(InvalidInput, match="a label must be"):
            model.learn_one({}, label)
    assert model.dump_state() == initial_state


@pytest.mark.parametrize("label", [False, 0, "0", "false", np.False_])
def test_negative_label_representations(label):
    model = Halving(["True", "False"])
    model.learn_one({}, label)
    assert model.survivors == ["False"]


@parametrize_models
def test_unlisted_category_values_do_not_increase_model_size(model):
    model = model.clone()
    model.learn_one({}, False)
    pickle_size, code_count = len(pickle.dumps(model)), len(model._schema.codes_by_value)
    model.learn_many(pd.DataFrame({"country": [f"m{index}" for index in range(50_000)]}), np.zeros(50_000))
    assert len(pickle.dumps(model)) <= pickle_size + 20  # larger counters take a few more bytes
    assert len(model._schema.codes_by_value) == code_count
