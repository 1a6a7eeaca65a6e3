"""The writer's input: what one commit adds to the archive. This module does not import SQLAlchemy."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_learner.features.rows import FeatureRows
from stream_learner.messages.decoder import NO_MESSAGE
from stream_learner.messages.message import NO_LABEL
from stream_learner.state.processed_batch import ProcessedBatch
from stream_learner.state.records import HEADER, DecisionDetails, RecordStatus
from stream_learner.state.spec_versions import SpecVersionState

MESSAGE = np.dtype(
    [
        ("sequence_number", "<i8"),  # of the message's event, or -1
        ("effects", "u1"),
        ("is_tick", "?"),
        ("outcome", "u1"),
        ("label", "u1"),
        ("flags", "u1"),
        ("revision", "<i4"),
        ("time", "<i8"),  # NO_TIME if the message had none
        ("arrival_time", "<i8"),
    ]
)


class Annotation(NamedTuple):
    """The optional texts of a label."""

    source: str | None = None
    reviewer: str | None = None
    note: str | None = None


class InputMessages(NamedTuple):
    """Every processed message in order, including ticks, duplicates and rejected messages."""

    ids: list[str]
    fields: np.ndarray  # of dtype MESSAGE
    annotations: dict[int, Annotation]  # by index in `ids`


class NewEvents(NamedTuple):
    ids: list[str]
    headers: np.ndarray  # with the fields of HEADER
    sent: FeatureRows
    derived: FeatureRows  # the numbers that the pipeline computed. NaN means that the sent value was served.
    details: dict[int, DecisionDetails]  # by index in `ids`


class SpecRecord(msgspec.Struct):
    """One version of a stream's spec. `spec` is None for a version whose document is no longer known."""

    version: int
    state: SpecVersionState
    spec: dict[str, Any] | None = None
    submitted_version: int | None = None  # its number in the spec's history, which `version` is not


class Command(NamedTuple):
    """A logged change of the spec or of a list."""

    document: Any
    arrival_time: int


@dataclasses.dataclass(slots=True)
class ArchiveEntry:
    """One commit. `events` without `messages` are a backfill of events that preceded the archive.

    `cursor` increases from entry to entry, and a backfill needs none. `command` precedes `messages`.
    """

    cursor: tuple[int, int] | None = None
    versions: Sequence[SpecRecord] = ()
    command: Command | None = None
    events: NewEvents | None = None
    updated_headers: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, HEADER))
    updated_ids: Sequence[str] = ()  # read only for the headers whose sequence number is -1
    messages: InputMessages | None = None


def build_entry(
    cursor: tuple[int, int], processed: ProcessedBatch, versions: Sequence[SpecRecord] = ()
) -> ArchiveEntry:
    """Return the entry of a batch that was processed in this process."""
    changed_indices = processed.changed_indices
    return ArchiveEntry(
        cursor,
        versions,
        events=_collect_events(processed) if len(processed.new_indices) else None,
        updated_headers=processed.headers[changed_indices],
        updated_ids=[processed.ids[index] for index in changed_indices.tolist()],
        messages=_collect_messages(processed),
    )


def _collect_events(processed: ProcessedBatch) -> NewEvents:
    indices = processed.new_indices
    row_indices = processed.row_indices[indices]
    sent, served = processed.batch.features.take_rows(row_indices), processed.rows.take_rows(row_indices)
    derived_values = np.where(served.numeric_values == sent.numeric_values, np.nan, served.numeric_values)
    record_indices = indices.tolist()
    return NewEvents(
        [processed.ids[index] for index in record_indices],
        processed.headers[indices],
        sent,
        FeatureRows(served.numeric_names, derived_values),
        {row: processed.details[key] for row, key in enumerate(record_indices) if key in processed.details},
    )


def _collect_messages(processed: ProcessedBatch) -> InputMessages:
    batch, count = processed.batch, len(processed.outcomes)
    fields, record_indices = np.zeros(count, MESSAGE), processed.message_records[:count]
    has_event = (record_indices >= 0) & (
        processed.headers["status"][record_indices] > RecordStatus.EARLY_LABEL
    )
    fields["sequence_number"] = np.where(has_event, processed.headers["sequence_number"][record_indices], -1)
    fields["effects"], fields["outcome"] = processed.effects[:count], processed.outcomes
    fields["label"], fields["flags"] = batch.labels[:count], batch.flags[:count]
    fields["revision"], fields["time"] = batch.revisions[:count], batch.times[:count]
    fields["arrival_time"] = batch.arrival_times[:count]
    for index, reason in batch.rejections.items():
        if index < count:
            fields["is_tick"][index] = reason == NO_MESSAGE
    annotations = {
        index: Annotation(message.source, message.reviewer, message.note)
        for index in np.flatnonzero(fields["label"] != NO_LABEL).tolist()
        if (message := batch.get_original(index)) and (message.source or message.reviewer or message.note)
    }
    return InputMessages(batch.ids[:count], fields, annotations)
