"""Label corrections, settling and the watermark."""

import itertools

import pytest

from stream_learner.state.store import Table
from tests.pipeline.scenarios import NOW_MS, SMALL_POOLS
from tests.reference.learners import generate_examples
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, make_spec
from tests.support.traffic import generate_delayed_labels

DAY_SECONDS = 86_400


def make_harness(**settings):
    """Return a harness whose arrival time is long after the event times of these tests."""
    harness = EngineHarness(make_spec([ALWAYS_FALSE], label_window="30d", **settings))
    harness.arrival_time = NOW_MS
    return harness


def test_positive_after_settling_is_a_correction_and_can_be_reversed():
    harness = make_harness(unlabelled="negative", settle="14d")
    harness.send(
        {"id": 1, "x": {"a": 5}, "t": 0}, {"id": 2, "x": {}, "t": 0}, {"id": 2, "y": True, "t": DAY_SECONDS}
    )
    assert harness.metrics["reported"] == {"positives": 1, "caught": 0}
    harness.send({"id": 1, "y": True, "t": 20 * DAY_SECONDS})
    assert harness.get_nonzero_counts() == {"events": 2, "labelled": 2, "positives": 2, "corrected": 1}
    status = harness.get_event_status(1)
    assert (status["x"], status["label"]) == ({"a": 5}, True)
    harness.send({"id": 1, "y": False, "revision": 1, "t": "1970-01-26T00:00:00Z"})
    mistakes = [(line["id"], line["taken_back"]) for line in harness.mistakes]
    assert mistakes == [("2", False), ("1", False), ("1", True)]
    assert harness.metrics["served"]["mistakes"] == 1
    harness.send({"id": 1, "y": True, "revision": 2, "t": 30 * DAY_SECONDS})
    assert "window of 30d" in harness.rejected[0]["reason"]
    assert harness.metrics["too_late"] == 1


@pytest.mark.parametrize("settings", [{}, {"unlabelled": "negative", "settle": "1ms"}], ids=str)
def test_final_state_does_not_depend_on_delivery_order(settings):
    labels = [{"id": 1, "y": y, "revision": revision} for revision, y in enumerate([False, None, True])]
    document = make_spec([ALWAYS_FALSE | {"costs": {"false_negative": 3}}, ALWAYS_TRUE], **settings)
    for messages in itertools.permutations([{"id": 1, "x": {"a": 1}}, *labels, labels[0]]):
        harness = EngineHarness(document)
        for message in [*messages, labels[1]]:
            harness.send(message)
        counts = harness.fire_timers(after=1).get_nonzero_counts()
        for order_dependent_name in ("corrected", "duplicates"):
            counts.pop(order_dependent_name, None)
        assert counts == {"events": 1, "labelled": 1, "positives": 1}
        losses = [
            (learner["mistakes"], learner.get("cost")) for learner in harness.metrics["learners"].values()
        ]
        assert losses == [(1, 3), (0, None)]
        status = harness.get_event_status(1)
        assert (status["label"], status["revision"]) == (True, 2)


def test_settling_removes_the_bias_of_early_or_positive_only_labels():
    def get_votes(positive_delay, negative_delay, **settings):
        harness, labels_by_time = EngineHarness(make_spec(**{"label_window": "100ms"} | settings)), {}
        for time, (x, y) in enumerate(generate_examples(0, 600)):
            if (delay := positive_delay if y else negative_delay) is not None:
                labels_by_time.setdefault(time + delay, []).append({"id": time, "y": y})
            harness.send(*labels_by_time.pop(time, []), {"id": time, "x": x})
        return [line["learners"] for line in harness.predictions]

    unbiased_votes = get_votes(100, 100, label_window="1h")
    assert get_votes(20, None, unlabelled="negative") == unbiased_votes
    assert get_votes(20, 80, mature=True) == unbiased_votes
    assert get_votes(20, 80, mature=False) != unbiased_votes


def test_watermark_ignores_arrival_times_until_a_message_has_no_time():
    harness = make_harness().send(b"invalid").send({"id": 1, "x": {}, "t": 5}, {"id": 2, "x": {}, "t": 3})
    harness.send().send(b"invalid").change_spec(make_spec([ALWAYS_FALSE, ALWAYS_TRUE], label_window="30d"))
    assert (harness.metrics["clock"], harness.get_event_status(2)["predicted_at"]) == (5000, 3000)
    assert harness.metrics["pending"] == 2
    assert harness.send({"id": 3, "x": {}}).metrics["expired"] == 2
    assert harness.send(after=30 * DAY_SECONDS * 1000).metrics["expired"] == 3


@pytest.mark.parametrize(
    ("time", "expected_reason"),
    [
        ("soon", "`t` must be ISO"),
        (NOW_MS, "future"),
        (NOW_MS / 1000 + 310, "future"),
        (-1e15, "year 1"),
        ([], "$.t"),
    ],
)
def test_invalid_time_rejects_only_its_message(time, expected_reason):
    harness = make_harness()
    harness.send({"id": 1, "x": {}, "t": 5}, {"id": 2, "x": {}, "t": time}, {"id": 1, "y": 0, "t": 6})
    assert harness.get_nonzero_counts() == {"events": 1, "labelled": 1, "rejected": 1}
    assert expected_reason in harness.rejected[0]["reason"]
    assert harness.metrics["clock"] == 6000


def test_storage_is_bounded_under_corrections_and_spec_changes():
    document = make_spec(SMALL_POOLS, label_window="40ms", unlabelled="negative", settle="10ms")
    harness, table_sizes = EngineHarness(document), []
    tables = [harness.store.tables[table] for table in (Table.RECORDS, Table.TIMERS, Table.SPEC_VERSIONS)]
    for iteration in range(60):
        prefix, messages = f"{iteration:02}-", generate_delayed_labels(0, 20)
        harness.send(*(message | {"id": f"{prefix}{message['id']}"} for message in messages))
        harness.send(*({"id": f"{prefix}{index}", "y": True, "revision": 1} for index in range(9)), after=15)
        harness.change_spec(document | {"serve": SMALL_POOLS[iteration % 2]["name"]})
        table_sizes.append(list(map(len, tables)))
    assert table_sizes[-1] == table_sizes[19]
    assert harness.metrics["corrected"] > 200
