"""Streams in known states, for the tests of status checks and descriptions."""

import time

from stream_learner.reports.status_checks import check_live_stream
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec

DAY_MS = 86_400_000
POOL = {"name": "pool", "kind": "weighted_majority", "rules": ["False", "a > 5"]}


def make_payments(ids, labelled=True):
    """Every tenth id is positive, and the rule `a > 5` matches exactly those."""
    return [
        {"id": id, "x": {"a": 9 * (id % 10 == 0)}} | ({"y": id % 10 == 0} if labelled else {}) for id in ids
    ]


def make_labels(ids, label):
    return [{"id": id, "y": label} for id in ids]


def run_payments(spec, ids):
    return EngineHarness(spec).send(*make_payments(ids))


def run_healthy_stream():
    return run_payments(make_spec([ALWAYS_FALSE, POOL], features={}), range(1000))


def run_late_chargebacks():
    harness = EngineHarness(make_spec([ALWAYS_FALSE, POOL], unlabelled="negative", label_window="1h"))
    harness.send(*make_payments(range(1700), labelled=False)).send(*make_labels(range(0, 300, 10), True))
    return harness.send(*make_labels(range(300, 1700, 10), True), after=4_000_000)


def run_delayed_positives():
    """Only positives get labels after the first 1,000 events, so the label gate delays them."""
    harness = run_healthy_stream().send(*make_payments(range(1000, 5000), labelled=False))
    return harness.send(*make_labels(range(4000, 5000, 10), True))


def check_harness(harness, idle_ms=0, **status_overrides):
    """Run the status checks as if a worker owned the harness's stream."""
    status = {"owner": "w", "error": None, "backlog": 0, "heard_at": time.time() * 1000 - idle_ms}
    status |= {"archive_lag": None, "archive_error": None}
    return check_live_stream(status | {"metrics": harness.metrics} | status_overrides)
