import pytest

from stream_learner.reports.recommendations import list_warnings
from stream_learner.spec.model import load_spec
from tests.reports.scenarios import (
    DAY_MS,
    POOL,
    check_harness,
    make_labels,
    make_payments,
    run_delayed_positives,
    run_healthy_stream,
    run_late_chargebacks,
    run_payments,
)
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, make_spec


def check_after_sending(messages):
    return check_harness(run_healthy_stream().send(*messages))


UNHEALTHY_SCENARIOS = {
    "Stopped": lambda: check_harness(run_healthy_stream(), error="corrupt state"),
    "No worker": lambda: check_harness(run_healthy_stream(), owner=None),
    "Backlogged": lambda: check_harness(run_healthy_stream(), idle_ms=DAY_MS, backlog=3),
    "Idle": lambda: check_harness(run_healthy_stream(), idle_ms=DAY_MS),
    "Rejecting most input": lambda: check_after_sending([{"id": "x", "x": {"a": "abc"}}] * 600),
    "Rejecting input": lambda: check_after_sending([b"{"] * 200),
    "Discarding labels": lambda: check_harness(run_late_chargebacks()),
    "Not learning": lambda: check_harness(run_delayed_positives()),
    "Flagging too much": lambda: check_after_sending({"id": id, "x": {"a": 9}} for id in range(-599, 0)),
    "Labels match no event": lambda: check_after_sending(make_labels(range(-1099, 0), False)),
    "Only positive labels": lambda: check_harness(
        run_payments(make_spec([ALWAYS_FALSE, ALWAYS_TRUE]), range(0, 900, 10))
    ),
    "Nothing learnt yet": lambda: check_harness(
        EngineHarness(make_spec([ALWAYS_FALSE, POOL])).send(*make_payments(range(9), labelled=False))
    ),
}


def test_healthy_stream_passes_every_check():
    harness = run_healthy_stream()
    assert [check.severity for check in check_harness(harness)] == ["ok"] * 3
    assert not list_warnings(harness.metrics, load_spec(make_spec()))


@pytest.mark.parametrize("expected_title", UNHEALTHY_SCENARIOS)
def test_no_check_is_ok_when_stream_is_unhealthy(expected_title):
    checks = UNHEALTHY_SCENARIOS[expected_title]()
    assert checks.health.title == expected_title
    assert "ok" not in [check.severity for check in checks]


def test_gap_in_labels_is_reported():
    harness = run_healthy_stream().send(*make_payments(range(1000, 1100), labelled=False), after=3 * DAY_MS)
    assert check_harness(harness).health == ("warning", "Not learning", "No label was learnt for 3.0 days.")


def test_pending_events_without_watermark_are_not_a_gap():
    """A format 1 stream has a null `clock` until a worker migrates it."""
    harness = run_healthy_stream().send(*make_payments(range(1000, 1100), labelled=False))
    assert check_harness(harness, metrics=harness.metrics | {"clock": None}).health.title == "Working"


def test_backlog_detail_omits_age_before_first_processed_message():
    checks = check_harness(run_healthy_stream(), backlog=200_000, heard_at=None)
    assert checks.health == ("warning", "Backlogged", "Backlog: 200,000 messages.")


def test_archive_lag_and_error_are_reported():
    harness = run_healthy_stream()
    assert check_harness(harness, archive_lag=5.0).health.title == "Working"
    assert check_harness(harness, archive_lag=90.0).health[:2] == ("warning", "The archive is behind")
    check = check_harness(harness, archive_lag=2.0, archive_error="the disk is full").health
    assert check.detail == "Search and the review queue lack the last 2.0 s. Cause: the disk is full"
