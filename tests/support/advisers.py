"""Synthetic payments, and functions that pass them to an adviser in batches."""

import random

import numpy as np

from stream_learner import Grid
from stream_learner.learners.step_batch import LearnerBatch

PAYMENT_GRID = Grid({"amount": [10, 50], "noise": [0.5]}, {"channel": ["web", "shop"]})


def generate_payments(count, seed=0):
    rng = random.Random(seed)
    xs = [
        {
            "amount": rng.uniform(0, 100),
            "noise": rng.choice([None, rng.random()]),
            "channel": rng.choice(["web", "shop", "phone"]),
        }
        for _ in range(count)
    ]
    return xs, np.array([x["amount"] > 40 and x["channel"] == "web" for x in xs], np.uint8)


def make_batch(model, xs, labels, start=0):
    """Return a batch whose sequence numbers begin at `start`."""
    batch = LearnerBatch.from_dicts(xs, labels.astype(np.uint8).tobytes(), model._schema)
    batch.sequence_numbers = start + np.arange(len(xs))
    return batch


def process_batch(model, xs, labels, start=0):
    return model.process_steps(make_batch(model, xs, labels, start))
