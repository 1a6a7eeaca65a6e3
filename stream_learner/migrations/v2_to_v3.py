"""Converts format 2's counters, records and spec to format 3. Its other tables are unchanged."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

# Format 2's name and format 3's path, in the order of format 2's array "counts".
_COUNTS = {
    "serve": "spec_state.served_learner",
    "entries": "input_position.entries",
    "skip": "input_position.message_offset",
    "clock": "join_state.watermark.time",
    "follows_arrivals": "join_state.watermark.uses_arrival_time",
    "events": "join_state.counters.events",
    "flagged": "decision_state.flagged",
    "labelled": "score_state.labelled",
    "positives": "score_state.positives",
    "learnt": "score_state.learnt",
    "learnt_at": "score_state.last_learn_time",
    "maturing": "join_state.counters.maturing",
    "held_back": "join_state.counters.delayed",
    "held_in_a_row": "join_state.gate.consecutive_delays",
    "unlearnt": "join_state.counters.unlearnt",
    "reported": "join_state.counters.maturing_positives",
    "caught": "join_state.counters.flagged_maturing_positives",
    "corrected": "join_state.counters.corrected",
    "dropped": "join_state.counters.dropped",
    "expired": "join_state.counters.expired",
    "duplicates": "join_state.counters.duplicates",
    "early_labels": "join_state.counters.early_labels",
    "unmatched": "monitoring_state.unmatched",
    "too_late": "monitoring_state.too_late",
    "rejected": "monitoring_state.rejected",
    "mistake_lines": "score_state.mistake_lines",
    "served_mistakes": "score_state.served_mistakes",
    "retired_bound": "score_state.retired_bound",
    "history_stride": "score_state.history_stride",
    "epoch": "spec_state.version",
    "next_uid": "spec_state.next_uid",
    "chunks": "join_state.timers.chunks",
    "ending": "join_state.timers.expiry",
    "settling": "join_state.timers.settle",
    "flushing": "join_state.timers.flushing",
    "oldest": "join_state.gate.last_expired_event",
    "first_period": "join_state.gate.first_block",
    "first_page": "join_state.gate.first_page",
    "messages": "monitoring_state.messages",
    "heard_at": "monitoring_state.last_message_time",
    "lost_positives": "monitoring_state.lost_positives",
    "lost_label_at": "monitoring_state.last_lost_label_time",
    "widest_record": "max_record_bytes",
    "served_at": "decision_state.last_prediction_time",
    "traffic_stride": "monitoring_state.history_stride",
    "reviewed": "decision_state.reviewed",
    "reviews_owed": "decision_state.review_credit",
    "reviewed_labelled": "score_state.reviewed_labelled",
    "reviewed_positives": "score_state.reviewed_positives",
    "held_out": "decision_state.held_out",
    "overrides": "score_state.overrides",
    "served_missed": "score_state.served_false_negatives",
    "counts_money": "spec_state.has_amount",
}
# Format 2's other fields, and their paths in format 3.
_PARTS = {
    "kinds": "spec_state.feature_types",
    "advisers": "spec_state.advisers",
    "applied": "spec_state.applied_specs",
    "lateness": "join_state.label_delays",
    "rivals": "decision_state.top_risks",
    "scorecards": "rule_stats",
    "contests": "score_state.comparisons",
    "outcomes": "score_state.outcomes",
    "risk_negatives": "score_state.negative_risks",
    "risk_positives": "score_state.positive_risks",
    "recent_flags": "monitoring_state.recent_flags",
    "recent_refusals": "monitoring_state.recent_rejections",
    "absences": "monitoring_state.missing_features",
}
STATE_FIELDS = ["counts", "tallies", "recent_errors", *_PARTS]

_RECORD_MARK = 0x83
_LEARNER_NAMES = """uid kind experts costed reading labelled positives false_positives false_negatives cost
    always_negative late_flips steps has_served errors last_error set_aside""".split()  # noqa: SIM905
_RENAMED_LEARNER_KEYS = {"costed": "has_costs", "steps": "learnt", "set_aside": "quarantine_reason"}
# Format 3's keys for the items of format 2's arrays.
_BOUND_KEYS = (
    "bound restarts best_expert best_expert_loss classical_bound tight_bound dissent comparator_loss"
)
_WINDOW_KEYS = "bits items"
_ARRAY_KEYS = {
    "ending": "chunk item",
    "settling": "chunk item",
    "applied": "entry_id watermark events labelled",
    "scorecards": """uid action mode fired correct incorrect changed changed_correct changed_incorrect
        positive_cents fired_positive_cents fired_negative_cents disagreements""",
    "contests": "labelled loss baseline_loss",
    "outcomes": "true_positives false_negatives false_positives missed_cents blocked_cents",
    "recent_flags": _WINDOW_KEYS,
    "recent_refusals": _WINDOW_KEYS,
    "absences": "first_event was_seen",
}


def convert_record(stored: bytes) -> bytes:
    """Convert `stored` if it is in format 2: prefix a mark, no flags, and its prediction time."""
    return stored if stored[0] == _RECORD_MARK else bytes([_RECORD_MARK, 0]) + stored[15:23] + stored


def convert_spec(document: dict[str, Any], submitted: dict[str, Any]) -> dict[str, Any]:
    """Format 2 stored its default, `enforced = false`. That becomes "auto" unless `submitted` names it."""
    if "enforced" in submitted or document.get("enforced"):
        return {"enforced": False} | document
    return document | {"enforced": "auto"}


def decode_state(fields: Mapping[str, bytes | None]) -> dict[str, Any]:
    """Decode format 2's fields, with the stream's and each learner's counters by name."""
    state = {name: msgspec.msgpack.decode(fields[name] or b"") for name in STATE_FIELDS}
    learners = {
        name: dict(zip(_LEARNER_NAMES, array, strict=True)) for name, array in state["tallies"].items()
    }
    return state | {"counts": dict(zip(_COUNTS, state["counts"], strict=True)), "tallies": learners}


