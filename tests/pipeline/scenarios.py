"""Learners and messages that several pipeline tests share."""

from tests.reference.learners import generate_examples

NOW_MS = 1_700_000_000_000
SMALL_POOLS = [{"name": kind, "kind": kind, "conjunctions": 1} for kind in ("halving", "weighted_majority")]


def make_rule(name, when, then, mode="on"):
    return {"name": name, "when": when, "then": then, "mode": mode}


def generate_class_dependent_delays(count, positive_delay, negative_delay):
    """Return events, and labels delayed by a number of events. With a delay of None, no label arrives."""
    positioned = []
    for index, (x, y) in enumerate(generate_examples(0, count, noise=0.02)):
        positioned.append((index, {"id": index, "x": x}))
        if (delay := positive_delay if y else negative_delay) is not None:
            positioned.append((index + delay + 0.5, {"id": index, "y": y}))
    return [message for _, message in sorted(positioned, key=lambda pair: pair[0])]
