"""Finds the conjunction with the highest total gain, by beam search on FOIL's information gain.

A positive's gain is the cost that a rule would save, and a negative's is minus the cost that it would add.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_learner.suggestions.conditions import COMPARISONS, Condition, select_rows
from stream_learner.suggestions.histograms import CandidateConditions

MAX_CONDITIONS = 3
BEAM_WIDTH, REFINED_RULES = 4, 3
MIN_POSITIVES = 3
MAX_LISTED_VALUES = 20
CONDITION_DISCOUNT = 0.95  # so each further condition must add 5% to a rule's score
ROUNDING_TOLERANCE = 0.02  # the fraction of the gain that a rounder threshold may lose


class _Node(NamedTuple):
    conditions: list[Condition]
    rows: np.ndarray


class RuleSearch:
    """A search among `rows`, which index `gains` and the columns of `candidates`."""

    def __init__(self, candidates: CandidateConditions, gains: np.ndarray, rows: np.ndarray) -> None:
        self._candidates, self._gains, self._rows = candidates, gains, rows

    def find_rule(self) -> list[Condition] | None:
        """Return the best conjunction, or None if none gains more than chance would explain."""
        gains = self._gains.take(self._rows)
        if not MIN_POSITIVES <= len(positive_gains := gains[gains > 0]) < len(gains):
            return None
        self._positive_rate, self._mean_gain = len(positive_gains) / len(gains), positive_gains.mean()
        self._root_precision = self._compute_precision(positive_gains.sum(), -gains[gains < 0].sum())
        beam, nodes = [_Node([], self._rows)], list[_Node]()
        for _ in range(MAX_CONDITIONS):
            children = [child for node in beam for child in self._expand_node(node)]
            children = list({child.rows.tobytes(): child for child in reversed(children)}.values())
            beam, nodes = sorted(children, key=self._rate_node, reverse=True)[:BEAM_WIDTH], nodes + children
        scored = sorted(((self._score_node(node), index) for index, node in enumerate(nodes)), reverse=True)
        refined = [self._refine_node(nodes[index]) for score, index in scored[:REFINED_RULES] if score > 0]
        return max(refined, key=self._score_node).conditions if refined else None

    def _expand_node(self, node: _Node) -> Iterator[_Node]:
        """Yield the children with the highest information gain, and with the highest gain."""
        gains = self._gains.take(node.rows)
        saved = self._candidates.sum_weights(node.rows[gains > 0], self._gains)
        lost = -self._candidates.sum_weights(node.rows[gains < 0], self._gains)
        for ratings in (self._compute_information(saved, lost), saved - lost):
            for column_index in np.argsort(-ratings.max(axis=1), kind="stable")[:BEAM_WIDTH].tolist():
                if ratings[column_index].max() > 0:
                    condition = self._candidates.get_condition(column_index, ratings[column_index].argmax())
                    if len(rows := condition.select_rows(node.rows)) < len(node.rows):
                        yield _Node([*node.conditions, condition], rows)

    def _compute_precision(self, saved: np.ndarray, lost: np.ndarray) -> np.ndarray:
        return np.asarray(saved / (saved + lost + self._mean_gain))

    def _compute_information(self, saved: np.ndarray, lost: np.ndarray) -> np.ndarray:
        lift = self._compute_precision(saved, lost) / self._root_precision
        return np.asarray(saved * np.log(np.maximum(lift, 1)))

    def _rate_node(self, node: _Node) -> float:
        gains = self._gains.take(node.rows)
        return float(self._compute_information(gains.clip(0).sum(), -gains.clip(None, 0).sum()))

    def _score_node(self, node: _Node) -> float:
        """Return the gain less its standard error, or 0 if the rule's positives could be a coincidence."""
        gains = self._gains.take(node.rows)
        positive_count, rate = int(np.count_nonzero(gains > 0)), self._positive_rate
        if positive_count < max(MIN_POSITIVES, rate * len(gains)):
            return 0
        # The log-likelihood ratio of the labels must exceed the description length of the rule.
        evidence = sum(
            count * math.log(count / (expected_rate * len(gains)))
            for count, expected_rate in ((positive_count, rate), (len(gains) - positive_count, 1 - rate))
            if count
        )
        operand_count = sum(max(len(condition.operands), 1) for condition in node.conditions)
        if evidence < operand_count * math.log(self._candidates.count):
            return 0
        return float(gains.sum() - math.sqrt(np.square(gains).sum())) * CONDITION_DISCOUNT ** len(
            node.conditions
        )

    def _refine_node(self, node: _Node) -> _Node:
        """Fit each condition exactly, given the others, or drop it."""
        for index in reversed(range(len(node.conditions))):
            condition, before, after = (
                node.conditions[index],
                node.conditions[:index],
                node.conditions[index + 1 :],
            )
            rows = select_rows(before + after, self._rows)
            if not condition.column.is_rule and condition.operator in (*COMPARISONS, "in"):
                fit = self._fit_values if condition.operator == "in" else self._fit_threshold
                condition = fit(condition, rows)
                if (
                    self._score_node(
                        fitted := _Node([*before, condition, *after], condition.select_rows(rows))
                    )
                    > 0
                ):
                    node = fitted
            node = max(node, _Node(before + after, rows), key=self._score_node)
        return node

    def _fit_threshold(self, condition: Condition, rows: np.ndarray) -> Condition:
        """Return the comparison with the fewest significant digits among those with nearly the best gain."""
        sign = 1 if ">" in condition.operator else -1
        values, gains = -sign * condition.column.values.take(rows), self._gains.take(rows)
        order = np.argsort(values)[: np.count_nonzero(values < np.inf)]
        values, totals = values[order], np.concatenate([[0], gains[order].cumsum()])
        cuts = values[(gains[order] > 0) & np.isfinite(values)]
        if not len(cuts):
            return condition
        cut_totals = totals[values.searchsorted(cuts, "right")]
        best_cut, best_total = float(cuts[cut_totals.argmax()]), cut_totals.max()
        for digit_count in range(1, 16):
            decimals = digit_count - 1 - math.floor(math.log10(abs(best_cut) or 1))
            rounded = [round(best_cut + step * 10.0**-decimals, decimals) for step in (0, 1, -1)]
            options = [
                (totals[values.searchsorted(cut, "right" if suffix else "left")], cut, suffix)
                for cut in rounded
                for suffix in ("=", "")
            ]
            total, cut, suffix = max(options, key=lambda option: option[0])
            if total >= (1 - ROUNDING_TOLERANCE) * best_total:
                return Condition(condition.column, condition.operator[0] + suffix, (-sign * cut,))
        return condition

    def _fit_values(self, condition: Condition, rows: np.ndarray) -> Condition:
        """Add each value that would be a rule by itself."""
        positive_rows = rows[self._gains.take(rows) > 0]
        codes, counts = np.unique(condition.column.values.take(positive_rows), return_counts=True)
        frequent_codes = codes[np.argsort(-counts, kind="stable")[: 5 * MAX_LISTED_VALUES]].tolist()
        rows = condition._replace(operands=tuple(frequent_codes)).select_rows(rows)
        singles = [condition._replace(operands=(code,)) for code in frequent_codes]
        scores = [self._score_node(_Node([single], single.select_rows(rows))) for single in singles]
        ranked = [code for score, code in sorted(zip(scores, frequent_codes, strict=True))[::-1] if score > 0]
        return condition._replace(
            operands=(*dict.fromkeys([*condition.operands, *ranked]),)[:MAX_LISTED_VALUES]
        )
