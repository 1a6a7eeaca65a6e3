"""Converts consecutive entries to the rows that the archive stores."""

import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_learner.archive import codec
from stream_learner.archive.entries import MESSAGE, ArchiveEntry, InputMessages, SpecRecord
from stream_learner.archive.event_rows import EVENT_HEADER, EventRows
from stream_learner.archive.feature_columns import merge_rows
from stream_learner.archive.message_rows import MESSAGE_HEADER, MessageRows
from stream_learner.archive.progress import Progress
from stream_learner.features.rows import FeatureRows
from stream_learner.messages.message import NO_LABEL
from stream_learner.pipeline.join_buffers import MessageOutcome
from stream_learner.spec.model import COST_FEATURES
from stream_learner.state.processed_batch import EVENT_APPLIED


def copy_fields(source: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Return an array of `dtype` with the fields that `source` has too. The other fields are 0."""
    items = np.zeros(len(source), dtype)
    for name in set(dtype.names or ()).intersection(source.dtype.names or ()):
        items[name] = source[name]
    return items


def build_event_rows(
    entries: Sequence[ArchiveEntry], record_headers: np.ndarray, versions: Mapping[int, SpecRecord]
) -> EventRows:
    """Return the events of `entries`, without positions. `record_headers` are their headers, concatenated."""
    groups = [entry.events for entry in entries if entry.events]
    rows = EventRows(
        headers := copy_fields(record_headers, EVENT_HEADER),
        [event_id for group in groups for event_id in group.ids],
        [details for group in groups for details in map(group.details.get, range(len(group.ids)))],
        merge_rows([group.sent for group in groups]),
        merge_rows([group.derived for group in groups]),
    )
    headers["time"] = record_headers["event_time"]
    headers["is_decided_by_rule"] = [bool(details and details.is_decided_by_rule) for details in rows.details]
    if fields := [entry.messages.fields for entry in entries if entry.messages]:
        messages = codec.concat_arrays(fields)
        headers["received_at"] = messages["arrival_time"][messages["effects"] & EVENT_APPLIED != 0]
    else:
        headers["received_at"], headers["is_backfilled"] = time.time_ns() // 1_000_000, True
    headers["amount"] = headers["costs"] = np.nan
    for number, record in versions.items():
        is_selected = headers["spec_version"] == number
        headers["amount"][is_selected] = _get_served_numbers(rows, record.state.amount_feature)[is_selected]
        for label, name in enumerate(COST_FEATURES if record.state.has_costs else ()):
            headers["costs"][is_selected, label] = _get_served_numbers(rows, name)[is_selected]
    return rows


def build_message_rows(entries: Sequence[ArchiveEntry], progress: Progress) -> MessageRows | None:
    """Return the commands and messages of `entries`, at the next positions of the log."""
    groups: list[tuple[InputMessages, Any]] = []
    for entry in entries:
        if entry.command is not None:
            fields = np.zeros(1, MESSAGE)
            fields["sequence_number"], fields["label"] = -1, NO_LABEL
            fields["arrival_time"] = entry.command.arrival_time
            groups.append((InputMessages([""], fields, {}), entry.command.document))
        if entry.messages and entry.messages.ids:
            groups.append((entry.messages, None))
    if not groups:
        return None
    fields = codec.concat_arrays([messages.fields for messages, _ in groups])
    headers = copy_fields(fields, MESSAGE_HEADER)
    headers["position"] = progress.next_message_position + np.arange(len(headers))
    headers["received_at"] = fields["arrival_time"]
    headers["event_position"] = progress.get_positions(fields["sequence_number"])
    rows = MessageRows(headers, [], [], [])
    for messages, command in groups:
        rows.ids += messages.ids
        rows.annotations += map(messages.annotations.get, range(len(messages.ids)))
        rows.commands += itertools.repeat(command, len(messages.ids))
    for index in np.flatnonzero(headers["outcome"] == MessageOutcome.INVALID).tolist():
        rows.ids[index], rows.annotations[index] = "", None
    return rows


def _get_served_numbers(rows: EventRows, name: str | None) -> np.ndarray:
    def get_column(features: FeatureRows) -> np.ndarray:
        if name not in features.numeric_names:
            return np.full(len(features), np.nan)
        return features.numeric_values[:, features.numeric_names.index(name)]

    return np.where(np.isnan(derived := get_column(rows.derived)), get_column(rows.sent), derived)
