import datetime
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from river import checks, linear_model, preprocessing

from stream_learner.errors import InvalidInput, StateError
from stream_learner.features.profile_transformer import Profiles
from tests.features.profile_scenarios import CARD, compute_expected_features, generate_scenario
from tests.reference.profiles import HOUR_MS


def test_features_match_reference_with_immediate_labels():
    events, _ = generate_scenario(3)
    updates = [(index, True, [None, True, False][index % 3]) for index in range(len(events))]
    profiles = Profiles([CARD], time="t")
    for event, (_, _, y), expected in zip(
        events, updates, compute_expected_features(events, updates), strict=True
    ):
        time = datetime.datetime.fromtimestamp(event["t"] / 1000, datetime.UTC)
        x = event | {"t": time.replace(tzinfo=None)}
        profiles.transform_one(x)
        other_features = {"amount": event["amount"], "time.hour": time.hour, "time.weekday": time.weekday()}
        assert profiles.transform_one(x) == pytest.approx(expected | other_features)
        profiles.learn_one(x, y)
        profiles = pickle.loads(pickle.dumps(profiles))


def make_event(second, card="c", amount=1):
    return {"t": second, "card": card, "amount": amount}


def select_profile_features(features):
    return {name: value for name, value in features.items() if name.startswith("card.")}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("id_name", [None, "id"])
def test_features_match_reference_with_late_events_and_late_labels(seed, id_name):
    rng, events, updates = random.Random(seed), [], []
    for index in range(120):
        time_ms = index * HOUR_MS // 4 - rng.choice([0, 0, 2 * HOUR_MS])
        events.append({"t": time_ms, "card": rng.randrange(12), "amount": rng.uniform(1, 99)})
        updates.append((index, (index, True, None)))
        updates.append((index + rng.uniform(10, 30), (index, False, rng.random() < 0.3)))
    updates = [update for _, update in sorted(updates)]
    expected_features = list(compute_expected_features(events, updates))
    profiles = Profiles([CARD], time="t", id=id_name)
    for index, is_prediction, y in updates:
        x = events[index] | {"t": events[index]["t"] / 1000, "id": index}
        features = profiles.transform_one(x)
        assert select_profile_features(features) == pytest.approx(expected_features[index])
        assert ("id" in features) == (id_name is None)
        if not is_prediction:
            profiles.learn_one(x, y)
        profiles = pickle.loads(pickle.dumps(profiles))
    assert not profiles.__getstate__()["pending"]["events"]


@pytest.mark.parametrize(("id_name", "expected_counts"), [(None, [0, 0, 0]), ("id", [0, 1, 2])])
def test_identical_events_are_learnt_with_their_features_and_each_counted(id_name, expected_counts):
    profiles = Profiles([CARD], time="t", id=id_name)
    events = [make_event(0) | {"id": index} for index in range(3)] + [make_event(0, "other") | {"id": 3}]
    served_features = [profiles.transform_one(x) for x in events]
    assert [features["card.count_1h"] for features in served_features[:3]] == expected_counts
    for x, features in zip(events, served_features, strict=True):
        assert profiles.transform_one(x) == features
        profiles.learn_one(x, True)
    features = profiles.preview_one(make_event(0) | {"id": 4})
    assert features["card.count_1h"] == features["card.positives_1h"] == 3


def test_identical_events_with_immediate_labels_are_each_counted():
    profiles = Profiles([CARD], time="t")
    for index in range(5):
        assert [profiles.transform_one(make_event(0))["card.count_1h"] for _ in range(3)] == [index] * 3
        profiles.learn_one(make_event(0), False)


def test_distinct_values_and_locations_are_retained_until_the_label():
    profiles = Profiles([CARD | {"distinct": ["shop"], "location": ["lat", "long"]}], time="t")
    events = [
        make_event(second) | {"shop": shop, "lat": 0, "long": longitude}
        for second, shop, longitude in [(0, "a", 10), (60, "b", 11), (120, "a", 13)]
    ]
    served_features = [profiles.transform_one(x) for x in events]
    assert [features["card.shop_is_new"] for features in served_features[1:]] == [1, 0]
    distances_km = [features["card.distance_km"] for features in served_features[1:]]
    assert distances_km == pytest.approx([111.2, 222.4], rel=0.005)  # a degree of the equator is 111.2 km
    profiles = pickle.loads(pickle.dumps(profiles))
    for x, features in zip(events, served_features, strict=True):
        assert profiles.transform_one(x) == features
        profiles.learn_one(x, True)


def test_previews_and_learnt_events_are_not_counted():
    profiles, events = Profiles([CARD], time="t"), [make_event(second) for second in range(20)]
    for x in events:
        profiles.learn_one(x, False)
    expected_features = profiles.preview_one(make_event(30))
    for x in events:
        profiles.transform_one(x)
        profiles.preview_one(x | {"t": 25})
    assert profiles.transform_one(make_event(30)) == expected_features


def test_one_future_event_expires_no_other_key():
    profiles = Profiles([CARD], time="t")
    for x in (make_event(0), make_event(1e9, "other")):
        profiles.transform_one(x)
    assert profiles.transform_one(make_event(3600))["card.count_1h"] == 0.5


