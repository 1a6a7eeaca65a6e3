"""Format 2 dropped a frame's lists. Only a record stored in that format matches a retry that adds one."""

import pytest

from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec

WITHOUT_LIST, WITH_LIST = {"a": 1}, {"a": 1, "items": [1, 2]}


def make_migrated_harness():
    """Return a stream whose only event, "old", counts as stored in format 2."""
    harness = EngineHarness(make_spec([ALWAYS_FALSE], label_window="1s"))
    harness.send({"id": "old", "x": WITHOUT_LIST, "y": False})
    harness.engine.state.join.migrated_events = 1
    return harness


@pytest.mark.parametrize(
    ("x", "retry_x"),
    [(WITHOUT_LIST, WITH_LIST), (WITH_LIST, WITHOUT_LIST), (WITH_LIST, WITH_LIST | {"items": [1, 3]})],
    ids=["added", "removed", "changed"],
)
@pytest.mark.parametrize("is_migrated", [False, True], ids=["new_stream", "migrated_stream"])
def test_retry_that_differs_by_a_list_conflicts_with_a_format_3_record(is_migrated, x, retry_x):
    harness = make_migrated_harness() if is_migrated else EngineHarness(make_spec([ALWAYS_FALSE]))
    harness.send({"id": "new", "x": x}).send({"id": "new", "x": retry_x})
    assert (harness.metrics["duplicates"], harness.metrics["rejected"]) == (0, 1)
    assert "other features" in harness.rejected[0]["reason"]
    assert harness.send({"id": "new", "x": x}).metrics["duplicates"] == 1


def test_retry_that_adds_a_list_is_a_duplicate_of_a_format_2_record():
    metrics = make_migrated_harness().send({"id": "old", "x": WITH_LIST}).metrics
    assert (metrics["duplicates"], metrics["rejected"]) == (1, 0)


def test_event_that_reuses_the_id_of_a_deleted_format_2_record_has_its_own_fingerprint():
    harness, event = make_migrated_harness(), {"id": "old", "x": WITH_LIST}
    # One batch deletes the old record and stores the new event.
    harness.send({"id": "other", "x": {}}, event, after=5000)
    metrics = harness.send(event).metrics
    assert (metrics["events"], metrics["duplicates"], metrics["rejected"]) == (3, 1, 0)
