"""Seeded, simulated messages and input entries."""

import itertools
import json
import random

from stream_learner.messages.entry import InputEntry
from tests.reference.learners import generate_examples


def make_entry(time, *messages):
    lines = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in messages]
    return InputEntry(b"%d-0" % time, time, b"\n".join(lines) or None)


def make_spec_entry(time, document):
    return InputEntry(b"%d-0" % time, time, spec=json.dumps(document).encode())


def add_cards(messages):
    for message in messages:
        if isinstance(message, dict) and "x" in message:
            message["x"]["card"] = message["id"] ** 2 % 29
    return messages


def generate_delayed_labels(seed, count, spread=30):
    """Return events in order, each followed by its label up to `spread` events later."""
    rng, positioned = random.Random(seed), []
    for index, (x, y) in enumerate(generate_examples(seed, count)):
        positioned.append((index, {"id": index, "x": x}))
        positioned.append((index + rng.uniform(0.1, spread), {"id": index, "y": y}))
    return [message for _, message in sorted(positioned, key=lambda pair: pair[0])]


def generate_irregular_messages(seed, count, spread=30):
    """Add duplicates, contradictions, corrections, lost messages, early labels and invalid JSON."""
    rng, messages = random.Random(seed), []
    for message in generate_delayed_labels(seed, count, spread):
        other_id = max(0, message["id"] + rng.randint(-3 * spread, spread))
        extras = [message, {"id": other_id, "y": True}, {"id": other_id, "y": None}, b"{oops"]
        variants = [[], *([message, extra] for extra in [*extras, {"id": other_id, "x": {"a": 9}}])]
        corrections = ({"y": y, "revision": rng.randint(1, 2)} for y in (True, False, False, None))
        variants += [
            [message, {"id": rng.choice([other_id, message["id"]])} | fields] for fields in corrections
        ]
        messages += rng.choice(variants) if rng.random() < 0.2 else [message]
    return messages


def generate_irregular_entries(seed, count, start=1, with_times=False, with_cards=False):
    """Group irregular messages into entries. `with_times` gives each a `t`, so an entry can span a window."""
    rng, messages = random.Random(seed), generate_irregular_messages(seed, count)
    if with_cards:
        messages = add_cards(messages)
    if with_times:
        times = itertools.accumulate(rng.choice([0, 0, 1, 3, -2, 2]) for _ in messages)
        messages = [
            message | {"t": time / 1000} if isinstance(message, dict) else message
            for message, time in zip(messages, times, strict=True)
        ]
    entries, time = [], start
    while messages:
        size, time = rng.choice([1, 1, 2, 300 if with_times else 7]), time + rng.choice([1, 2, 5])
        entries.append(make_entry(time, *messages[:size]))
        del messages[:size]
    return entries
