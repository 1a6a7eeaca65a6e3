"""The statistics of each version of a rule, and the money that goes to review."""

from stream_learner import Engine
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE


def make_rule_spec(**rule):
    rules = [{"name": "big", "then": "block"} | rule] if rule else []
    return {"unlabelled": "drop", "learners": [ALWAYS_FALSE], "amount": "amount", "rules": rules}


def test_each_version_of_a_rule_keeps_its_own_statistics():
    harness = EngineHarness(make_rule_spec(when="amount > 5", mode="shadow"))
    harness.send({"id": 1, "x": {"amount": 10}, "y": True}, {"id": 2, "x": {"amount": 20}})
    first_version = harness.change_spec(make_rule_spec(when="amount>5")).metrics["rules"]["big"]
    assert (first_version["version"], first_version["fired"], first_version["right"]) == (1, 2, 1)
    assert harness.metrics["retired_rules"] == []

    harness.change_spec(make_rule_spec(when="amount > 15"))
    harness.send({"id": 2, "y": False}, {"id": 3, "x": {"amount": 30}})
    second_version = harness.metrics["rules"]["big"]
    assert (second_version["version"], second_version["fired"], second_version["labelled"]) == (2, 1, 0)

    harness.change_spec(make_rule_spec()).reload()
    retired = {"name": "big", "on": False}
    assert harness.metrics["retired_rules"] == [
        second_version | retired | {"when": "amount > 15", "retired_at": 5, "replaced": False},
        first_version | retired | {"when": "amount>5", "retired_at": 3, "replaced": True},
    ]
    assert harness.change_spec(make_rule_spec(when="amount > 5")).metrics["rules"]["big"]["version"] == 3


def test_reviewed_money_is_neither_blocked_nor_missed():
    engine = Engine(make_rule_spec(when="amount > 50", then="review") | {"mature": False})
    examples = [(100, True), (200, False), (400, False), (3, True), (7, False)]
    engine.send([{"id": amount, "x": {"amount": amount}, "y": y} for amount, y in examples])
    engine.label(400, True, revision=1)
    metrics, expected = (
        engine.metrics(),
        {"missed": 3, "blocked": 0, "reviewed": 700, "reviewed_positive": 500},
    )
    assert metrics["served"]["money"] == metrics["rules"]["big"]["money"] == expected
    assert metrics["learners"]["false"]["money"]["missed"] == 503
