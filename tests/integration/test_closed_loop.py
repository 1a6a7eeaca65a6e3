"""A simulated caller acts on the decisions, so only payments that it lets through can get a chargeback."""

import functools
import random

from tests.support.engine import EngineHarness
from tests.support.specs import make_spec

DAY_MS, DAY_COUNT, PAYMENTS_PER_DAY = 86_400_000, 50, 150
LEARNERS = [
    {"name": "model", "kind": "linear", "C": 1.0},
    {"name": "vote", "kind": "weighted_majority", "advisers": ["model"], "rules": ["False", "a > 1"]},
]


@functools.cache
def simulate_stream(enforced, *, obeys_blocks, max_delay_days=4):
    """Return the missed frauds, the mistakes and the metrics. For the first 10 days nothing is blocked."""
    rng, chargebacks, missed_count, mistake_count = random.Random(0), {}, 0, 0
    harness = EngineHarness(make_spec(LEARNERS, unlabelled="negative", settle="5d", enforced=enforced))
    for day in range(DAY_COUNT):
        events = [{"id": f"{day}-{index}", "x": {"a": rng.gauss(0, 1)}} for index in range(PAYMENTS_PER_DAY)]
        harness.fire_timers(after=DAY_MS).send(*chargebacks.pop(day, []), *events)
        for event, prediction in zip(events, harness.predictions[-len(events) :], strict=True):
            is_fraud = rng.random() < (0.85 if event["x"]["a"] > 1 else 0.01)
            delay_days, is_blocked = rng.randint(1, max_delay_days), prediction["decision"] == "block"
            missed_count += is_fraud and not is_blocked
            mistake_count += is_fraud != is_blocked
            if is_fraud and not (obeys_blocks and is_blocked and day >= 10):
                chargebacks.setdefault(day + delay_days, []).append({"id": event["id"], "y": True})
    return missed_count, mistake_count, harness.metrics


def test_default_keeps_blocking_fraud_when_blocks_are_obeyed():
    missed_count, _, metrics = simulate_stream("auto", obeys_blocks=True)
    assert missed_count <= 1.1 * simulate_stream(True, obeys_blocks=True)[0]
    assert simulate_stream(False, obeys_blocks=True)[0] > 1.5 * missed_count
    assert metrics["blocks_enforced"] is True
    assert metrics["served"]["mistakes"] <= metrics["served"]["bound"]


def test_default_learns_from_its_false_blocks_in_shadow_mode():
    _, mistake_count, metrics = simulate_stream("auto", obeys_blocks=False)
    _, expected_count, expected_metrics = simulate_stream(False, obeys_blocks=False)
    assert (mistake_count, metrics["served"]) == (expected_count, expected_metrics["served"])
    assert metrics["blocks_enforced"] is False


def test_slow_chargebacks_are_not_mistaken_for_enforcement():
    assert simulate_stream("auto", obeys_blocks=False, max_delay_days=8)[2]["blocks_enforced"] is False
