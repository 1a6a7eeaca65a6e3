import pytest

from stream_learner.reports.bound_descriptions import has_unbiased_labels
from stream_learner.reports.recommendations import list_label_notes, list_warnings
from stream_learner.spec.model import load_spec
from tests.reports.scenarios import (
    DAY_MS,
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


def test_discarded_label_warning_becomes_note_after_one_day():
    harness, spec = run_late_chargebacks(), load_spec(make_spec(unlabelled="negative", label_window="1h"))
    assert check_harness(harness).health.detail == "Of 170 labels, 140 arrived after label_window."
    assert "label_window (1h)" in list_warnings(harness.metrics, spec)[0]
    harness.send(*make_payments(range(2000, 3000)), after=2 * DAY_MS)
    harness.send(*make_payments([3000]), after=3_600_000)
    assert check_harness(harness).health.severity == "ok"
    assert "140 labels arrived after label_window" in " ".join(list_label_notes(harness.metrics, spec))


def test_delayed_label_warning_names_both_remedies():
    (warning,) = list_warnings(run_delayed_positives().metrics, load_spec(make_spec()))
    assert 'unlabelled = "negative"' in warning and "mature = false" in warning


@pytest.mark.parametrize(
    ("negative_delay_ms", "mature", "expects_warning"),
    [(60_000, False, True), (0, False, False), (60_000, True, False)],
)
def test_class_dependent_label_delay_is_reported(negative_delay_ms, mature, expects_warning):
    spec = make_spec(mature=mature)
    harness = EngineHarness(spec).send(*({"id": id, "x": {}} for id in range(60)))
    harness.send(*make_labels(range(30), True), after=5000)
    harness.send(*make_labels(range(30, 60), False), after=negative_delay_ms)
    warnings = list_warnings(harness.metrics, load_spec(spec))
    assert any('mature = "auto"' in warning for warning in warnings) == expects_warning


def test_single_class_labels_get_no_pac_bound_and_no_redundant_recommendation():
    metrics = run_payments(make_spec(features={"a": {"cuts": [5]}}), range(0, 900, 10)).metrics
    spec = load_spec(make_spec())
    assert not has_unbiased_labels(metrics, spec, "halving")
    assert has_unbiased_labels(run_healthy_stream().metrics, spec, "pool")
    (warning,) = list_warnings(metrics, spec)
    assert "unlabelled" in warning and "mature" not in warning


def test_notes_describe_late_events_and_verdicts():
    spec = make_spec([ALWAYS_FALSE])
    harness = EngineHarness(spec).send({"id": "newest", "x": {}, "t": 10_000}, after=DAY_MS)
    harness.send(*({"id": delay, "x": {}, "t": 10_000 - delay} for delay in (50, 60, 3600)))
    harness.send(*({"id": id, "y": False, "source": "review"} for id in (50, 60)), {"id": 50, "y": True})
    assert list_label_notes(harness.metrics, load_spec(spec))[:2] == [
        "3 events (75.0%) arrived late, by at most 70m, and half of them by at most 66s.",
        "2 verdicts, 1 overturned by a later label.",
    ]


@pytest.mark.parametrize(
    ("enforced", "holdout", "expects_warning"), [(True, 0, True), (True, 0.05, False), (False, 0, False)]
)
def test_holdout_is_recommended_only_for_enforced_blocks_without_one(enforced, holdout, expects_warning):
    spec = make_spec([ALWAYS_TRUE], unlabelled="negative", settle="1h", enforced=enforced, holdout=holdout)
    metrics = EngineHarness(spec).send(*make_payments(range(100), labelled=False)).metrics
    warnings = " ".join(list_warnings(metrics, load_spec(spec)))
    assert ("precision of blocks is unknown. To measure it, set holdout" in warnings) == expects_warning


@pytest.mark.parametrize(
    ("settle", "expected_warning"),
    [
        ("7d", "75.0% of positive labels (30 of 40) arrived after their events had settled"),
        ("11d", None),
        (None, "settle is not set, so nothing is learnt from an event for 120d"),
    ],
)
def test_settle_is_compared_with_chargeback_delays(settle, expected_warning):
    spec = make_spec([ALWAYS_FALSE], features={}, unlabelled="negative", settle=settle)
    harness = EngineHarness(spec).send(*make_payments(range(40), labelled=False))
    harness.send(*make_labels(range(10), True), after=DAY_MS)
    harness.send(*make_labels(range(10, 40), True), after=9 * DAY_MS)
    warnings = list_warnings(harness.metrics, load_spec(spec))
    assert len(warnings) == bool(expected_warning)
    assert all(
        text.startswith(expected_warning) and text.endswith('Set settle = "13d".') for text in warnings
    )
    assert not list_warnings(harness.metrics, load_spec(spec | {"settle": "13d"}))
