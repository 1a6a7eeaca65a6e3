"""Compares each challenger's metrics with a recount from the logged predictions."""

import random

import pytest

from tests.support.engine import EngineHarness
from tests.support.specs import ALL_LEARNERS, ALWAYS_FALSE, ALWAYS_TRUE, make_spec
from tests.support.traffic import generate_irregular_messages

INITIAL_LEARNERS = [learner for learner in ALL_LEARNERS if learner["name"] in ("halving", "costs")]
ADDED_LEARNERS = [learner for learner in ALL_LEARNERS if learner["name"] in ("winnow", "fixed_share")]


@pytest.mark.parametrize("served", ["halving", "costs", "winnow"])
@pytest.mark.parametrize(("seed", "change_index", "batch_size"), [(0, 5, 1), (1, 200, 7), (2, 300, 1000)])
def test_challengers_are_compared_on_shared_labels_in_the_served_unit(served, seed, change_index, batch_size):
    messages = generate_irregular_messages(seed, 250)
    extended_spec = make_spec(INITIAL_LEARNERS + ADDED_LEARNERS, mature=False)
    harness = EngineHarness(make_spec(INITIAL_LEARNERS, mature=False))
    harness.send(*messages[:change_index]).change_spec(extended_spec)
    for start in range(change_index, len(messages), batch_size):
        harness.send(*messages[start : start + batch_size])
        if random.Random(start).random() < 0.02:
            harness.reload()
    challengers = harness.change_spec(extended_spec | {"serve": served}).metrics["challengers"]
    events = [
        (line["learners"], harness.get_event_status(line["id"])["label"]) for line in harness.predictions
    ]
    assert len(challengers) == 3
    for challenger, comparison in challengers.items():
        shared = [(votes, y) for votes, y in events if y is not None and {challenger, served} <= votes.keys()]
        loss, served_loss = (
            sum(3 if y and served == "costs" else 1 for votes, y in shared if votes[name] != y)
            for name in (challenger, served)
        )
        expected = {"labelled": len(shared), "loss": loss, "served_loss": served_loss, "advises": False}
        assert comparison == expected


def test_learners_without_costs_that_were_added_together_store_no_comparison():
    harness = EngineHarness(make_spec([ALWAYS_TRUE, ALWAYS_FALSE])).send(*generate_irregular_messages(0, 100))
    assert not harness.engine.state.scores.comparisons
    assert harness.metrics["challengers"]["true"]["loss"] == harness.metrics["learners"]["true"]["mistakes"]
