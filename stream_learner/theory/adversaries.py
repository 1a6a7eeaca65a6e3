"""Adversaries that force mistakes with consistent labels, and so show that the bounds are tight."""

import math
from typing import Any, cast

lazy from river.base import Classifier

from stream_learner.errors import InvalidInput
from stream_learner.theory.concept_class import ConceptClass
from stream_learner.theory.validation import check_counts
lazy from stream_learner.experts.grid import Grid
lazy from stream_learner.features.values import Features

MAX_ATTRIBUTES = 1_000


def find_s_adversary(attributes: int | Grid) -> list[tuple[Features, bool]]:
    """Return n + 1 examples that Find-S misclassifies, on n boolean attributes or on a grid.

    The target is "always true". Each example after the first generalises the hypothesis minimally.

    >>> find_s_adversary(2)
    [({'x0': True, 'x1': True}, True), ({'x0': False, 'x1': True}, True), ({'x0': False, 'x1': False}, True)]
    """
    sequences = _build_value_sequences(attributes)
    if sum(len(values) - 1 for values in sequences.values()) > MAX_ATTRIBUTES:
        raise InvalidInput(f"attributes must have at most {MAX_ATTRIBUTES:,} attributes and cuts in total")
    xs = [{name: values[0] for name, values in sequences.items()}]
    for name, values in sequences.items():
        xs += [xs[-1] | {name: value} for value in values[1:]]
    return [(x, True) for x in xs]


def _build_value_sequences(attributes: int | Grid) -> dict[Any, list[Any]]:
    """Return each attribute's successive values. A number exceeds each threshold in turn, then is missing."""
    if not isinstance(attributes, Grid):
        check_counts(0, attributes=attributes)
        return {f"x{index}": [True, False] for index in range(min(attributes, MAX_ATTRIBUTES + 1))}
    numeric: dict[Any, list[Any]] = {
        name: [min(thresholds, default=0), *(math.nextafter(value, math.inf) for value in thresholds), None]
        for name, thresholds in attributes.cuts.items()
    }
    return numeric | {name: [[*values, "other"][0], None] for name, values in attributes.values.items()}


def force_mistakes(concepts: ConceptClass, learner: Classifier) -> list[tuple[Features, bool]]:
    """Train `learner` on Opt(C) examples that it misclassifies, and return them. Some hypothesis fits all."""
    search = concepts.create_search("the optimal mistake bound")
    space, examples = search.all_hypotheses, []
    for remaining_count in range(search.find_max_mistakes(search.can_force_any_learner), 0, -1):
        index = cast(int, search.find_forcing_instance(space, remaining_count))
        x, positive_hypotheses = concepts.instances[index], concepts.columns[index]
        y = not learner.predict_one(dict(x))
        learner.learn_one(dict(x), y)
        space &= positive_hypotheses if y else ~positive_hypotheses
        examples.append((x, y))
    return examples
