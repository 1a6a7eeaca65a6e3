"""Selects the disjunction (OR) of rules that is the comparator in Winnow's bound.

The bound holds for any disjunction, so a greedy selection and an overcount of its errors are both valid. Each
rule's own loss is exact. Which rules fired together is stored only for the latest positives, so a rule that
joins the disjunction gets no credit for older positives.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_learner.jit import WORD_BITS, inline_function, popcount
from stream_learner.learners.expert_losses import count_errors, find_argmin

MAX_HISTORY_WORDS = 2**17  # 1 MiB
MAX_HISTORY_POSITIVES = 4096
MAX_SELECTION_GAP = 16_383  # labels between two selections


class ComparatorDisjunction(NamedTuple):
    selected: np.ndarray  # the first `scalars.selected_count` entries are the disjunction's rules
    false_positives: np.ndarray  # of each rule
    history: np.ndarray  # a ring buffer: bit i of [w, rule] is set if the rule fired on positive 64w + i
    candidate: np.ndarray  # this field and the next two are scratch space for the selection
    uncovered: np.ndarray
    cost_changes: np.ndarray


def make_comparator(rule_count: int) -> ComparatorDisjunction:
    word_count = min(max(MAX_HISTORY_WORDS // rule_count, 1), MAX_HISTORY_POSITIVES // WORD_BITS)
    shapes = (rule_count, rule_count, (word_count, rule_count), rule_count, word_count, rule_count)
    return ComparatorDisjunction(*(np.zeros(shape, np.int64) for shape in shapes))


@inline_function
def update_comparator(state: Any, votes: np.ndarray, positive_mask: int, labelled_mask: int) -> None:
    """Record a block's labels. Selections happen at fixed label counts, so batching changes nothing."""
    scalars, comparator = state.scalars[0], state.comparator
    while labelled_mask:
        step_mask, covered_mask = 0, 0
        for index in range(scalars.selected_count):
            covered_mask |= votes[comparator.selected[index]]
        while labelled_mask and scalars.labels_since_selection <= scalars.selection_gap:
            bit = labelled_mask & -labelled_mask
            step_mask, labelled_mask = step_mask | bit, labelled_mask ^ bit
            scalars.labels_since_selection += 1
            if positive_mask & bit:
                words = comparator.history[scalars.positive_count // WORD_BITS % len(comparator.history)]
                history_bit = 1 << scalars.positive_count % WORD_BITS
                for rule in range(len(words)):
                    words[rule] = words[rule] & ~history_bit | (history_bit if votes[rule] & bit else 0)
                scalars.positive_count += 1
        scalars.false_negatives += popcount(step_mask & positive_mask & ~covered_mask)
        for rule in range(len(votes)):
            state.losses[rule] += count_errors(votes[rule] ^ positive_mask, step_mask)
            comparator.false_positives[rule] += count_errors(votes[rule] & ~positive_mask, step_mask)
        if scalars.labels_since_selection > scalars.selection_gap:
            _select_rules(state)
            gap = scalars.selection_gap + 1 + scalars.selection_gap // 8
            scalars.selection_gap = gap if gap < MAX_SELECTION_GAP else MAX_SELECTION_GAP
            scalars.labels_since_selection = 0


@inline_function
def _select_rules(state: Any) -> None:
    """Select the cheapest of no rules, the current rules extended, and the best single rule extended."""
    scalars, comparator, best_rule = state.scalars[0], state.comparator, find_argmin(state.losses)
    rules, rule_count, false_negatives = comparator.selected, scalars.selected_count, scalars.false_negatives
    min_cost = scalars.positive_count
    scalars.selected_count, scalars.false_negatives = 0, scalars.positive_count
    for _ in range(2):
        rule_count, false_negatives, cost = _extend_greedily(state, rules, rule_count, false_negatives)
        if cost < min_cost:
            scalars.selected_count, scalars.false_negatives, min_cost = rule_count, false_negatives, cost
            for index in range(rule_count):
                comparator.selected[index] = rules[index]
        rules, rule_count = comparator.candidate, 1
        rules[0], false_negatives = best_rule, state.losses[best_rule] - comparator.false_positives[best_rule]


@inline_function
def _extend_greedily(state: Any, rules: Any, rule_count: int, false_negatives: int) -> tuple[int, int, int]:
    """Append to `rules` while that lowers the cost, r ⌈log₂ n⌉ + A. Return r, false negatives and cost."""
    false_positives, history = state.comparator.false_positives, state.comparator.history
    uncovered, cost_changes = state.comparator.uncovered, state.comparator.cost_changes
    word_count = len(history[: (state.scalars[0].positive_count + WORD_BITS - 1) // WORD_BITS])
    cost_per_rule, applied_count, cost = state.scalars[0].cost_per_rule, 0, 0
    for word in range(word_count):
        uncovered[word] = -1
    while True:
        while applied_count < rule_count:
            cost += cost_per_rule + false_positives[rules[applied_count]]
            for word in range(word_count):
                uncovered[word] &= ~history[word, rules[applied_count]]
            applied_count += 1
        for rule in range(len(cost_changes)):
            cost_changes[rule] = cost_per_rule + false_positives[rule]
        for word in range(word_count):
            uncovered_mask = uncovered[word]
            for rule in range(len(cost_changes)):
                cost_changes[rule] -= popcount(history[word, rule] & uncovered_mask)
        best_rule = find_argmin(cost_changes)
        if cost_changes[best_rule] >= 0:
            return rule_count, false_negatives, cost + false_negatives
        rules[rule_count], rule_count = best_rule, rule_count + 1
        false_negatives += cost_changes[best_rule] - cost_per_rule - false_positives[best_rule]
