"""Builds the JSON documents of archived events."""

import math
from typing import Any

import msgspec
import numpy as np

from stream_learner.archive.entries import SpecRecord
from stream_learner.archive.entry_conversion import copy_fields
from stream_learner.archive.label_states import get_known_labels, is_assumed_negative
from stream_learner.archive.message_rows import MessageRows
from stream_learner.archive.progress import NO_POSITION
from stream_learner.archive.stream_handle import StreamSession
from stream_learner.errors import LimitExceeded
from stream_learner.features.rows import FeatureRows
from stream_learner.messages import message
from stream_learner.messages.outputs import Document
from stream_learner.metrics.builder import STATUS_NAMES
from stream_learner.pipeline.join_buffers import MessageOutcome
from stream_learner.state import records
from stream_learner.state.predictions import Predictions
from stream_learner.state.processed_batch import ACTION_APPLIED, LABEL_APPLIED

MAX_PAGE_SIZE = 1000
MAX_HISTORY_BLOCKS = 64  # the latest blocks of the log that mention an id
_LABELS = {message.NEGATIVE: False, message.POSITIVE: True}
_PREVIOUS_LABELS = {records.PREVIOUS_NEGATIVE: False, records.PREVIOUS_POSITIVE: True}


def validate_page_size(limit: int) -> None:
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise LimitExceeded(f"`limit` must be from 1 to {MAX_PAGE_SIZE:,}, got {limit:,}")


def list_rule_names(record: SpecRecord) -> dict[int, str]:
    """Return the names of a version's rules, by uid."""
    rules = (record.spec or {}).get("rules", ())
    return {uid: rule["name"] for uid, rule in zip(record.state.rule_uids, rules, strict=False)}


def build_event_documents(session: StreamSession, positions: np.ndarray) -> dict[int, Document]:
    """Return the document of each of `positions` that has an event, by position, in that order."""
    if not (rows := session.read_events(positions)):
        return {}
    headers, states = rows.headers, session.labels.read_states(rows.headers["position"])
    versions = session.read_spec_records(headers["spec_version"].tolist())
    predictions: dict[int, Any] = {}
    for number, record in versions.items():
        indices = np.flatnonzero(headers["spec_version"] == number).tolist()
        details = {order: item for order, index in enumerate(indices) if (item := rows.details[index])}
        ids, record_headers = (
            [rows.ids[index] for index in indices],
            copy_fields(headers[indices], records.HEADER),
        )
        predictions.update(zip(indices, Predictions(ids, record_headers, record.state, details), strict=True))
    rule_names = {number: list_rule_names(record) for number, record in versions.items()}
    times = np.datetime_as_string(headers["time"].astype("datetime64[ms]"), timezone="UTC").tolist()
    sent, derived, labels = _list_features(rows.sent), _list_features(rows.derived), _describe_states(states)
    documents = {}
    for index, (position, time_ms, received_at, number, amount) in enumerate(
        headers[["position", "time", "received_at", "spec_version", "amount"]].tolist()
    ):
        fired_uids = item.fired_rules if (item := rows.details[index]) else ()
        documents[position] = {
            **msgspec.structs.asdict(predictions[index]),
            "t": times[index],
            "x": sent[index] | derived[index],
            "sent": sent[index],
            "amount": amount if math.isfinite(amount) else None,
            "spec_version": versions[number].submitted_version,
            "rules": [rule_names[number][uid] for uid in fired_uids if uid in rule_names[number]],
            "predicted_at": time_ms,
            "received_at": received_at,
            **labels[index],
        }
    return documents


def build_history(session: StreamSession, event_id: str, position: int) -> list[Document]:
    """Return the labels, verdicts and actions that were sent for an event, in order, except duplicates."""
    blocks = session.messages.index.find_blocks(session.hasher.hash_ids([event_id]))[-MAX_HISTORY_BLOCKS:]
    if not (rows := session.messages.read_rows(blocks, ("headers", "details"))):
        return []
    indices = np.flatnonzero(np.isin(rows.headers["event_position"], [position, NO_POSITION])).tolist()
    return [
        item for index in indices if rows.ids[index] == event_id for item in _describe_message(rows, index)
    ]


def _list_features(rows: FeatureRows) -> list[Document]:
    """Return each row's features by name. An infinity is text, as in a message, because JSON has none."""
    rows = rows.select_columns(sorted(rows.numeric_names))
    features = [
        {name: value for name, value in zip(rows.numeric_names, values, strict=True) if value == value}
        for values in rows.numeric_values.tolist()
    ]
    for row, column in np.argwhere(np.isinf(rows.numeric_values)).tolist():
        features[row][rows.numeric_names[column]] = repr(float(rows.numeric_values[row, column]))
    for x, non_numeric in zip(features, rows.non_numeric or (), strict=False):
        x.update(sorted(non_numeric.items()))
    return features


def _describe_states(states: np.ndarray) -> list[Document]:
    columns = (
        states[["status", "flags", "revision", "labelled_at"]],
        get_known_labels(states),
        is_assumed_negative(states),
    )
    return [
        {
            "status": STATUS_NAMES[status],
            "label": _LABELS.get(label),
            "assumed": is_assumed,
            "revision": revision,
            "is_verdict": bool(flags & message.VERDICT),
            "previous_label": _PREVIOUS_LABELS.get(flags & sum(_PREVIOUS_LABELS)),
            "previous_is_verdict": bool(flags & records.PREVIOUS_VERDICT),
            "action": message.ACTION_NAMES[flags & (message.BLOCKED | message.ALLOWED)],
            "labelled_at": None if labelled_at == message.NO_TIME else labelled_at,
        }
        for (status, flags, revision, labelled_at), label, is_assumed in zip(
            *(c.tolist() for c in columns), strict=True
        )
    ]


def _describe_message(rows: MessageRows, index: int) -> list[Document]:
    header = rows.headers[index]
    flags, outcome, time_ms = int(header["flags"]), MessageOutcome(header["outcome"]), int(header["time"])
    common = dict.fromkeys(["type", "y", "action", "revision", "source", "reviewer", "note"]) | {
        "time": int(header["received_at"]) if time_ms == message.NO_TIME else time_ms,
        "received_at": int(header["received_at"]),
    }
    items: list[tuple[int, Document]] = []
    if action := message.ACTION_NAMES[flags & (message.BLOCKED | message.ALLOWED)]:
        items.append((ACTION_APPLIED, {"type": "action", "action": action}))
    if header["label"] != message.NO_LABEL:
        label = {"type": "verdict" if flags & message.VERDICT else "label", "y": _LABELS.get(header["label"])}
        texts = annotation._asdict() if (annotation := rows.annotations[index]) else {}
        items.append((LABEL_APPLIED, {**label, "revision": int(header["revision"]), **texts}))
    is_rejected = outcome not in (MessageOutcome.APPLIED, MessageOutcome.DUPLICATE)
    return [
        common | item | {"outcome": "applied" if header["effects"] & effect else outcome.name.lower()}
        for effect, item in items
        if header["effects"] & effect or (is_rejected and effect == items[-1][0])
    ]
