import itertools

import msgspec
import numpy as np
import pytest

from stream_learner.archive.entries import build_entry
from stream_learner.state.outbox_entry import (
    OutboxEntry,
    decode_outbox_entry,
    encode_outbox_entry,
    pack_batch,
    unpack_batch,
)
from stream_learner_workers.outbox_merging import merge_entries
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_TRUE, make_profiled_spec, make_spec
from tests.support.traffic import generate_irregular_entries, make_entry


def describe_batches(batches):
    """Return what the archive receives from `batches`, in a form that does not depend on the batching."""
    events, updates, messages = [], [], []
    for processed in batches:
        entry = build_entry((1, 0), processed)
        if new := entry.events:
            details = [msgspec.to_builtins(new.details.get(index)) for index in range(len(new.ids))]
            events += zip(
                new.ids, map(repr, new.headers.tolist()), new.sent, new.derived, details, strict=True
            )
        updates += zip(entry.updated_ids, map(repr, entry.updated_headers.tolist()), strict=True)
        ids = np.where(processed.message_records[: len(entry.messages.ids)] >= 0, entry.messages.ids, "")
        messages += zip(ids.tolist(), entry.messages.fields.tolist(), strict=True)
    return events, updates, messages


@pytest.mark.parametrize("has_numbers", [True, False])
def test_decoded_and_merged_entries_give_archive_same_input_as_processed_batches(has_numbers):
    rules = [{"name": "large", "when": "a > 5", "then": "review"}]
    spec = make_profiled_spec(label_window="200ms", settle="50ms", unlabelled="negative", rules=rules)
    harness = EngineHarness(spec if has_numbers else make_spec([ALWAYS_TRUE], features={}))
    inputs = generate_irregular_entries(0, 300, with_cards=True)
    inputs.append(make_entry(inputs[-1].arrival_time + 1000))
    batches, entries, event_count = [], [], 0
    for group in itertools.batched(inputs, 3, strict=False):
        for change_set in harness.engine.process_entries(group):
            harness.store.commit(change_set)
            batches.append(change_set.processed)
            data = encode_outbox_entry(OutboxEntry(event_count, batch=pack_batch(change_set.processed)))
            entries.append(((len(entries), 0), decode_outbox_entry(data)))
            event_count = harness.engine.state.join.counters.events
    names, expected = harness.engine.state.spec.numeric_features, describe_batches(batches)
    assert len(expected[0]) == event_count > 250
    assert describe_batches(unpack_batch(entry.batch, names) for _, entry in entries) == expected
    ((cursor, merged),) = merge_entries(entries)
    assert cursor == entries[-1][0]
    assert describe_batches([unpack_batch(merged.batch, names)]) == expected
