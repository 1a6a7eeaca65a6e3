import pytest

from stream_learner.errors import SpecError
from tests.reference.profiles import compute_distance_km
from tests.support.engine import EngineHarness

EVENT_TIME = 1_700_000_000  # 2023-11-14T22:13:20Z
CARD = {"name": "card", "by": ["card_id"], "numbers": ["amount"]}


def make_spec(rule, **keys):
    learner = {"name": "served", "kind": "weighted_majority", "rules": ["False", rule]}
    return {"unlabelled": "drop", "learners": [learner], **keys}


def send_event(engine, event_id, x):
    """Return the event's features as they were served."""
    engine.arrival_time = max(engine.arrival_time, 1000 * EVENT_TIME)
    return engine.send({"id": event_id, "t": EVENT_TIME, "x": x}).get_event_status(event_id)["x"]


@pytest.mark.parametrize(
    ("x", "expected_age"),
    [
        ({"signup": "2023-11-14T22:12:20Z"}, 60),
        ({"signup": "2023-11-14 23:12:20.5+01:00"}, 59.5),
        ({"signup": "2023-11-15"}, -6400),
        ({"signup": EVENT_TIME - 7}, 7),
        ({"signup": 1000 * (EVENT_TIME - 7)}, 7),
        ({"signup": str(EVENT_TIME - 7)}, 7),
        ({"signup": {"age": 3}}, 3),
        *(
            ({"signup": value}, None)
            for value in ("yesterday", "2023-13-01", "", 12345, True, None, [1], 1e300)
        ),
    ],
)
def test_age_is_computed_from_a_date_unless_it_is_sent(x, expected_age):
    engine = EngineHarness(make_spec("signup.age < 100"))
    assert send_event(engine, "a", x).get("signup.age") == expected_age
    assert not engine.rejected


def test_age_reads_a_date_that_is_also_a_number_of_the_spec():
    engine = EngineHarness(make_spec("signup.age < 100 and signup > 0"))
    assert send_event(engine, "a", {"signup": EVENT_TIME - 7})["signup.age"] == 7


def test_distance_between_two_locations_of_one_event():
    x = {"lat": 51.5, "lon": -0.13, "shop_lat": 40.7, "shop_lon": -74.0}
    engine = EngineHarness(make_spec("trip_km > 500", distances={"trip_km": list(x)}))
    assert send_event(engine, "a", x)["trip_km"] == pytest.approx(compute_distance_km(*x.values()))
    assert "trip_km" not in send_event(engine, "b", x | {"lat": None})


def test_distance_cannot_read_a_derived_feature():
    with pytest.raises(SpecError, match="'trip_km' cannot read 'trip_km'"):
        EngineHarness(make_spec("True", distances={"trip_km": ["trip_km", "b", "c", "d"]}))


def test_rule_adds_an_optional_feature_and_keeps_the_sums():
    engine = EngineHarness(make_spec("amount > 5", profiles=[CARD]))
    send_event(engine, "a", {"card_id": "c", "amount": 1})
    assert "card.amount_previous" not in send_event(engine, "b", {"card_id": "c", "amount": 2})
    engine.change_spec(make_spec("card.amount_previous > 5", profiles=[CARD | {"distinct": ["shop"]}]))
    send_event(engine, "c", {"card_id": "c", "amount": 3, "shop": 7})
    engine.reload()
    x = send_event(engine, "d", {"card_id": "c", "amount": 4, "shop": "7"})
    names = ("count_1h", "amount_previous", "shop_distinct_1d", "shop_is_new")
    assert [x[f"card.{name}"] for name in names] == [3, 3, 1, 0]


def test_features_key_selects_the_features_and_a_rule_adds_to_them():
    engine = EngineHarness(make_spec("card.streak > 5", profiles=[CARD | {"features": ["count_1d"]}]))
    x = send_event(engine, "a", {"card_id": "c", "amount": 1})
    assert {name for name in x if name.startswith("card.")} == {"card.count_1d", "card.streak"}
