"""Compares the engine with the independent implementations in tests/reference."""

import itertools
import random
from collections import Counter

import pytest

from stream_learner import Grid
from stream_learner.pipeline import label_gate
from tests.pipeline.scenarios import NOW_MS, SMALL_POOLS
from tests.reference.learners import (
    GRID_CUTS,
    GRID_VALUES,
    ReferenceFindS,
    ReferenceFixedShare,
    ReferenceHalving,
    ReferenceWeightedMajority,
    ReferenceWinnow,
)
from tests.reference.pipeline import ReferencePipeline
from tests.support.engine import EngineHarness
from tests.support.specs import POOL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels, generate_irregular_messages, make_entry

GRID = Grid(GRID_CUTS, GRID_VALUES)


@pytest.mark.parametrize("seed", range(3))
def test_delayed_shuffled_labels_match_the_reference_learners(seed):
    rules = list(GRID.conjunctions(2))
    overall = {
        "name": "overall",
        "kind": "weighted_majority",
        "advisers": ["winnow", "halving"],
        "rules": ["False"],
    }
    models = {
        "find_s": ReferenceFindS(GRID_CUTS, GRID_VALUES),
        "halving": ReferenceHalving(rules),
        "fixed_share": ReferenceFixedShare(rules),
        "winnow": ReferenceWinnow(rules),
        "weighted_majority": ReferenceWeightedMajority(rules),
        # Its features are the other learners' votes.
        "overall": ReferenceWeightedMajority([lambda x: x["winnow"], lambda x: x["halving"], "False"]),
    }
    messages, events, votes_by_id, mistakes, late_flips = (
        generate_delayed_labels(seed, 200),
        {},
        {},
        [],
        Counter(),
    )
    for message in messages:
        event_id = str(message["id"])
        event, votes = events.setdefault(event_id, message.get("x")), votes_by_id.setdefault(event_id, {})
        for name, model in models.items():
            x = votes if name == "overall" else event
            if "x" in message:
                votes[name] = model.predict_one(x)
                continue
            if votes[name] != message["y"]:
                mistakes.append((event_id, name))
            late_flips[name] += model.predict_one(x) != votes[name]
            model.learn_one(x, message["y"])

    harness = EngineHarness(make_spec([*POOL_LEARNERS, overall], mature=False)).send(*messages)
    assert {line["id"]: line["learners"] for line in harness.predictions} == votes_by_id
    assert [(line["id"], line["learner"]) for line in harness.mistakes] == mistakes
    mistake_counts = Counter(name for _, name in mistakes)
    for name, learner in harness.metrics["learners"].items():
        assert learner["mistakes"] == mistake_counts[name] <= learner["bound"]
        assert learner["late_flips"] == late_flips[name]
        assert learner["bound"] == pytest.approx(models[name].bound + late_flips[name], rel=1e-6)


def add_verdicts_and_actions(messages, rng):
    """After some messages, insert a verdict or an action for an event that is near, or yet to come."""
    result = []
    for message in messages:
        result.append(message)
        event_id = max(0, message["id"] + rng.randint(-60, 5))
        if rng.random() < 0.04:
            result.append({"id": event_id, "y": rng.random() < 0.5, "source": "review"})
        elif rng.random() < 0.08:
            result.append({"id": event_id, "action": rng.choice(["blocked", "allowed"])})
    return result


def make_equivalent_spec(window_ms, settle_ms=None, mature="auto", assumes_negative=False):
    """Return the spec that corresponds to these arguments of ReferencePipeline."""
    unlabelled = "negative" if assumes_negative else "drop"
    document = make_spec(SMALL_POOLS, label_window=f"{window_ms}ms", mature=mature, unlabelled=unlabelled)
    document["enforced"] = False
    return document | ({"settle": f"{settle_ms}ms"} if settle_ms else {})


@pytest.mark.parametrize(
    ("policy", "spread"),
    [
        ({"window_ms": 2500}, 900),
        ({"window_ms": 700}, 900),
        ({"window_ms": 150, "mature": False}, 30),
        ({"window_ms": 150, "mature": True, "settle_ms": 40}, 30),
        ({"window_ms": 150, "assumes_negative": True}, 60),
        ({"window_ms": 150, "assumes_negative": True, "settle_ms": 40}, 60),
    ],
    ids=str,
)
def test_irregular_traffic_matches_the_reference_pipeline_with_any_batching(policy, spread, monkeypatch):
    monkeypatch.setattr(label_gate, "PAGE_BLOCKS", 4)
    rng, rules = random.Random(spread), list(GRID.conjunctions(1))
    messages = generate_irregular_messages(spread, 2500, spread)
    messages = add_verdicts_and_actions([message for message in messages if isinstance(message, dict)], rng)
    times_ms = list(itertools.accumulate(rng.choice([0, 0, 1, 1]) for _ in messages))
    models = {"halving": ReferenceHalving(rules), "weighted_majority": ReferenceWeightedMajority(rules)}
    reference = ReferencePipeline(models, **policy)
    for message, time_ms in zip(messages, times_ms, strict=True):
        reference.process_message(message, time_ms)

    harness = EngineHarness(make_equivalent_spec(**policy))
    unsent = [message | {"t": time_ms / 1000} for message, time_ms in zip(messages, times_ms, strict=True)]
    while unsent:
        batch_size = rng.choice([1, 30, 1000])
        harness.process_entries([make_entry(NOW_MS, *unsent[:batch_size])], crash=lambda: rng.random() < 0.05)
        del unsent[:batch_size]
    assert [(line["id"], line["learners"]) for line in harness.predictions] == reference.predictions
    mistake_log = [(line["id"], line["learner"], line["taken_back"]) for line in harness.mistakes]
    assert mistake_log == reference.mistake_log
    review = {name: harness.metrics["review"][name] for name in ("verdicts", "overturned")}
    assert harness.get_nonzero_counts() | review == reference.get_nonzero_counts()
    assert reference.get_nonzero_counts()["corrected"]
    assert harness.metrics["clock"] == reference.watermark
    for name, learner in harness.metrics["learners"].items():
        assert learner["mistakes"] == reference.count_mistakes(name) <= learner["bound"]
        assert learner["late_flips"] == reference.late_flips[name]
        assert learner["bound"] == pytest.approx(models[name].bound + reference.late_flips[name])
        curve = harness.history["learners"][name]
        assert all(loss <= bound for loss, bound in zip(curve["loss"], curve["bound"], strict=True))
