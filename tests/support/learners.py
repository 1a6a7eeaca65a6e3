"""Runs a learner over batches of steps, and provides the textbook's example data."""

import random

import numpy as np

from stream_learner.learners.labels import UNLABELLED
from stream_learner.learners.step_batch import LearnerBatch

# From Mitchell (1997), table 2.1.
ENJOY_SPORT_VALUES = {
    "sky": ["sunny", "rainy", "cloudy"],
    "air": ["warm", "cold"],
    "humidity": ["normal", "high"],
    "wind": ["strong", "light"],
    "water": ["warm", "cool"],
    "forecast": ["same", "change"],
}
ENJOY_SPORT_EXAMPLES = [
    (dict(zip(ENJOY_SPORT_VALUES, values.split(), strict=True)), label)
    for values, label in [
        ("sunny warm normal strong warm same", True),
        ("sunny warm high strong warm same", True),
        ("rainy cold high strong warm change", False),
        ("sunny warm high strong cool change", True),
    ]
]


def process_steps(model, steps):
    """Process (x, label) pairs as one batch, and return the scores. A label of None only predicts."""
    features = [x for x, _ in steps]
    labels = bytes(UNLABELLED if y is None else y for _, y in steps)
    return model.process_steps(LearnerBatch.from_dicts(features, labels, model._schema))


def process_with_reloads(model, steps, seed=0):
    """Process batches of random sizes, and load the state into a new learner after each batch.

    Returns the last learner and all the scores.
    """
    rng, scores = random.Random(seed), []
    while steps:
        batch_size = rng.choice([1, 3, 63, 64, 65, 200])
        scores.append(process_steps(model, steps[:batch_size]))
        model.explain()
        state, model, steps = model.dump_state(), model.clone(), steps[batch_size:]
        model.load_state(state)
    return model, np.concatenate(scores)


def delay_labels(examples, delay):
    """Return steps that predict each example, and repeat it with its label `delay` examples later."""
    steps = []
    for index, (x, _) in enumerate(examples):
        steps += [(x, None), *examples[max(index - delay, 0) : max(index - delay + 1, 0)]]
    return steps


def make_flag_rules(rule_count):
    return [f"f{index} > 0" for index in range(rule_count)]


def make_flag_features(rule_indices):
    """Return features on which exactly the rules of `make_flag_rules` at `rule_indices` fire."""
    return {f"f{index}": 1 for index in rule_indices}
