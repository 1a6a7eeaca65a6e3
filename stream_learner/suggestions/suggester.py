"""Chooses rules on one period of a sample, backtests them on the next, and caches the result."""

import collections
import copy
import itertools
import re
import time
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.rule_backtest import find_changeable
from stream_learner.archive.stream_archive import StreamArchive
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.messages.outputs import Document
from stream_learner.rules.references import find_feature_names
from stream_learner.spec.model import RISK_FEATURE, Spec
from stream_learner.state.loading import READ_FIELDS, decode_stream_state
from stream_learner.state.records import RISK_UNITS
from stream_learner.state.store import Table, TableReader
from stream_learner.state.submitted_spec import read_latest_spec
from stream_learner.suggestions.conditions import Condition, SampleColumn, format_rule
from stream_learner.suggestions.known_rules import evaluate_rules, list_existing_rules, list_leaders
from stream_learner.suggestions.sample import Sample, read_sample
from stream_learner.suggestions.search import MIN_POSITIVES
from stream_learner.suggestions.selection import backtest_suggestion, choose_rules

MAX_BACKTEST_MISSES = 300
MAX_OVERLAP = 0.7
MIN_CACHED_EVENTS = 20_000  # a smaller sample is analysed again after any new input
MAX_CACHE_SECONDS = 300
MAX_CACHED_STREAMS = 100


class _CacheEntry(NamedTuple):
    revision: object  # changes with the spec, and with each erasure
    cursor: tuple[int, int]
    fresh_until: float  # the monotonic time until which it is reused despite new input
    document: Document


_cache: collections.OrderedDict[str, _CacheEntry] = collections.OrderedDict()  # by archive uid


def suggest_rules(archive: StreamArchive) -> Document:
    """Return the rules that would have saved most. `archive` must be open with the stream's tables."""
    handle, store = archive.handle, archive.handle.live_tables
    assert store is not None
    with handle.begin_read() as session:
        query = sa.select(sa.func.count()).where(tables.erasures.c.stream_id == session.stream_id)
        cursor, erasure_count = session.progress.cursor, session.connection.scalar(query)
    revision, entry = (spec := read_latest_spec(store), erasure_count), _cache.get(handle.uid)
    if not (
        entry
        and entry.revision == revision
        and (entry.cursor == cursor or time.monotonic() < entry.fresh_until)
    ):
        document = _compute_suggestions(handle, store, spec)
        is_large = document["selection"]["events"] + document["backtest"]["events"] >= MIN_CACHED_EVENTS
        entry = _CacheEntry(revision, cursor, time.monotonic() + MAX_CACHE_SECONDS * is_large, document)
        _cache[handle.uid] = entry
        if len(_cache) > MAX_CACHED_STREAMS:
            _cache.popitem(last=False)
    return copy.deepcopy(entry.document)


def _compute_suggestions(handle: StreamHandle, store: TableReader, spec: Spec) -> Document:
    state = decode_stream_state(store.get_values(Table.STATE, READ_FIELDS))
    if (sample := read_sample(handle, state.spec.feature_types)) is None:
        return _build_document([], None, 0, "no archived event has a label that has been learnt yet")
    miss_rows = np.flatnonzero(sample.is_positive & find_changeable(sample.headers, "block"))
    if len(miss_rows) < 2 * MIN_POSITIVES:
        reason = (
            f"the latest {len(sample.costs):,} labelled events have only {len(miss_rows)} missed positives"
        )
        return _build_document([], sample, len(sample.costs), reason)
    split = _find_split(sample, miss_rows)
    is_risk_sent = any(column.name == RISK_FEATURE for column in sample.columns)
    leaders, existing = list_leaders(store, spec), list_existing_rules(spec)
    fired = evaluate_rules([*leaders, *existing], sample, slice(split), store)
    columns = [SampleColumn(rule, fired[index] * 1.0, is_rule=True) for index, rule in enumerate(leaders)]
    columns += sample.columns
    columns += [] if is_risk_sent else [SampleColumn(RISK_FEATURE, sample.headers["risk"] / RISK_UNITS)]
    is_open = ~fired[len(leaders) :].any(axis=0)
    chosen = list(choose_rules(sample, columns, is_open))
    suggestions = _backtest_rules(chosen, sample, split, store, {rule.name for rule in spec.rules})
    reason = (
        "the rules that fit the earlier missed positives saved nothing in the backtest"
        if chosen
        else "the missed positives have no pattern that the rules do not already cover"
    )
    return _build_document(suggestions, sample, split, None if suggestions else reason)


def _backtest_rules(
    rules: list[tuple[list[Condition], str]],
    sample: Sample,
    split: int,
    store: TableReader,
    used_names: set[str],
) -> list[Document]:
    """Return the rules that pay from row `split` on, except those that mostly repeat earlier ones."""
    texts, suggestions = [format_rule(conditions) for conditions, _ in rules], []
    fired, is_caught = (
        evaluate_rules(texts, sample, slice(split, None), store),
        np.zeros_like(sample.is_positive),
    )
    for (conditions, then), when, is_fired in zip(rules, texts, fired, strict=True):
        rows = split + np.flatnonzero(is_fired)
        caught_rows = rows[sample.is_positive[rows] & find_changeable(sample.headers.take(rows), then)]
        is_redundant = is_caught[caught_rows].sum() > MAX_OVERLAP * len(caught_rows)
        if not is_redundant and (result := backtest_suggestion(sample, rows, then, split)):
            is_caught[caught_rows] = True
            used_names.add(name := _make_name(conditions, used_names))
            source = "learner" if any(condition.column.is_rule for condition in conditions) else "missed"
            suggestions.append({"name": name, "when": when, "then": then, "source": source} | result)
    return sorted(suggestions, key=lambda suggestion: -suggestion["saved"])


def _find_split(sample: Sample, miss_rows: np.ndarray) -> int:
    """Return the first row of the backtest period, which has the latest third of the misses."""
    index = len(miss_rows) - min(len(miss_rows) // 3, MAX_BACKTEST_MISSES)
    return int(miss_rows[index - 1] + miss_rows[index] + 1) // 2


def _make_name(conditions: list[Condition], used_names: Collection[str]) -> str:
    features = dict.fromkeys(name for item in conditions for name in find_feature_names(item.format_text()))
    stem = re.sub(r"[^a-z0-9_]+", "_", "_".join(map(str, features)).lower()).strip("_")[:50] or "suggested"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in used_names)


def _build_document(
    suggestions: list[Document], sample: Sample | None, split: int, reason: str | None
) -> Document:
    times = sample.headers["time"] if sample else np.empty(0, np.int64)
    periods = {
        key: {
            "since": int(part[0]) if len(part) else None,
            "until": int(part[-1]) + 1 if len(part) else None,
            "events": len(part),
        }
        for key, part in {"selection": times[:split], "backtest": times[split:]}.items()
    }
    return {"suggestions": suggestions, "unit": sample.unit if sample else None, **periods, "reason": reason}
