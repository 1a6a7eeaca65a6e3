"""Seeded events and labels for the profile tests. An update is (event index, is prediction, label)."""

import random

import numpy as np

from stream_learner.features.aggregates.kernel import EVENT_UPDATE
from stream_learner.features.aggregates.sums import NO_LABEL
from stream_learner.features.profile_updater import ProfileUpdater
from stream_learner.features.profiles import Profile
from stream_learner.features.rows import FeatureRows, build_rows
from tests.reference.profiles import HOUR_MS, compute_profile_features

CARD = {"name": "card", "by": ["card"], "numbers": ["amount"], "half_lives": ["1h", "1d"]}


def generate_scenario(seed, event_count=150, key_count=25, positive_rate=0.4):
    """Return events and updates, with labels that arrive late and out of order, and are corrected."""
    rng, time, events, updates = random.Random(seed), 0, [], []
    for index in range(event_count):
        time += rng.choice([0, 1000, HOUR_MS // 3, HOUR_MS])
        card = rng.choice([None, *range(key_count), *map(str, range(key_count))])
        events.append({"t": time, "card": card, "amount": rng.choice([None, 0, rng.uniform(1, 99), 5])})
        updates.append((index, True, rng.choice([None, None, rng.random() < positive_rate])))
        for _ in range(rng.randrange(3)):
            updates.append((rng.randint(max(0, index - 60), index), False, rng.random() < positive_rate))
    return events, updates


def compute_features(events, updates, batch_size, definition=CARD):
    """An event's `watermark` defaults to the latest time so far, and its `timer_time` to its watermark."""
    latest_times = np.maximum.accumulate([event["t"] for event in events])
    watermarks = [event.get("watermark", time) for event, time in zip(events, latest_times, strict=True)]
    profile, states, labels = Profile(**definition), {}, {}
    numbers = {name: np.array([event[name] for event in events], float) for name in profile.numeric_inputs}
    keys = {name: [event[name] for event in events] for name in profile.category_inputs}
    rows = build_rows(len(events), numbers, keys)
    updater = ProfileUpdater([profile], rows.numeric_names, profile.feature_names, None)
    output = np.empty((len(events), len(profile.feature_names)))
    for start in range(0, len(updates), batch_size):
        records = []
        for index, is_prediction, y in updates[start : start + batch_size]:
            old_label, labels[index] = labels.get(index, NO_LABEL), NO_LABEL if y is None else int(y)
            clocks = watermarks[index], events[index].get("timer_time", watermarks[index])
            records.append(
                (index, events[index]["t"], index, is_prediction, old_label, labels[index], *clocks)
            )
        batch = np.array(records, EVENT_UPDATE)
        changes = updater.update_profiles(rows, batch, output, lambda keys: list(map(states.get, keys)))
        states.update(changes.states)
    predicted = [index for index, is_prediction, _ in updates if is_prediction]
    return list(FeatureRows(profile.feature_names, output[predicted]))


def compute_expected_features(events, updates):
    events = [event | {"y": None} for event in events]
    for index, is_prediction, y in updates:
        card = events[index]["card"]
        if is_prediction:
            earlier_events = [event for event in events[:index] if str(event["card"]) == str(card)]
            yield {} if card is None else compute_profile_features(events[index], earlier_events)
        events[index]["y"] = y
