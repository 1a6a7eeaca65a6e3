"""Simulated traffic that moves a stream's event time in every way, with verdicts and actions."""

import itertools
import random

from stream_learner.pipeline.watermark import CONFIRMING_MESSAGES
from tests.support.traffic import add_cards, generate_irregular_messages, make_entry

DAY = 86_400
HISTORY_START, HISTORY_SECONDS = 1_000_000_000, 4 * DAY
LIVE_MESSAGE_COUNT, JUMP_SECONDS = 3, 60 * DAY


def generate_jumping_entries(seed, event_count):
    """Return a history that follows a few live messages, and in which some events are late.

    Halfway, a run of messages confirms a jump of the clock, and the history then resumes. The last messages
    jump again, but are too few to confirm that: ticks must confirm it, and fire the timers.
    """
    rng = random.Random(seed)
    messages = list(_add_verdicts_and_actions(rng, add_cards(generate_irregular_messages(seed, event_count))))
    jump_indices = range(len(messages) // 2, len(messages) // 2 + 3 * CONFIRMING_MESSAGES // 2)
    for index, message in enumerate(messages):
        if isinstance(message, dict) and index >= LIVE_MESSAGE_COUNT:
            lateness = rng.randrange(DAY) if rng.random() < 0.1 else 0
            jump = JUMP_SECONDS if index in jump_indices else 0
            time = HISTORY_START + HISTORY_SECONDS * index // len(messages) + jump - lateness
            messages[index] = message | {"t": time}
    messages += [
        {"id": f"last-{index}", "x": {"a": 1}, "t": HISTORY_START + 3 * JUMP_SECONDS} for index in range(5)
    ]
    return [make_entry(0, *group) for group in itertools.batched(messages, 7, strict=False)]


def _add_verdicts_and_actions(rng, messages):
    for message in messages:
        if not isinstance(message, dict):
            yield message
            continue
        action = {"action": rng.choice(["allowed", "blocked"])}
        yield message | action if "x" in message and rng.random() < 0.1 else message
        if "x" in message and rng.random() < 0.2:
            verdict = {"y": rng.random() < 0.5, "source": "review", "reviewer": "simulated"}
            yield {"id": max(0, message["id"] - rng.randrange(10))} | rng.choice([verdict, action])
