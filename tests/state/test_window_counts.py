"""A plan's counts equal what the engine does when it applies the change."""

import collections
import random

import pytest

from stream_learner.messages.decoder import decode_entries
from stream_learner.messages.typed_decoder import TypedDecoder
from stream_learner.spec.model import load_spec
from stream_learner.state import window_counts
from stream_learner.state.window_counts import plan_stream_change
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec
from tests.support.traffic import make_entry

START_SECONDS, ARRIVAL_MS = 1_000_000, 2_000_000_000
EVENT_COUNT = 600
POLICIES = {
    "drop": {"mature": False},
    "mature": {"mature": True},
    "negative": {"unlabelled": "negative"},
}


def generate_messages(rng):
    """Return an event each second. Some are late or repeated, and some have a label."""
    messages = []
    for index in range(EVENT_COUNT):
        delay = rng.randrange(200) if index > 250 and rng.random() < 0.1 else 0
        messages.append({"id": index, "x": {}, "t": START_SECONDS + index - delay})
        if rng.random() < 0.1:
            messages.append(messages[-1])
        if rng.random() < 0.2:
            messages.append({"id": max(0, index - rng.randrange(30)), "y": True, "t": START_SECONDS + index})
    return messages


def fire_due_timers(harness):
    for _ in range(5):
        harness.send()
    return harness.metrics


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("backlog_fraction", [0, 0.4, 1])
@pytest.mark.parametrize("seed", range(3))
def test_counts_match_expired_windows(policy, backlog_fraction, seed, monkeypatch):
    monkeypatch.setattr(window_counts, "RECORDS_PER_READ", 50)
    rng = random.Random(seed)
    messages = generate_messages(rng)
    old = make_spec([ALWAYS_FALSE], label_window="500s", settle="400s", **POLICIES[policy])
    new = old | dict.fromkeys(["label_window", "settle"], f"{rng.randrange(40, 350)}s")
    processed_count = round(len(messages) * (1 - backlog_fraction))
    harness = EngineHarness(old)
    harness.arrival_time = ARRIVAL_MS
    for start in range(0, processed_count, 70):
        harness.send(*messages[start : min(start + 70, processed_count)])
    entries = [make_entry(harness.arrival_time, *messages[processed_count:])]
    backlog = decode_entries(entries, TypedDecoder(harness.engine.learner_set.schema))

    plan = plan_stream_change(harness.store, load_spec(old), load_spec(new), ARRIVAL_MS, backlog)

    before = fire_due_timers(harness.process_entries(entries))
    after = fire_due_timers(harness.change_spec(new))
    assert plan.expired_events > 0
    assert plan.expired_events + plan.expired_settled_events == after["expired"] - before["expired"]
    unlabelled_counts = [metrics["pending"] - metrics["maturing"] for metrics in (before, after)]
    assert plan.expired_events == unlabelled_counts[0] - unlabelled_counts[1]


def test_count_includes_labels_that_wait_for_the_gate():
    old = make_spec([ALWAYS_FALSE], label_window="1000s")
    harness = EngineHarness(old)
    harness.arrival_time = ARRIVAL_MS
    assert harness.send(*generate_messages(random.Random(0))).metrics["held_back"] > 0
    plan = plan_stream_change(harness.store, load_spec(old), load_spec(new := old | {"label_window": "100s"}))
    assert fire_due_timers(harness.change_spec(new))["expired"] == plan.expired_events


def test_window_starts_at_receipt_of_late_event():
    old = make_spec([ALWAYS_FALSE], label_window="1000s")
    harness = EngineHarness(old)
    harness.arrival_time = ARRIVAL_MS
    harness.send(*({"id": index, "x": {}, "t": START_SECONDS + index} for index in range(300)))
    harness.send({"id": "late", "x": {}, "t": START_SECONDS})
    plan = plan_stream_change(harness.store, load_spec(old), load_spec(old | {"label_window": "100s"}))
    assert plan.expired_events == 200


def test_arrival_time_advances_to_the_change():
    old = make_spec([ALWAYS_FALSE], label_window="1h")
    harness = EngineHarness(old).send({"id": 1, "x": {}}, {"id": 2, "x": {}}, {"id": 3, "y": True})
    specs = load_spec(old), load_spec(old | {"label_window": "60s"})
    plans = [plan_stream_change(harness.store, *specs, now_ms) for now_ms in (60_000, 60_001, 3_600_001)]
    assert [(plan.expired_events, plan.expired_early_labels) for plan in plans] == [(0, 0), (2, 1), (0, 0)]


def test_shorter_settle_counts_new_assumed_negatives():
    old = make_spec([ALWAYS_FALSE], unlabelled="negative", label_window="1000s", settle="200s")
    harness = EngineHarness(old)
    harness.arrival_time = ARRIVAL_MS
    harness.send(*({"id": index, "x": {}, "t": START_SECONDS + index} for index in range(300)))
    harness.send({"id": 150, "action": "blocked", "t": START_SECONDS + 299})
    plan = plan_stream_change(harness.store, load_spec(old), load_spec(new := old | {"settle": "50s"}))
    labelled_count = harness.metrics["labelled"]
    assert (
        fire_due_timers(harness.change_spec(new))["labelled"] - labelled_count == plan.settled_events == 149
    )
    assert plan.expired_events == plan.expired_settled_events == 0


def test_longer_window_reads_nothing():
    reads = collections.Counter()

    class CountingReader:
        def get_values(self, table, keys):
            reads[table] += 1

    old = make_spec([ALWAYS_FALSE])
    plan = plan_stream_change(CountingReader(), load_spec(old), load_spec(old | {"label_window": "200d"}))
    assert (plan.kept, plan.expired_events, reads) == (["false"], 0, {})
