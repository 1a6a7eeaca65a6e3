"""Loads the decision details that a batch needs, and encodes the records and details that it changed."""

from typing import Any

import msgspec
import numpy as np

from stream_learner.features.rows import FeatureRows, transpose_columns
from stream_learner.jit import compile_kernel, inline_function
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.pipeline.transitions import retains_features
from stream_learner.state.records import (
    DecisionDetails,
    FeatureRetention,
    RecordStatus,
    decode_details,
    encode_records,
    replace_headers,
)
from stream_learner.state.store import StateStore, Table, TableChanges

# What happens to a record. The last three are writes: with few features, a new row, or the stored features.
_UNCHANGED, _DELETED, _DISCARDED, _NEW, _UPDATED = 0, 1, 2, 4, 8
_HAS_OBSOLETE_DETAILS = 16


def load_details(joined: JoinResult, requested: list[int], store: StateStore) -> dict[int, DecisionDetails]:
    """Load the details of the updated records and of the `requested` record indices, by record index."""
    if not len(indices := joined.records.headers["has_details"].nonzero()[0]):
        return {}
    is_needed = np.zeros(len(joined.headers), bool)
    is_needed[joined.updates["record_index"]] = is_needed[requested] = True
    indices = indices[(is_needed & joined.headers["has_details"])[indices]]
    values = store.get_values(Table.DECISION_DETAILS, joined.records.get_ids(indices))
    return {
        index: decode_details(value or b"") for index, value in zip(indices.tolist(), values, strict=True)
    }


def encode_changed_records(
    joined: JoinResult,
    details: dict[int, DecisionDetails],
    retained_features: list[str],
    ids_repeat: bool,
    changes: TableChanges,
) -> None:
    """If ids do not repeat, delete each record as soon as its label is final."""
    records, headers = joined.records, joined.headers
    actions, is_obsolete = np.zeros(len(headers), np.uint8), np.zeros(len(headers), bool)
    all_actions = _choose_actions(
        records.headers,
        headers,
        joined.is_changed,
        joined.row_indices,
        joined.event_count,
        ids_repeat,
        actions,
        is_obsolete,
    )
    if all_actions & _DELETED:
        changes.deletes[Table.RECORDS] = records.get_ids((actions == _DELETED).nonzero()[0])
    for action in filter(all_actions.__and__, (_DISCARDED, _NEW, _UPDATED)):
        group = (actions == action).nonzero()[0]
        if action == _UPDATED:
            values = replace_headers(headers.take(group), records.get_values(group))
        elif action == _NEW:
            values = encode_records(headers.take(group), joined.rows.take_rows(joined.row_indices[group]))
        else:
            values = encode_records(
                headers.take(group), _select_retained_features(joined, group, retained_features)
            )
        changes.writes[Table.RECORDS].update(zip(records.get_ids(group), values, strict=True))

    if all_actions & _HAS_OBSOLETE_DETAILS:
        changes.deletes[Table.DECISION_DETAILS] = records.get_ids(is_obsolete.nonzero()[0])
    if details:
        is_new_event = headers["sequence_number"] != records.headers["sequence_number"]
        is_unstored = (is_new_event | ~records.headers["has_details"]) & (actions > _DELETED)
        for index in filter(is_unstored.__getitem__, details):
            changes.writes[Table.DECISION_DETAILS][records.ids[index]] = msgspec.msgpack.encode(
                details[index]
            )


@inline_function
def _has_final_label(status: Any) -> Any:
    """Takes one status or an array of them."""
    return (status == RecordStatus.LABELLED) | (status == RecordStatus.DROPPED)


def _select_retained_features(joined: JoinResult, indices: np.ndarray, names: list[str]) -> FeatureRows:
    """While a label can be corrected, its event keeps the features `names`: its profile keys and amounts."""
    retained = FeatureRows([], np.empty((len(indices), 0)))
    if names:
        selected = np.flatnonzero(_has_final_label(joined.headers["status"][indices]))
        rows = joined.get_features(indices[selected])
        numeric = {name: rows.numeric_names.index(name) for name in names if name in rows.numeric_names}
        columns = {
            name: rows.numeric_values[:, numeric[name]].tolist() if name in numeric else rows.get_column(name)
            for name in names
        }
        retained.non_numeric = [{}] * len(indices)
        for index, features in zip(selected.tolist(), transpose_columns(len(selected), columns), strict=True):
            retained.non_numeric[index] = features
    return retained


@compile_kernel(allocates=False)
def _choose_actions(
    old_headers: np.ndarray,
    headers: np.ndarray,
    is_changed: np.ndarray,
    row_indices: np.ndarray,
    event_count: int,
    ids_repeat: bool,
    actions: np.ndarray,
    has_obsolete_details: np.ndarray,
) -> int:
    """Fill the last two arrays, and mark the features no longer needed. Return the actions' union."""
    all_actions = _UNCHANGED
    for index in range(len(headers)):
        if not is_changed[index]:
            continue
        header, old_header = headers[index], old_headers[index]
        is_deleted = header.status == RecordStatus.ABSENT or (
            not ids_repeat and _has_final_label(header.status)
        )
        if is_deleted:
            action = _UNCHANGED if old_header.status == RecordStatus.ABSENT else _DELETED
        elif retains_features(header):
            action = _NEW if 0 <= row_indices[index] < event_count else _UPDATED
        else:
            action, header.retention = _DISCARDED, FeatureRetention.DISCARDED
        actions[index] = action
        has_obsolete_details[index] = old_header.has_details and (is_deleted or not header.has_details)
        all_actions |= action | _HAS_OBSOLETE_DETAILS * has_obsolete_details[index]
    return all_actions
