"""How the engine handles each kind of valid and invalid message."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_learner.state.store import Table
from tests.support.engine import EngineHarness
from tests.support.specs import ALL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels

EVENT, LABEL = {"id": 7, "x": {"a": 1, "c": "x"}}, {"id": "7", "y": True}


@pytest.fixture
def harness():
    return EngineHarness(make_spec(label_window="1s"))


def test_duplicates_are_counted_and_not_learnt(harness):
    harness.send(EVENT, LABEL).send({"id": "7", "x": {"c": "x", "a": 1}}, LABEL)
    assert harness.get_nonzero_counts() == {"events": 1, "labelled": 1, "positives": 1, "duplicates": 2}
    assert len(harness.predictions) == 1


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"id": 7, "x": {"a": 2}}, "other features"),
        ({"id": 7, "y": False}, "contradicts"),
        ({"id": 8, "x": {"a": "abc"}}, "'a'"),
        ({"id": 8, "y": 2}, "`y` must be"),
        ({"id": 8, "x": {"a": [1]}}, "'a'"),
        ({"id": 8, "z": 1}, "`z`"),
        ({"x": {}}, "`id` is required"),
        ({"id": "i" * 300, "x": {}}, "256"),
        ({"id": 8, "x": dict.fromkeys(map(str, range(10_001)))}, "10000"),
        ({"id": 8, "x": {"c": "v" * 1_000_000}}, "1,000,000 bytes"),
        (b"{oops", "not JSON"),
        (b"\xff\xfe{", ""),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rejected_message_is_logged_and_other_messages_are_processed(harness, message, reason):
    harness.send(EVENT, LABEL, message, {"id": 9, "x": {}})
    assert harness.get_nonzero_counts() == {
        "events": 2,
        "labelled": 1,
        "positives": 1,
        "pending": 1,
        "rejected": 1,
    }
    assert reason in harness.rejected[0]["reason"]
    assert harness.rejected[0]["text"]


@pytest.mark.parametrize("label", [False, 0, "0", "false"])
def test_negative_label_representations(harness, label):
    assert harness.send(EVENT | {"y": label}).get_nonzero_counts() == {"events": 1, "labelled": 1}


def test_early_label_is_joined_to_its_event(harness):
    harness.send(LABEL, {"id": 1, "x": {}})
    assert harness.get_nonzero_counts() == {"events": 1, "pending": 1, "early_labels": 1}
    harness.send(EVENT)
    assert harness.get_nonzero_counts() == {"events": 2, "pending": 1, "labelled": 1, "positives": 1}
    assert harness.predictions[1]["prediction"] is False


def test_early_label_is_rejected_when_its_window_expires(harness):
    assert harness.send(LABEL).send(after=1000).get_nonzero_counts() == {"rejected": 1}


def test_label_of_an_expired_event_is_rejected(harness):
    assert harness.send(EVENT).send(after=999).get_nonzero_counts() == {"events": 1, "pending": 1}
    assert harness.send(LABEL).fire_timers().get_nonzero_counts() == {
        "events": 1,
        "expired": 1,
        "dropped": 1,
        "rejected": 1,
    }


def test_null_label_is_never_assumed_negative():
    harness = EngineHarness(make_spec(label_window="1s", unlabelled="negative"))
    harness.send(EVENT, {"id": 7, "y": None}, {"id": 8, "x": {}}).send(after=1000)
    assert harness.get_nonzero_counts() == {"events": 2, "dropped": 1, "expired": 1, "labelled": 1}


def test_labelled_event_without_id_gets_one_from_its_entry(harness):
    harness.send({"x": {}, "y": 0}, {"x": {}, "y": 0})
    assert [prediction["id"] for prediction in harness.predictions] == ["1-0:1", "1-0:2"]


def test_records_and_timers_are_deleted_after_two_windows(harness):
    harness.send(*generate_delayed_labels(0, 200)[:300]).send(after=2000)
    assert harness.store.tables[Table.RECORDS] == harness.store.tables[Table.TIMERS] == {}


def test_all_representations_of_a_missing_value_are_equivalent():
    def get_predictions(x):
        harness = EngineHarness(make_spec(ALL_LEARNERS))
        return harness.send({"id": "m", "x": x, "y": True}, *generate_delayed_labels(0, 60)).predictions

    expected = get_predictions({})
    for value in (None, "", float("nan")):
        assert get_predictions({"a": value}) == expected


@pytest.mark.parametrize("retry", [{"a": 1}, {"b": None, "a": 1.0, "c": ""}, {"a": "1", "n": {}}], ids=str)
@pytest.mark.parametrize("original", [{"a": 1, "b": None}, {"a": True}], ids=str)
def test_retry_with_equivalent_features_is_a_duplicate(original, retry):
    harness = EngineHarness(make_spec()).send({"id": 1, "x": original, "y": False}, {"id": 1, "x": retry})
    assert harness.get_nonzero_counts() == {"events": 1, "labelled": 1, "duplicates": 1}


def test_retry_is_a_duplicate_after_its_feature_becomes_numeric():
    event = {"id": 1, "x": {"n": 7, "zip": "02134"}}
    learner = {"name": "n", "kind": "halving", "rules": ["n > 1"]}
    harness = EngineHarness(make_spec()).send(event).change_spec(make_spec([learner]))
    harness.send(event, {"id": 1, "x": {"n": 7, "zip": "2134"}})
    assert harness.get_nonzero_counts() == {"events": 1, "pending": 1, "duplicates": 1, "rejected": 1}


def test_nested_objects_are_flattened_and_unused_lists_become_text():
    learner = {"name": "rule", "kind": "halving", "rules": ["card.age < 2 and card.issuer.country == 'FR'"]}
    x = {"card": {"age": 1, "issuer": {"country": "FR"}}, "items": [1, 2]}
    harness = EngineHarness({"unlabelled": "drop", "learners": [learner]}).send({"id": 1, "x": x})
    assert harness.predictions[0]["prediction"] is True
    assert harness.get_event_status(1)["x"] == {"card.age": 1, "card.issuer.country": "FR", "items": "[1,2]"}


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
FEATURES = st.dictionaries(st.sampled_from("abcd"), VALUES | st.lists(VALUES, max_size=1))
MESSAGES = st.fixed_dictionaries({}, optional={"id": st.integers(0, 3) | VALUES, "x": FEATURES, "y": VALUES})


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(MESSAGES | st.binary(max_size=12), max_size=8))
def test_stream_continues_after_arbitrary_messages(messages):
    harness = EngineHarness(make_spec(ALL_LEARNERS))
    for message in [*messages, {"id": "last", "x": {"a": 1e200, "c": "unseen"}, "y": True}]:
        harness.send(message)
    harness.reload()
    assert harness.predictions[-1]["id"] == "last"
    assert harness.metrics["events"] == len(harness.predictions)
    assert harness.metrics["learners"]["logistic"]["errors"] == 0