def convert_state(old: dict[str, Any]) -> dict[str, Any]:
    """Return the plain form of a StreamState. A value that `old` lacks is left to its default."""
    learners = {
        name: {_RENAMED_LEARNER_KEYS.get(key, key): value for key, value in learner.items()}
        | {"bounds": _convert_arrays(learner["reading"], _BOUND_KEYS)}
        | {"recent_mistakes": _convert_arrays(old["recent_errors"][name], _WINDOW_KEYS)}
        for name, learner in old["tallies"].items()
    }
    serving_uids = [learner["uid"] for learner in learners.values() if learner.get("has_served")]
    state: dict[str, Any] = {
        "score_state": {"learners": learners},
        "decision_state": {"serving_uids": serving_uids},
    }
    event_count = old["counts"].get("events", 0)
    state["join_state"] = {"migrated_events": event_count, "watermark": {"support": event_count}}
    old = old | {"lateness": [np.trim_zeros(histogram, "b") for histogram in old.get("lateness", [[], []])]}
    values = old["counts"] | old
    for name, path in (_COUNTS | _PARTS).items():
        if name in values:
            *parent_keys, key = path.split(".")
            parent = state
            for parent_key in parent_keys:
                parent = parent.setdefault(parent_key, {})
            parent[key] = (
                _convert_arrays(values[name], _ARRAY_KEYS[name]) if name in _ARRAY_KEYS else values[name]
            )
    return state


def _convert_arrays(value: Any, keys: str) -> Any:
    """Turn an array into a map with the space-separated `keys`, or do so inside a map or a list of arrays."""
    if isinstance(value, dict):
        return {key: _convert_arrays(item, keys) for key, item in value.items()}
    if not value or isinstance(value[0], list):
        return [_convert_arrays(item, keys) for item in value]
    return dict(zip(keys.split(), value, strict=False))
