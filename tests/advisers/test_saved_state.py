"""Pins the keys and byte layouts of the advisers' state. Changing either needs a migration."""

import pickletools
import struct

import pytest

from stream_learner import Boosted, Grid, Linear
from stream_learner.advisers.river_model import RiverModel
from tests.support.advisers import PAYMENT_GRID, generate_payments, process_batch

COUNTER_KEYS = {"labelled", "mistakes", "last_mistake", "cost"}


def dump_trained_state(model, label_count):
    process_batch(model, *generate_payments(label_count))
    return model.dump_state()


def test_boosted_state_keys_and_layouts():
    state = dump_trained_state(Boosted(PAYMENT_GRID), 49)
    assert state.keys() == COUNTER_KEYS | {"columns", "schedule", "trees", "sample", "rows", "lessons"}
    assert state["columns"] == ["amount", "noise", "channel == 'web'", "channel == 'shop'"]
    assert state["schedule"] == {"add_at": 58, "fit_at": 58, "switch_at": 52}
    trees, sample = state["trees"], state["sample"]
    assert trees.keys() == {"risk", "model", "columns", "fitted_at", "rows", "error"}
    assert (trees["risk"], trees["fitted_at"], trees["rows"], trees["error"]) == (0.01, 38, 38, None)
    assert sample.keys() == {"rows", "notes", "threshold", "age", "labelled", "positives"}
    assert (len(sample["rows"]), len(state["rows"])) == (47 * 4 * 4, 2 * 4 * 4)
    expected = list(enumerate(generate_payments(49)[1].tolist()))
    assert [record[:2] for record in struct.iter_unpack("<QBfdd", sample["notes"])] == expected[:47]
    assert [record[:2] for record in struct.iter_unpack("<QBff", state["lessons"])] == expected[47:]


def test_linear_state_keys_and_layouts():
    model = Linear(Grid({"amount": [10, 50]}))
    assert struct.unpack("<5d", model.dump_state()["curve"]) == (1, 0, 0, 0, 0)
    for amount in (10, 14):
        model.learn_one({"amount": amount}, True)
    state = model.dump_state()
    assert state.keys() == COUNTER_KEYS | {"columns", "table", "intercept", "curve"}
    assert struct.unpack("<5d", state["table"]) == (2, 12, 4, 0.5, 0.01)
    assert struct.unpack("<d", state["intercept"]) == (0.01,)


@pytest.mark.parametrize("model_class", [Boosted, Linear])
def test_discovered_features_are_saved(model_class):
    model = model_class()
    model.learn_one({"amount": 1, "channel": "web"}, True)
    state = model.dump_state()
    assert (state["numbers"], state["categories"]) == (["amount"], [("channel", ["web"])])


def test_river_model_state_keys_and_pickle_names_no_class_of_this_package():
    steps = [{"class": "preprocessing.StandardScaler"}, {"class": "linear_model.LogisticRegression"}]
    state = dump_trained_state(RiverModel(steps, PAYMENT_GRID), 20)
    assert state.keys() == COUNTER_KEYS | {"river", "model"}
    assert not any("stream_learner" in str(argument) for _, argument, _ in pickletools.genops(state["model"]))
