"""Chooses rules on the selection period, and tests each on the later events."""

from collections.abc import Iterator

import numpy as np

from stream_learner.archive.rule_backtest import find_changeable
from stream_learner.messages.outputs import Document
from stream_learner.state.records import Decision
from stream_learner.suggestions.conditions import Condition, SampleColumn, select_rows
from stream_learner.suggestions.histograms import CandidateConditions
from stream_learner.suggestions.sample import Sample
from stream_learner.suggestions.search import MIN_POSITIVES, RuleSearch

MIN_REVIEW_PRECISION = 0.1


def choose_rules(
    sample: Sample, columns: list[SampleColumn], is_open: np.ndarray
) -> Iterator[tuple[list[Condition], str]]:
    """Cover the misses among the first rows, one rule at a time. `is_open` marks those left to cover."""
    split = len(is_open)
    headers, is_positive, costs = sample.headers[:split], sample.is_positive[:split], sample.costs[:split]
    is_open = is_open & find_changeable(headers, "block")
    is_miss = is_positive & is_open & (costs > 0)
    if len(miss_rows := np.flatnonzero(is_miss)) < MIN_POSITIVES:
        return
    candidates = CandidateConditions(columns, split, miss_rows)
    precision = get_review_precision(sample)
    review_cost = costs[is_miss].mean() * precision / (1 - precision)
    block_gains = np.where(is_positive, 1, -1) * costs.clip(0)
    review_gains = np.where(is_positive, block_gains, -review_cost)
    is_reviewable = is_open & find_changeable(headers, "review") & (headers["decision"] != Decision.REVIEW)
    is_recent = np.arange(split) >= miss_rows[3 * len(miss_rows) // 4]

    def cover_misses(
        then: str, is_selected: np.ndarray, max_rules: int
    ) -> Iterator[tuple[list[Condition], str]]:
        gains, rows = block_gains if then == "block" else review_gains, np.flatnonzero(is_selected)
        for _ in range(max_rules):
            if not (conditions := RuleSearch(candidates, gains, rows).find_rule()):
                return
            is_open[select_rows(conditions, np.flatnonzero(is_open))] = False
            rows = rows[is_open[rows]]
            yield conditions, then

    yield from cover_misses("block", is_open, 5)
    yield from cover_misses("block", is_open & is_recent, 2)  # a pattern that has just begun
    yield from cover_misses("review", is_open & is_reviewable, 2)
    yield from cover_misses("review", is_reviewable, 1)  # for a pattern whose block rule fails its backtest


def get_review_precision(sample: Sample) -> float:
    """Return the lowest fraction of positives that justifies a review: well above that of all events."""
    return float(np.clip(3 * sample.is_positive.mean(), MIN_REVIEW_PRECISION, 0.9))


def backtest_suggestion(sample: Sample, fired_rows: np.ndarray, then: str, split: int) -> Document | None:
    """Count as the archive's backtest does. Return None if the rule does not pay, or has stopped paying."""
    changed_rows = fired_rows[find_changeable(sample.headers.take(fired_rows), then)]
    is_positive, is_caught = sample.is_positive[fired_rows], sample.is_positive[changed_rows]
    gains = sample.costs[changed_rows] * np.where(is_caught, 1, 0 if then == "review" else -1)
    is_recent = 2 * changed_rows >= split + len(sample.costs)
    if is_caught.sum() < 2 or gains.sum() <= 0 or gains[is_recent].sum() < 0:
        return None
    if then == "review" and is_caught.mean() < get_review_precision(sample):
        return None
    backtest: Document = {
        "events": len(sample.costs) - split,
        "fired": len(fired_rows),
        "labelled": len(fired_rows),
        "positives": int(is_positive.sum()),
        "changed": len(changed_rows),
        "changed_positives": int(is_caught.sum()),
        "changed_negatives": int((~is_caught).sum()),
    }
    for key, rows in {"positive": fired_rows[is_positive], "negative": fired_rows[~is_positive]}.items():
        backtest[f"{key}_amount"] = (
            None if sample.amounts is None else round(float(sample.amounts[rows].sum()), 2)
        )
    return {"saved": round(float(gains.sum()), 2), "backtest": backtest}
