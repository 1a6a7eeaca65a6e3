import itertools
import pickle
import random

import numpy as np
import pytest

from stream_learner.features.aggregates.state import RECENT_LABEL_COUNT
from stream_learner.features.profile_layouts import Layout
from stream_learner.features.profiles import Profile
from tests.features.profile_scenarios import (
    CARD,
    compute_expected_features,
    compute_features,
    generate_scenario,
)
from tests.reference.profiles import HOUR_MS


@pytest.mark.parametrize("seed", range(20))
def test_features_match_reference_for_any_batch_size(seed):
    events, updates = generate_scenario(seed)
    features = compute_features(events, updates, len(updates))
    for actual, expected in zip(features, compute_expected_features(events, updates), strict=True):
        assert actual == pytest.approx(expected, rel=1e-6, abs=1e-9)
    assert compute_features(events, updates, 1) == compute_features(events, updates, 7) == features


@pytest.mark.parametrize("seed", range(20))
def test_features_of_out_of_order_events_match_reference(seed):
    events, updates = generate_scenario(seed)
    times = random.Random(seed).sample([event["t"] for event in events], len(events))
    events = [event | {"t": time} for event, time in zip(events, times, strict=True)]
    features = compute_features(events, updates, len(updates))
    for actual, expected in zip(features, compute_expected_features(events, updates), strict=True):
        assert actual == pytest.approx(expected, rel=1e-6, abs=1e-9)
    assert compute_features(events, updates, 1) == features


@pytest.mark.parametrize("seed", range(10))
def test_sums_do_not_depend_on_arrival_order(seed):
    rng = random.Random(seed)
    events = [
        {
            "t": rng.randrange(-9 * HOUR_MS, 9 * HOUR_MS),
            "card": 1,
            "amount": rng.random(),
            "y": index % 5 == 0,
        }
        for index in range(30)
    ]

    def compute_final_sums(ordered_events):
        ordered_events = [*ordered_events, {"t": 10 * HOUR_MS, "card": 1, "amount": 1, "y": None}]
        updates = [(index, True, event["y"]) for index, event in enumerate(ordered_events)]
        features = compute_features(ordered_events, updates, 7)[-1]
        return {name: value for name, value in features.items() if "streak" not in name}

    expected = compute_final_sums(sorted(events, key=lambda event: event["t"]))
    assert compute_final_sums(rng.sample(events, len(events))) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("time_days", "watermark_days", "timer_days", "is_restarted"),
    [
        (100, 110, 110, False),
        (100, 111, 111, True),  # a late event finds its key expired, whether or not it has been deleted
        (111, 100, 100, True),  # the event is ahead of the watermark
        (80, 100, 100, False),  # a very late event keeps the key's state
        (90, 90, 100, False),  # the watermark has returned to history
        (89, 89, 100, True),
        (95, 95, 111, True),
    ],
)
def test_key_restarts_when_idle_or_ahead_of_watermark(time_days, watermark_days, timer_days, is_restarted):
    day_ms, event = 24 * HOUR_MS, {"card": 1, "amount": 1}
    clocks = {
        "t": time_days * day_ms,
        "watermark": watermark_days * day_ms,
        "timer_time": timer_days * day_ms,
    }
    events = [event | {"t": 100 * day_ms}, event | clocks]
    features = compute_features(events, [(0, True, None), (1, True, None)], 1)
    assert (features[1]["card.count_1d"] == 0) == is_restarted


@pytest.mark.parametrize("positive_rate", [0.1, 0.5, 0.97])
def test_frequent_key_differs_from_reference_only_by_a_shorter_streak(positive_rate):
    events, updates = generate_scenario(1, event_count=300, key_count=1, positive_rate=positive_rate)
    features = compute_features(events, updates, 50)
    for actual, expected in zip(features, compute_expected_features(events, updates), strict=True):
        is_short = expected.get("card.streak", 0) < RECENT_LABEL_COUNT
        for name in ("card.streak", "card.streak_age"):
            assert actual.get(name, 0) <= expected.get(name, 0)
            if is_short:
                assert actual.get(name) == expected.get(name)
            actual.pop(name, None), expected.pop(name, None)
        assert actual == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_long_streak_is_exact_when_labels_arrive_in_order():
    events = [{"t": 1000 * index, "card": 1, "amount": 1} for index in range(60)]
    updates = [(index, True, index not in (3, 40)) for index in range(60)]
    features, expected = compute_features(events, updates, 9), compute_expected_features(events, updates)
    assert [x["card.streak"] for x in features] == [x["card.streak"] for x in expected]
    assert (features[40]["card.streak"], features[40]["card.streak_age"]) == (36, 36)


