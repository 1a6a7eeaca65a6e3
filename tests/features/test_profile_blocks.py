"""The optional profile features: a number's history, distinct values and locations."""

import pickle
import random

import numpy as np
import pytest

from stream_learner.errors import InvalidInput
from stream_learner.features.aggregates.distinct_values import TABLE_SIZE
from stream_learner.features.aggregates.state import encode_states
from stream_learner.features.profile_layouts import Layout
from stream_learner.features.profiles import Profile
from tests.features.profile_scenarios import CARD, compute_features
from tests.reference.profiles import HOUR_MS, compute_optional_features

HALF_LIVES = {"1h": HOUR_MS, "1d": 24 * HOUR_MS}
DEFINITION = CARD | {"distinct": ["shop"], "location": ["lat", "lon"]}
OPTIONAL_FEATURES = [
    name
    for name in Profile(**DEFINITION).available_features
    if name not in Profile(**CARD).features and "trend" not in name
]
SHOPS = CARD | {"numbers": [], "distinct": ["shop"]}


def generate_events(seed, event_count, key_count, shop_count):
    rng = random.Random(seed)
    return [
        {
            "t": 1000 * rng.randrange(-40_000, 40_000),
            "card": rng.randrange(key_count),
            "amount": rng.choice([None, 0, 5, -20, rng.uniform(1, 99), rng.uniform(1, 999)]),
            "shop": None if rng.random() < 0.1 else f"shop{rng.randrange(shop_count)}",
            "lat": None if rng.random() < 0.3 else rng.uniform(-90, 90),
            "lon": rng.uniform(-180, 180),
        }
        for _ in range(event_count)
    ]


def predict_events(events, definition, batch_size=1000):
    features = compute_features(
        events, [(index, True, None) for index in range(len(events))], batch_size, definition
    )
    return [{name.removeprefix("card."): value for name, value in x.items()} for x in features]


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(("key_count", "shop_count"), [(30, 3), (4, 10), (1, 2 * TABLE_SIZE)])
def test_features_match_reference_for_any_order_and_batch_size(is_sorted, key_count, shop_count):
    events = generate_events(key_count, 250, key_count, shop_count)
    events = sorted(events, key=lambda event: event["t"]) if is_sorted else events
    definition = DEFINITION | {"features": OPTIONAL_FEATURES}
    features = predict_events(events, definition)
    for index, event in enumerate(events):
        earlier_events = [earlier for earlier in events[:index] if earlier["card"] == event["card"]]
        expected = compute_optional_features(event, earlier_events, HALF_LIVES)
        assert features[index] == pytest.approx(expected, rel=1e-6, abs=1e-9)
    assert predict_events(events, definition, 3) == features


@pytest.mark.parametrize("shop_count", [200, 2000, 10**9])
def test_distinct_count_is_estimated_when_the_tables_are_full(shop_count):
    events = sorted(generate_events(0, 6000, 1, shop_count), key=lambda event: event["t"])
    features, expected = (
        predict_events(events, SHOPS)[-1],
        compute_optional_features(events[-1], events[:-1], HALF_LIVES),
    )
    for name in ("shop_distinct_1h", "shop_distinct_1d"):
        assert features[name] == pytest.approx(expected[name], rel=0.4)


def test_trend_divides_a_short_mean_by_the_longest():
    events = [
        {"t": hours * HOUR_MS, "card": 1, "amount": amount} for hours, amount in [(0, 10), (24, 40), (24, 1)]
    ]
    features = predict_events(events, CARD | {"features": ["amount_trend_1h"]})
    assert features == [{}, {"amount_trend_1h": 1}, {"amount_trend_1h": pytest.approx(40 / 30)}]


def test_expired_key_restarts_every_block():
    event = {"card": 1, "amount": 5, "shop": "a", "lat": 1, "lon": 1}
    features = predict_events([event | {"t": days * 24 * HOUR_MS} for days in (0, 0, 11, 11)], DEFINITION, 1)
    assert features[2:] == features[:2]
    assert (features[0]["shop_is_new"], features[1]["shop_is_new"], features[1]["amount_previous"]) == (
        1,
        0,
        5,
    )


@pytest.mark.parametrize("location", [(0, 0), (91, 5), (5, np.inf), (5, None)])
def test_invalid_location_is_skipped(location):
    events = [
        {"t": 0, "card": 1, "amount": 1, "shop": "a", "lat": lat, "lon": lon}
        for lat, lon in [(1, 0), location, (2, 0)]
    ]
    distances = [x.get("distance_km") for x in predict_events(events, DEFINITION)]
    assert distances == [None, None, pytest.approx(111.195, abs=0.001)]


def test_edit_keeps_the_unchanged_blocks():
    old, new = Profile(**DEFINITION), Profile(**CARD | {"numbers": ["fee"], "distinct": ["country", "shop"]})
    states = np.random.default_rng(0).random((1, old.layout.width))
    converted = new.layout.convert_states(encode_states(states), Layout.decode(old.layout.encode()))
    old_blocks = old.layout.split_blocks(states)
    for block, values in new.layout.split_blocks(converted).items():
        assert (values == (old_blocks[block] if block.inputs == ("shop",) else 0)).all()


def test_stored_layout_is_stable():
    profile = pickle.loads(pickle.dumps(Profile(**DEFINITION)))
    blocks = b'[["history",["amount"]],["location",["lat","lon"]],["distinct",["shop"]]]'
    assert profile.layout.encode() == b'[["amount"],[3600000,86400000],' + blocks + b"]"
    assert pickle.loads(pickle.dumps(profile.layout)) == profile.layout
    assert profile.layout.width == 42 + 11 + 4 + 68


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"location": ["lat"]}, "a latitude and a longitude"),
        ({"distinct": ["card"]}, "'card' cannot be in both `by` and `distinct`"),
        ({"distinct": ["amount"]}, "'amount' cannot be in both `distinct` and `numbers`"),
        ({"features": ["distance_km"]}, "`features` lists 'distance_km'"),
    ],
)
def test_invalid_definition_is_rejected(keys, message):
    with pytest.raises(InvalidInput, match=message):
        Profile(**CARD | keys)
