"""Merges consecutive outbox entries. Live traffic has one for each event, and converting each is slow."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from stream_learner.redis_store.outbox_reader import Cursor
from stream_learner.state.outbox_entry import INDEX, OutboxBatch, OutboxEntry

_CONCATENATED_FIELDS = (
    *("is_event", "labels", "times", "revisions", "flags", "arrival_times", "outcomes", "effects"),
    *("headers", "numeric_values", "derived_bits"),
)
_RECORD_INDEX_FIELDS = ("message_records", "changed_indices", "new_indices")


def merge_entries(entries: Iterable[tuple[Cursor, OutboxEntry]]) -> Iterator[tuple[Cursor, OutboxEntry]]:
    """Yield each run of entries that hold only a batch as one entry, with the cursor of the last."""
    runs: list[list[tuple[Cursor, OutboxEntry]]] = []
    for cursor, entry in entries:
        if not (runs and _is_continuation(runs[-1][-1][1], entry)):
            runs.append([])
        runs[-1].append((cursor, entry))
    for run in runs:
        batches = [entry.batch for _, entry in run if entry.batch]
        batch = _concat_batches(batches) if len(batches) > 1 else run[0][1].batch
        yield run[-1][0], msgspec.structs.replace(run[0][1], batch=batch)


def _is_continuation(previous: OutboxEntry, entry: OutboxEntry) -> bool:
    if not (previous.batch and entry.batch) or previous.spec or entry.spec:
        return False
    has_same_columns = previous.batch.numeric_count == entry.batch.numeric_count
    return has_same_columns and entry.earlier_events == previous.earlier_events + _count_events(
        previous.batch
    )


def _count_events(batch: OutboxBatch) -> int:
    return len(batch.new_indices) // INDEX.itemsize


def _concat_batches(batches: list[OutboxBatch]) -> OutboxBatch:
    """A record that is in several batches stays several records, so each keeps its header of that time."""
    fields = {name: b"".join([getattr(batch, name) for batch in batches]) for name in _CONCATENATED_FIELDS}
    merged = msgspec.structs.replace(
        batches[0], **fields, tick_indices=[], annotations={}, ids=[], details={}
    )
    message_count, record_offsets, non_numeric = 0, [], []
    for batch in batches:
        record_offsets.append(record_count := len(merged.ids))
        merged.tick_indices += [message_count + index for index in batch.tick_indices]
        merged.annotations |= {message_count + index: texts for index, texts in batch.annotations.items()}
        merged.details |= {record_count + index: details for index, details in batch.details.items()}
        merged.ids += batch.ids
        non_numeric += batch.non_numeric or [{}] * _count_events(batch)
        message_count += len(batch.outcomes)
    merged.non_numeric = non_numeric if any(non_numeric) else None
    for name in _RECORD_INDEX_FIELDS:
        parts = [getattr(batch, name) for batch in batches]
        indices = np.frombuffer(b"".join(parts), INDEX)
        offsets = np.repeat(record_offsets, [len(part) // INDEX.itemsize for part in parts])
        setattr(merged, name, np.where(indices < 0, indices, indices + offsets).astype(INDEX).tobytes())
    return merged