@pytest.mark.parametrize("seed", range(5))
def test_later_events_and_labels_do_not_change_earlier_features(seed):
    events, updates = generate_scenario(seed, key_count=4)
    split = next(index for index, update in enumerate(updates) if update[:2] == (70, True))
    changed_events = events[:71] + [event | {"card": 1, "amount": 1e6} for event in events[71:]]
    changed_updates = updates[:split] + [(*update[:2], not update[2]) for update in updates[split:]]
    features = compute_features(events, updates, 1000)
    changed_features = compute_features(changed_events, changed_updates, 1000)
    assert features[:71] == changed_features[:71]
    assert features[71:] != changed_features[71:]


def test_composite_keys_do_not_collide():
    keys = [("a", "b,c"), ("a,b", "c"), ("a", None), ("a", "b,c")]
    events = [{"t": 0, "amount": 1, "card": card, "country": country} for card, country in keys]
    updates = [(index, True, None) for index in range(4)]
    features = compute_features(events, updates, 4, CARD | {"by": ["card", "country"]})
    assert [x.get("card.count_1h") for x in features] == [0, 0, None, 1]


def test_expired_key_restarts_and_ignores_labels_of_earlier_events():
    events = [{"t": days * 24 * HOUR_MS, "card": 1, "amount": 1} for days in (0, 10, 21, 21)]
    updates = [(0, True, False), (1, True, False), (2, True, None), (1, False, True), (3, True, None)]
    features = compute_features(events, updates, 2)
    assert [x["card.count_1d"] for x in features] == [0, 2**-10, 0, 1]
    assert "card.since_positive" not in features[3]


def test_mean_ignores_extreme_values():
    events = [{"t": 0, "card": 1, "amount": amount} for amount in (10, np.inf, -1e300, 30, 40)]
    updates = [(index, True, None) for index in range(5)]
    assert compute_features(events, updates, 5)[4]["card.amount_mean_1h"] == 20


@pytest.mark.parametrize(
    ("amounts", "expected_mean"), [((10, -10, 30, -30), 20), ((-10, -30), -20), ((-10, 0), 0), ((-5, 10), 10)]
)
def test_negative_values_are_averaged_only_if_there_is_no_other(amounts, expected_mean):
    for ordered_amounts in itertools.permutations(amounts):
        events = [{"t": 0, "card": 1, "amount": amount} for amount in (*ordered_amounts, 1)]
        features = compute_features(events, [(index, True, None) for index in range(len(events))], 2)
        assert features[-1]["card.amount_mean_1h"] == expected_mean


def test_missing_markers_are_not_keys():
    events = [{"t": 0, "card": card, "amount": 1} for card in ("NULL", "NULL", -1, "2.0", 2)]
    features = compute_features(events, [(index, True, None) for index in range(5)], 5)
    assert [x.get("card.count_1h") for x in features] == [None, None, None, 0, 1]


def test_stored_identifiers_are_stable():
    profile = Profile(**CARD)
    assert (profile.tag, profile.key_prefix) == (2257928940, "54c296c2")
    assert profile.layout.encode() == b'[["amount"],[3600000,86400000]]'
    assert Layout.decode(profile.layout.encode()) == profile.layout


def test_pickled_state_has_stable_keys():
    profile = pickle.loads(pickle.dumps(Profile(**CARD, idle_timeout_ms=10**12)))
    assert profile.__getstate__() == CARD | {
        "format": 3,
        "idle_timeout_ms": 10**12,
        "distinct": [],
        "location": [],
        "features": profile.features,
    }
    layout = pickle.loads(pickle.dumps(profile.layout))
    assert layout.__getstate__() == {
        "numbers": ["amount"],
        "half_lives_ms": [HOUR_MS, 24 * HOUR_MS],
        "blocks": [],
    }
