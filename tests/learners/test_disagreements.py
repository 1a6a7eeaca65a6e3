"""Weighted Majority on pools whose experts rarely disagree, for which it builds an index."""

import random

import numpy as np
import pytest

from stream_learner import WeightedMajority
from stream_learner.learners import disagreements
from tests.support.learners import delay_labels, process_steps

THRESHOLDS = np.arange(400, 700)  # enough to split a large batch
RULES = [f"a > {threshold}" for threshold in THRESHOLDS]


def generate_steps():
    """The concept moves halfway, so the leader changes."""
    rng = random.Random(0)
    amounts = [rng.randrange(3000) for _ in range(500)]
    examples = [
        ({"a": amount}, (amount > (450 if index < 250 else 650)) != (rng.random() < 0.03))
        for index, amount in enumerate(amounts)
    ]
    return delay_labels(examples, 3)


@pytest.mark.parametrize("halving_count", [1, 3])
def test_scores_match_direct_sums_for_any_index_length(halving_count, monkeypatch):
    steps, losses, expected = generate_steps(), np.zeros(len(RULES), np.int64), []
    for x, y in steps:
        votes, weights = np.greater(x["a"], THRESHOLDS), 2**53 >> halving_count * (losses - losses.min())
        expected.append(weights[votes].sum() / weights.sum())
        if y is not None:
            losses += votes != y
    for max_length in (1, 7 * len(RULES), disagreements.MAX_INDEX_LENGTH):
        monkeypatch.setattr(disagreements, "MAX_INDEX_LENGTH", max_length)
        model = WeightedMajority(RULES, 0.5**halving_count)
        assert process_steps(model, steps).tolist() == pytest.approx(expected, rel=1e-14, abs=0)
        assert model.best_expert_loss == (RULES[losses.argmin()], losses.min())
        assert model._get_scalar("is_indexed")
