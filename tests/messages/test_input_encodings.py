"""JSON, the typed decoder and binary columns give the engine the same input."""

import json
import random

import msgspec
import pytest

from stream_learner.features.schema import Schema
from stream_learner.messages import typed_decoder
from stream_learner.messages.batch import serialize_batch
from stream_learner.messages.builder import build_batch
from stream_learner.messages.entry import InputEntry
from stream_learner.messages.parser import parse_messages
from stream_learner.messages.typed_decoder import TypedDecoder
from stream_learner.state.store import Table
from tests.support.engine import EngineHarness
from tests.support.specs import ALL_LEARNERS, make_spec
from tests.support.traffic import generate_irregular_messages, make_entry


def generate_varied_messages(event_count):
    """Return messages whose features are in reverse order, and sometimes include others."""
    rng = random.Random(0)
    messages = [
        message for message in generate_irregular_messages(0, event_count) if isinstance(message, dict)
    ]
    extra_features = [{}, {"card": 10**30}, {"card": "c1", "b": None}, {"n": 1.5}]
    for message in messages:
        if "x" in message:
            message["x"] = dict(reversed(message["x"].items())) | rng.choice(extra_features)
    return messages


def get_results(harness):
    statuses = {
        event_id: harness.get_event_status(event_id) for event_id in harness.store.tables[Table.RECORDS]
    }
    return harness.get_outputs(), statuses


def parse_batch(data, numeric_names):
    return build_batch(parse_messages(data), TypedDecoder(Schema(numeric_names, [], [])))


def test_typed_decoder_does_not_change_results(monkeypatch):
    messages, parse_texts, parse_results = generate_varied_messages(600), TypedDecoder.parse_texts, []
    entries = [make_entry(1 + start, *messages[start : start + 40]) for start in range(0, len(messages), 40)]

    def record_parse_result(decoder, texts):
        parse_results.append(parse_texts(decoder, texts))
        return parse_results[-1]

    monkeypatch.setattr(TypedDecoder, "parse_texts", record_parse_result)
    results = []
    for min_bytes in (10**9, 0):
        monkeypatch.setattr(typed_decoder, "MIN_TYPED_BYTES", min_bytes)
        harness = EngineHarness(make_spec())
        for entry in entries:
            harness.process_entries([entry])
        results.append(get_results(harness))
    assert results[0] == results[1]
    assert sum(map(bool, parse_results)) > len(entries) / 2


@pytest.mark.parametrize("numeric_names", [["a", "b"], ["n", "b"], []], ids=str)
def test_binary_entries_give_the_same_results_as_json(numeric_names):
    json_entry = make_entry(1, *generate_varied_messages(600))
    batch = parse_batch(json_entry.data, numeric_names)
    binary_entries = [
        InputEntry(b"1-0", 1, columns=serialize_batch(batch.slice_rows(start, start + 100)))
        for start in range(0, len(batch), 100)
    ]
    json_harness = EngineHarness(make_spec(ALL_LEARNERS)).process_entries([json_entry])
    binary_harness = EngineHarness(make_spec(ALL_LEARNERS)).process_entries(binary_entries)
    for rejection in [*json_harness.rejected, *binary_harness.rejected]:
        rejection["text"] = json.loads(rejection["text"]).keys()
    assert get_results(binary_harness) == get_results(json_harness)


def test_corrupt_binary_entries_are_rejected_and_other_entries_are_processed():
    valid = serialize_batch(parse_batch(b'{"id": 1, "x": {"a": 1}}', ["a"]))
    fields = msgspec.msgpack.decode(valid)
    corrupt_fields = [[*fields[:index], b"\7", *fields[index + 1 :]] for index in (0, 2, 3, 4, 5)]
    corrupt = [b"", valid[:-3], *map(msgspec.msgpack.encode, corrupt_fields)]
    entries = [InputEntry(b"1-0", 1, columns=data) for data in [*corrupt, valid]]
    harness = EngineHarness(make_spec()).process_entries(entries)
    assert harness.get_nonzero_counts() == {"events": 1, "pending": 1, "rejected": len(corrupt)}
