"""What a decision rule would have done to the archived events. The counts are those of a live rule."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from stream_learner.archive.entries import SpecRecord
from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.filters import EventFilter, validate_action
from stream_learner.archive.label_states import get_known_labels, get_scored_masks
from stream_learner.archive.money import MoneyReader, compute_ratio
from stream_learner.archive.scan import AGGREGATION_BLOCKS, EventScan, RuleMatcher
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.messages.message import NEGATIVE, NO_LABEL, POSITIVE
from stream_learner.messages.outputs import Document
from stream_learner.rules.parser import parse_rule
from stream_learner.rules.references import find_list_names
from stream_learner.state.records import Decision

MAX_EXAMPLES = 10


def backtest_rule(handle: StreamHandle, when: str, then: str, event_filter: EventFilter) -> Document:
    validate_action("then", then)
    matcher, scan = RuleMatcher(handle, when), EventScan(handle, event_filter)
    scan.require_aggregation_limit()
    with handle.begin_read() as session:
        versions = session.read_spec_records()
    money, live_rules = MoneyReader(versions), _LiveRules(versions, matcher.rule, then)
    absent_features = matcher.stored_features
    totals, saved, times, examples = Counter[str](), 0.0, list[int](), np.empty(0, np.int64)
    for chunk, is_selected in scan.iterate_chunks(
        [*matcher.parts, *money.parts, *live_rules.parts], max_blocks=AGGREGATION_BLOCKS
    ):
        if not is_selected.any():
            continue
        is_fired, would_change = (
            matcher.match_events(chunk, is_selected),
            find_changeable(chunk.headers, then),
        )
        live_rules.copy_results(chunk, is_fired, would_change)
        is_fired &= is_selected
        absent_features = [name for name in absent_features if not chunk.has_feature(name)]
        is_changed, cents = is_fired & would_change, money.read_cents(chunk)
        is_negative, is_positive = get_scored_masks(chunk.states)
        known_labels = get_known_labels(chunk.states)
        is_waiting = is_fired & (known_labels != NO_LABEL) & ~is_negative & ~is_positive
        masks = {
            "events": is_selected,
            "fired": is_fired,
            "changed": is_changed,
            "positives": is_fired & is_positive,
            "negatives": is_fired & is_negative,
            "changed_positives": is_changed & is_positive,
            "changed_negatives": is_changed & is_negative,
            "total_positives": is_selected & is_positive,
            "waiting_labels": is_waiting,
            "waiting_positives": is_waiting & (known_labels == POSITIVE),
        }
        for name, mask in masks.items():
            totals.update({name: int(np.count_nonzero(mask)), f"{name}_cents": int(cents.sum(where=mask))})
        saved += _compute_saving(chunk, then, masks, money.read_costs(chunk, cents))
        chunk_times = chunk.headers["time"][is_selected]
        times += [int(chunk_times.min()), int(chunk_times.max())]
        examples = np.sort(np.append(examples, chunk.headers["position"][is_fired]))[-MAX_EXAMPLES:]
    with handle.begin_read() as session:
        example_rows = session.read_events(examples[::-1])
    return _build_document(totals, then, money.has_amounts) | {
        "saved": round(saved, 2) if money.has_amounts or money.has_costs else None,
        "first_time": min(times, default=None),
        "last_time": max(times, default=None),
        "examples": example_rows.ids if example_rows else [],
        "unrecorded_features": absent_features if totals["events"] else [],
    }


class _LiveRules:
    """The rules of past spec versions that had the same condition, where their results cannot be recomputed.

    A list has since changed, and a rule that was applied is part of the decision that it changed.
    """

    def __init__(self, versions: Mapping[int, SpecRecord], when: str, then: str) -> None:
        self._reads_lists, self._rules = bool(find_list_names(when)), dict[int, tuple[int, bool]]()
        for number, record in versions.items():
            for uid, rule in zip(record.state.rule_uids, (record.spec or {}).get("rules", ()), strict=False):
                has_same_action = rule["then"] == then
                is_relevant = has_same_action or (self._reads_lists and number not in self._rules)
                if is_relevant and parse_rule(rule["when"]) == parse_rule(when):
                    self._rules[number] = uid, has_same_action
        self.parts = ["details"] if self._rules else []

    def copy_results(self, chunk: EventChunk, is_fired: np.ndarray, would_change: np.ndarray) -> None:
        numbers = chunk.headers["spec_version"]
        for number in self._rules.keys() & np.unique(numbers).tolist():
            (uid, has_same_action), is_served = self._rules[number], numbers == number
            fired_details = {
                index: details
                for index, details in enumerate(chunk.details)
                if details and uid in details.fired_rules and is_served[index]
            }
            if self._reads_lists:
                is_fired[is_served] = False
                is_fired[list(fired_details)] = True
            if has_same_action:
                would_change[list(fired_details)] = [
                    uid in item.changing_rules for item in fired_details.values()
                ]


def find_changeable(headers: np.ndarray, then: str) -> np.ndarray:
    """Return where one more rule would change what the rules and the served learner decided together."""
    is_blocked, is_by_rule = headers["prediction"], headers["is_decided_by_rule"]
    is_reviewed_by_rule = is_by_rule & (headers["decision"] == Decision.REVIEW)
    if then == "allow":
        return np.asarray(is_blocked | is_reviewed_by_rule)
    return np.asarray(~is_blocked & ~is_by_rule | is_reviewed_by_rule & (then == "block"))


def _compute_saving(chunk: EventChunk, then: str, masks: dict[str, np.ndarray], costs: np.ndarray) -> float:
    """A review is assumed to stop a positive, and to cost nothing for a negative."""
    positive_costs = costs[:, POSITIVE].sum(where=masks["changed_positives"])
    if then == "review":
        return float(positive_costs)
    is_counted = chunk.headers["prediction"] | (then == "block")
    negative_costs = costs[:, NEGATIVE].sum(where=masks["changed_negatives"] & is_counted)
    return float(positive_costs - negative_costs if then == "block" else negative_costs - positive_costs)


def _build_document(totals: Counter[str], then: str, has_amounts: bool) -> Document:
    right, wrong = ("negatives", "positives") if then == "allow" else ("positives", "negatives")
    labelled = totals["positives"] + totals["negatives"]
    classes = ["positives", "negatives", "changed_positives", "changed_negatives", "total_positives"]
    return {
        **{name: totals[name] for name in ("events", "fired", "changed", *classes)},
        "labelled": labelled,
        "waiting_labels": totals["waiting_labels"],
        "waiting_positives": totals["waiting_positives"],
        "right": totals[right],
        "wrong": totals[wrong],
        "changed_right": totals[f"changed_{right}"],
        "changed_wrong": totals[f"changed_{wrong}"],
        "precision": compute_ratio(totals["positives"], labelled),
        "recall": compute_ratio(totals["positives"], totals["total_positives"]),
        **{
            f"{name.removesuffix('s')}_amount": totals[f"{name}_cents"] / 100 if has_amounts else None
            for name in ("fired", *classes)
        },
    }