def test_memory_is_bounded_without_labels():
    profiles, byte_counts = Profiles([CARD], time="t", max_pending=50), []
    for second in range(901):
        profiles.transform_one(make_event(second, second % 5))
        if second % 300 == 0:
            byte_counts.append(len(pickle.dumps(profiles)))
    assert byte_counts[3] < 1.05 * byte_counts[1]


def test_label_of_evicted_event_warns_and_is_counted_once():
    profiles, events = Profiles([CARD], time="t", max_pending=5), [make_event(second) for second in range(20)]
    control = profiles.clone({"max_pending": 20})
    for x in events:
        assert profiles.transform_one(x) == control.transform_one(x)
    for x in events[:10]:
        profiles.transform_one(x)
        with pytest.warns(RuntimeWarning, match="max_pending=5"):
            profiles.learn_one(x, True)
        control.learn_one(x, True)
    features, expected_features = (model.preview_one(make_event(30)) for model in (profiles, control))
    for name in ("card.count_1h", "card.positives_1h", "card.streak"):
        assert features[name] == expected_features[name]


def test_concurrent_transforms_count_every_event():
    profiles = Profiles([CARD], time="t")
    with ThreadPoolExecutor(4) as executor:
        results = executor.map(profiles.transform_one, [make_event(0, amount=index) for index in range(400)])
        assert sorted(features["card.count_1h"] for features in results) == list(range(400))


def test_skipped_river_checks_pass_with_times_and_binary_labels():
    """The other skipped checks remove the time."""
    profiles = Profiles([CARD], time="t")
    dataset = [(make_event(second, second % 7, second), second % 3 == 0) for second in range(200)]
    names = {name for name in profiles._unit_test_skips() if not name.endswith(("_features", "_constant"))}
    assert len(names) == 8
    for name in names:
        getattr(checks.common, name)(profiles.clone(), dataset)


def test_invalid_id_and_capacity_are_rejected():
    with pytest.raises(InvalidInput, match="'id' must hold the event id"):
        Profiles([CARD], time="t", id="id").transform_one(make_event(0))
    with pytest.raises(InvalidInput, match="`max_pending` must be an integer above 0, got 0"):
        Profiles([CARD], time="t", max_pending=0)
    with pytest.raises(InvalidInput, match="only `max_pending`"):
        Profiles([CARD], time="t").clone({"time": "paid_at"}, include_attributes=True)


def test_pipeline_does_not_leak_the_label_into_features():
    model = Profiles([CARD], time="t") | preprocessing.StandardScaler() | linear_model.LogisticRegression()
    for index in range(50):
        model.learn_one({"t": index, "card": index, "amount": 1}, True)
    assert model[1].means["card.streak"] == model[1].means["card.count_1h"] == 0


def test_expired_keys_are_deleted():
    profiles = Profiles([CARD | {"half_lives": ["1s"]}], time="t")
    byte_counts = []
    for index in range(3001):
        profiles.learn_one({"t": index, "card": index})
        if index % 1000 == 0:
            byte_counts.append(len(pickle.dumps(profiles)))
    assert byte_counts[3] < 1.05 * byte_counts[1]


@pytest.mark.parametrize(
    "change",
    [{"by": []}, {"by": "card"}, {"half_lives": []}, {"half_lives": ["0s"]}, {"numbers": ["card"]}, {"x": 1}],
)
def test_invalid_profile_is_rejected(change):
    with pytest.raises(InvalidInput):
        Profiles([CARD | change], time="t")


@pytest.mark.parametrize("time", [None, "noon", 1.7e12])
def test_invalid_time_is_rejected(time):
    with pytest.raises(InvalidInput, match="'t'"):
        Profiles([CARD], time="t").transform_one({"t": time})


def test_pickled_state_has_stable_keys():
    keys = {
        "format",
        "profiles",
        "time",
        "definitions",
        "states",
        "watermark_ms",
        "event_count",
        "next_cleanup",
        *("id", "max_pending", "pending", "last_learnt", "last_time_ms"),
    }
    assert Profiles([CARD], time="t").__getstate__().keys() == keys


def test_format_2_pickle_loads_with_identical_state():
    """The fixture was trained on the same events, with the last release that wrote format 2."""
    loaded = pickle.loads((Path(__file__).parent / "profiles_format_2.pickle").read_bytes())
    trained = Profiles([CARD], time="t")
    for index in range(30):
        trained.learn_one({"t": 0, "card": index % 2, "amount": index}, index % 7 != 0)
    loaded_state, trained_state = loaded.__getstate__(), trained.__getstate__()
    assert (
        loaded_state.pop("definitions")[0].__getstate__()
        == trained_state.pop("definitions")[0].__getstate__()
    )
    assert loaded_state.pop("last_learnt")[1] == trained_state.pop("last_learnt")[1]
    assert loaded_state == trained_state
    x = {"t": 60, "card": 1, "amount": 5}
    assert loaded.transform_one(x) == trained.transform_one(x)


def test_newer_format_is_rejected():
    profiles = Profiles([CARD], time="t")
    with pytest.raises(StateError, match="format 99"):
        profiles.__setstate__(profiles.__getstate__() | {"format": 99})
