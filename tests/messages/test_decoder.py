"""The engine processes any entry in batches of a bounded size, with the same results."""

import pytest

from stream_learner.engine import batch_sizing
from stream_learner.messages import chunking, decoder
from stream_learner.messages.entry import MAX_COLUMNS_BYTES, InputEntry
from stream_learner.pipeline import join
from stream_learner.state import local_store
from stream_learner.state.store import Table
from tests.support.engine import EngineHarness
from tests.support.specs import ALL_LEARNERS, ALWAYS_TRUE, make_spec
from tests.support.traffic import generate_delayed_labels, generate_irregular_entries, make_entry


def test_large_entry_gives_the_same_results_in_chunks(monkeypatch):
    messages = [*generate_delayed_labels(0, 1500), b"", b"{oops", *[{"x": {"a": 1}, "y": True}] * 300]
    expected = EngineHarness(make_spec()).send(*messages).get_outputs()
    monkeypatch.setattr(chunking, "MAX_CHUNK_MESSAGES", 200)
    monkeypatch.setattr(decoder, "MAX_BATCH_VALUES", 30 * 70)
    harness = EngineHarness(make_spec()).process_entries([make_entry(1, *messages)], crash=lambda: True)
    assert harness.get_outputs() == expected


def test_invalid_entries_respect_the_batch_size_limit(monkeypatch):
    monkeypatch.setattr(decoder, "MAX_BATCH_VALUES", 30 * 100)
    texts = [b"1\n" * 90, b"[" + b"1," * 90 + b"1]"] * 10
    entries = [InputEntry(b"%d-0" % time, time, text) for time, text in enumerate(texts, 1)]
    change_sets = EngineHarness(make_spec([ALWAYS_TRUE])).engine.process_entries(entries)
    rejection_counts = [len(change_set.rejections) for change_set in change_sets]
    assert (max(rejection_counts), sum(rejection_counts)) == (100, 1810)


def test_oversized_binary_entry_is_rejected():
    entry = InputEntry(b"1-0", 1, columns=b"?" * (MAX_COLUMNS_BYTES + 1))
    assert "at most" in EngineHarness(make_spec([ALWAYS_TRUE])).process_entries([entry]).rejected[0]["reason"]


@pytest.mark.parametrize("settings", [{}, {"unlabelled": "negative", "settle": "20ms"}])
def test_minimum_batch_size_gives_the_same_results(settings, monkeypatch):
    spec, entries = (
        make_spec(ALL_LEARNERS, label_window="60ms", **settings),
        generate_irregular_entries(0, 120),
    )
    entries.append(make_entry(entries[-1].arrival_time + 1000))
    expected = EngineHarness(spec).process_entries(entries).get_outputs()
    monkeypatch.setattr(batch_sizing, "MAX_BATCH_CPU_SECONDS", 0)
    harness = EngineHarness(spec)
    assert harness.process_entries(entries).get_outputs() == expected
    assert harness.engine._sizer.max_steps == 1


@pytest.mark.parametrize("labels_arrive", [True, False])
def test_batch_limits_the_record_bytes_that_it_loads(labels_arrive, monkeypatch):
    messages = generate_delayed_labels(0, 100)
    events = [message | {"x": message["x"] | {"note": "n" * 1000}} for message in messages if "x" in message]
    labels = [message for message in messages if "y" in message and labels_arrive]

    def process_messages():
        harness = EngineHarness(make_spec([ALWAYS_TRUE], label_window="1s", mature=False)).send(*events)
        get_values, byte_counts = harness.store.get_values, []

        def get_and_measure_values(table, keys):
            byte_counts.append(harness.store.get_total_bytes(table, keys) if table == Table.RECORDS else 0)
            return get_values(table, keys)

        harness.store.get_values = get_and_measure_values
        harness.send(*labels).send(after=5000)
        return harness.get_outputs(), max(byte_counts)

    expected, unlimited_bytes = process_messages()
    monkeypatch.setattr(join, "MAX_RECORD_BYTES", 10_000)
    actual, limited_bytes = process_messages()
    assert actual == expected
    assert limited_bytes <= 10_000 < 100_000 < unlimited_bytes


def test_commit_of_one_event_writes_few_bytes():
    harness = EngineHarness(make_spec(ALL_LEARNERS)).send(*generate_delayed_labels(0, 300))
    harness.store.commit(harness.engine.publish())
    [change_set] = harness.engine.process_entries([make_entry(5, {"id": "one", "x": {"a": -5}})])
    assert sum(len(value) for table in change_set.writes.values() for value in table.values()) < 1000


def test_store_that_spills_to_disk_gives_the_same_results(monkeypatch):
    spec, entries = make_spec(label_window="300ms"), generate_irregular_entries(0, 500)
    in_memory = EngineHarness(spec).process_entries(entries)
    monkeypatch.setattr(local_store, "MAX_TABLE_BYTES", 8000)
    spilled = EngineHarness(spec).process_entries(entries)
    assert spilled.get_outputs() == in_memory.get_outputs()
    assert len(spilled.store.tables[Table.RECORDS]) < len(in_memory.store.tables[Table.RECORDS]) / 2
