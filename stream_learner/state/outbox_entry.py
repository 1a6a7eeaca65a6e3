"""What one commit adds to the outbox, from which an archiver copies it to the SQL archive.

The worker only copies arrays here. Selecting and converting values is left to the archiver's process.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from stream_learner.features.rows import FeatureRows
from stream_learner.features.values import FeatureName
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.decoder import NO_MESSAGE
from stream_learner.messages.message import ANNOTATED
from stream_learner.state.processed_batch import ProcessedBatch
from stream_learner.state.records import HEADER, RAW_HEADER, DecisionDetails
from stream_learner.state.spec_versions import SpecVersionState

INDEX = np.dtype("<i4")


class OutboxBatch(msgspec.Struct, array_like=True):
    """The processed part of a ProcessedBatch. Each `bytes` field is the array of that name."""

    is_event: bytes
    labels: bytes
    times: bytes
    revisions: bytes
    flags: bytes
    arrival_times: bytes
    tick_indices: list[int]
    annotations: dict[int, tuple[str | None, str | None, str | None]]  # source, reviewer and note
    outcomes: bytes
    effects: bytes
    message_records: bytes
    ids: list[str]
    headers: bytes
    changed_indices: bytes
    new_indices: bytes
    # The new events' features as served. As in a record, the numeric names are a prefix of the stream's.
    numeric_count: int
    numeric_values: bytes
    derived_bits: bytes  # a bit for each of `numeric_values`, set if derived. Each row has whole bytes.
    non_numeric: list[dict[Any, Any]] | None
    details: dict[int, DecisionDetails]
    version: SpecVersionState


class OutboxSpec(msgspec.Struct, array_like=True):
    version: int
    state: SpecVersionState
    document: bytes  # JSON
    submitted_version: int | None


class OutboxEntry(msgspec.Struct, omit_defaults=True):
    earlier_events: int  # the stream's event count before this commit
    is_start: bool = False  # the preceding commit is not in the outbox
    batch: OutboxBatch | None = None
    spec: OutboxSpec | None = None  # in force after this commit
    command: tuple[bytes, int] | None = None  # the encoded command, and its arrival time


encode_outbox_entry = msgspec.msgpack.Encoder().encode
decode_outbox_entry = msgspec.msgpack.Decoder(OutboxEntry).decode


def pack_batch(processed: ProcessedBatch) -> OutboxBatch:
    batch, count = processed.batch, len(processed.outcomes)
    flags, annotations = batch.flags[:count], {}
    for index in (flags & ANNOTATED).nonzero()[0].tolist():
        message = batch.get_message(index)
        annotations[index] = message.source, message.reviewer, message.note
    row_indices = processed.row_indices[processed.new_indices]
    rows = processed.rows.take_rows(row_indices)
    sent_values = batch.features.numeric_values.take(row_indices, axis=0)
    return OutboxBatch(
        batch.is_event[:count].tobytes(),
        batch.labels[:count].tobytes(),
        batch.times[:count].tobytes(),
        batch.revisions[:count].tobytes(),
        flags.tobytes(),
        batch.arrival_times[:count].tobytes(),
        [index for index, reason in batch.rejections.items() if reason == NO_MESSAGE and index < count],
        annotations,
        processed.outcomes.tobytes(),
        processed.effects.tobytes(),
        processed.message_records[:count].astype(INDEX).tobytes(),
        processed.ids,
        processed.headers.view(RAW_HEADER).tobytes(),
        processed.changed_indices.astype(INDEX).tobytes(),
        processed.new_indices.astype(INDEX).tobytes(),
        len(rows.numeric_names),
        rows.numeric_values.tobytes(),
        np.packbits(rows.numeric_values != sent_values, axis=1).tobytes(),
        rows.non_numeric,
        processed.details,
        processed.version,
    )


def unpack_batch(packed: OutboxBatch, numeric_names: Sequence[FeatureName]) -> ProcessedBatch:
    """The result has the features of the new events only, and an empty id for each invalid message."""
    message_records, changed_indices, new_indices = (
        np.frombuffer(data, INDEX)
        for data in (packed.message_records, packed.changed_indices, packed.new_indices)
    )
    values = np.frombuffer(packed.numeric_values, "<f8").reshape(len(new_indices), packed.numeric_count)
    rows = FeatureRows(numeric_names[: packed.numeric_count], values, packed.non_numeric)
    row_indices = np.full(len(packed.ids), -1)
    row_indices[new_indices] = np.arange(len(rows))
    bits = np.frombuffer(packed.derived_bits, "u1").reshape(len(rows), (packed.numeric_count + 7) // 8)
    sent_values = np.where(np.unpackbits(bits, axis=1, count=packed.numeric_count), np.nan, values)
    batch = MessageBatch(
        list(map([*packed.ids, ""].__getitem__, message_records.tolist())),
        np.frombuffer(packed.is_event, bool),
        FeatureRows(rows.numeric_names, sent_values, rows.non_numeric),
        np.frombuffer(packed.labels, "u1"),
        np.frombuffer(packed.times, "<i8"),
        np.frombuffer(packed.revisions, "<i4"),
        np.frombuffer(packed.flags, "u1"),
        np.frombuffer(packed.arrival_times, "<i8"),
        dict.fromkeys(packed.tick_indices, NO_MESSAGE),
    )
    return ProcessedBatch(
        batch=batch,
        outcomes=np.frombuffer(packed.outcomes, "u1"),
        effects=np.frombuffer(packed.effects, "u1"),
        message_records=message_records,
        ids=packed.ids,
        headers=np.frombuffer(packed.headers, HEADER),
        changed_indices=changed_indices,
        new_indices=new_indices,
        rows=rows,
        row_indices=row_indices,
        details=packed.details,
        version=packed.version,
    )
