"""Finds an event, and orders its labels and features for display."""

import re
from typing import Any, NamedTuple

from stream_learner.client.sync_client import Client
from stream_learner.errors import NotFound
from stream_learner.messages.outputs import Document
from stream_learner.spec.model import Spec


class LabelHistoryEntry(NamedTuple):
    timestamp_ms: int | None
    value: bool | None
    is_assumed: bool  # no label arrived, so the event was assumed negative
    is_verdict: bool = False
    reviewer: str | None = None
    note: str | None = None
    outcome: str = "applied"


def find_event(client: Client, stream_name: str, event_id: str) -> Document:
    """Look up `event_id`, and then `event_id` without the surrounding whitespace that pasting often adds."""
    try:
        return client.event(stream_name, event_id)
    except NotFound:
        if event_id.strip() in ("", event_id):
            raise
        return client.event(stream_name, event_id.strip())


def build_label_history(event: Document, mistakes: list[Document]) -> list[LabelHistoryEntry]:
    """Return the event's labels, oldest first, from the archive if it has them."""
    stored_labels = _list_stored_labels(event, mistakes)
    archived_labels = [
        LabelHistoryEntry(
            item["time"],
            item["y"],
            False,
            item["type"] == "verdict",
            item["reviewer"],
            item["note"],
            item["outcome"],
        )
        for item in event.get("history") or []
        if item["type"] != "action" and item["outcome"] != "duplicate"
    ]
    if not any(label.outcome == "applied" for label in archived_labels):
        return stored_labels + archived_labels
    return [label for label in stored_labels if label.is_assumed] + archived_labels


def _list_stored_labels(event: Document, mistakes: list[Document]) -> list[LabelHistoryEntry]:
    """The event's record has its last two labels, and `mistakes` may have more."""
    if event["labelled_at"] is None:
        is_assumed = event["status"] == "assumed_negative" or bool(event.get("assumed"))
        return [LabelHistoryEntry(None, False, is_assumed)] if is_assumed else []
    logged_labels = dict.fromkeys(
        LabelHistoryEntry(mistake["labelled_at"], mistake["label"], mistake["assumed"])
        for mistake in reversed(mistakes)
        if not mistake["taken_back"]
    )
    current_label = LabelHistoryEntry(event["labelled_at"], event["label"], is_assumed=False)
    labels = [label for label in logged_labels if label != current_label]
    if (previous_label := event["previous_label"]) is not None:
        is_logged = bool(labels) and (labels[-1].value, labels[-1].is_assumed) == (previous_label, False)
        timestamp_ms = labels.pop().timestamp_ms if is_logged else None
        labels.append(LabelHistoryEntry(timestamp_ms, previous_label, False, event["previous_is_verdict"]))
    return [*labels, current_label._replace(is_verdict=event["is_verdict"])]


def group_features(event: Document, spec: Spec) -> dict[str, list[tuple[str, Any]]]:
    """Group the computed features by prefix, after the features as sent, which are under ""."""
    x, sent = event["x"] or {}, event.get("sent")
    if sent is None:  # with no archive, only a profile's features are known to be computed
        prefixes = tuple(f"{profile.name}." for profile in spec.profiles)
        sent = {name: value for name, value in x.items() if not name.startswith(prefixes)}
    groups = {"": [(name, sent[name]) for name in sorted(sent, key=_make_natural_sort_key)]}
    for name in sorted(x.keys() - sent.keys(), key=_make_natural_sort_key):
        prefix, _, suffix = name.partition(".")
        group, display_name = (prefix, suffix) if prefix and suffix else ("other", name)
        groups.setdefault(group, []).append((display_name, x[name]))
    return groups


def _make_natural_sort_key(name: str) -> str:
    """Pad digits with zeros, so that V2 sorts before V10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold())
