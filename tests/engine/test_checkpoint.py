import pickle

import msgspec
import pytest

from stream_learner.engine import snapshots
from stream_learner.errors import StateError
from stream_learner.state.store import Table
from tests.support.engine import EngineHarness
from tests.support.specs import ALL_LEARNERS, ALWAYS_TRUE, LOGISTIC, POOL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels, make_spec_entry

FIND_S, _, _, WINNOW, WEIGHTED_MAJORITY = POOL_LEARNERS
MESSAGES = generate_delayed_labels(0, 200)


def test_snapshot_does_not_grow_with_distinct_values():
    def get_snapshot_bytes(event_count):
        learners = [FIND_S, ALWAYS_TRUE | {"rules": ["shop == 'a'"]}]
        harness = EngineHarness({"unlabelled": "drop", "learners": learners})
        harness.send(
            *({"id": index, "x": {"shop": f"s{index:05}"}, "y": index % 2} for index in range(event_count))
        )
        return len(harness.store.tables[Table.STATE]["snapshot"])

    assert get_snapshot_bytes(20_000) <= get_snapshot_bytes(200) + 50


@pytest.mark.parametrize(("signing_key", "message"), [(b"other", "not signed"), (None, "SIGNING_KEY")])
def test_river_model_loads_only_with_its_signing_key(signing_key, message):
    harness = EngineHarness(make_spec(ALL_LEARNERS)).send(*generate_delayed_labels(0, 20))
    harness.signing_key = signing_key
    with pytest.raises(StateError, match=message):
        harness.reload()


def test_replaced_pickle_is_never_loaded(monkeypatch):
    harness = EngineHarness(make_spec([LOGISTIC])).send(*generate_delayed_labels(0, 20))
    fields, loaded_pickles = harness.store.tables[Table.STATE], []
    snapshot = msgspec.msgpack.decode(fields["snapshot"])
    learner_state = msgspec.msgpack.decode(snapshot["logistic"][0]) | {"model": pickle.dumps("replaced")}
    snapshot["logistic"][0] = msgspec.msgpack.encode(learner_state)
    fields["snapshot"] = msgspec.msgpack.encode(snapshot)
    monkeypatch.setattr(pickle, "loads", loaded_pickles.append)
    with pytest.raises(StateError, match="not signed"):
        harness.reload()
    assert not loaded_pickles


@pytest.mark.parametrize(
    ("field", "value", "message"), [("format", b"99", "upgrade"), ("join_state", b"?", "corrupt")]
)
def test_unreadable_state_raises_state_error(field, value, message):
    harness = EngineHarness(make_spec()).send(*generate_delayed_labels(0, 20))
    harness.store.tables[Table.STATE][field] = value
    with pytest.raises(StateError, match=message):
        harness.reload()


def test_crash_after_staged_writes_leaves_the_previous_snapshot_intact(monkeypatch):
    monkeypatch.setattr(snapshots, "PART_BYTES", 500)
    baseline, crashed = (EngineHarness(make_spec()).send(*MESSAGES[:200]) for _ in range(2))
    spec_entry = make_spec_entry(2, make_spec([WINNOW, WEIGHTED_MAJORITY]))
    uncommitted = next(crashed.engine.process_entries([spec_entry]))
    assert uncommitted.staged_writes
    crashed.store.tables[Table.STATE].update(uncommitted.staged_writes)
    crashed.reload()
    assert crashed.send(*MESSAGES[200:]).get_outputs() == baseline.send(*MESSAGES[200:]).get_outputs()


def test_multipart_snapshot_loads_and_its_obsolete_parts_are_deleted(monkeypatch):
    def count_parts():
        return sum(field.startswith("snapshot:") for field in harness.store.tables[Table.STATE])

    baseline = EngineHarness(make_spec()).send(*MESSAGES[:200]).send(*MESSAGES[200:])
    monkeypatch.setattr(snapshots, "PART_BYTES", 500)
    harness = EngineHarness(make_spec()).send(*MESSAGES[:200])
    harness.reload()
    assert harness.send(*MESSAGES[200:]).get_outputs() == baseline.get_outputs()
    assert count_parts() > 3
    harness.change_spec(make_spec([FIND_S]))
    assert count_parts() == 0
