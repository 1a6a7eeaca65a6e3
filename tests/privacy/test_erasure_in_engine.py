import numpy as np
import pytest

from stream_learner import Engine
from stream_learner.engine.erasure import events, profiles
from stream_learner.errors import InvalidInput, NotFound
from stream_learner.privacy.erased_value import ErasedValue
from stream_learner.state.store import Table
from tests.privacy.scenarios import CARD_SPEC, EMAIL, ERASURE_SPEC, ID_PREFIX, OTHER_EMAIL, generate_payments
from tests.support.card_data import VISA, find_locations, read_file_contents

GAUGES = ("pending", "maturing", "held_back", "reported")


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(events, "RECORDS_PER_STEP", 40)
    monkeypatch.setattr(events, "TIMERS_PER_STEP", 1)
    monkeypatch.setattr(profiles, "KEYS_PER_STEP", 1)


def get_counters(engine):
    return {name: value for name, value in engine.metrics().items() if name not in GAUGES}


def read_saved_contents(engine, directory):
    engine.save(directory / "stream.model")
    return read_file_contents(directory)


def test_a_value_and_its_events_leave_the_state_and_everything_else_stays(tmp_path):
    engine = Engine(ERASURE_SPEC, signing_key="key")
    for start in range(0, 300, 10):
        engine.send(generate_payments(start, start + 10))
    engine.update_list("watched", add=[EMAIL, OTHER_EMAIL])
    engine.send([{"id": "kept-1", "x": {"email": EMAIL}}, {"id": "kept-1", "x": {"amount": 1}}])  # conflicts
    engine.apply(ERASURE_SPEC | {"rules": [ERASURE_SPEC["rules"][0] | {"then": "review"}]})
    counters, kept_event = get_counters(engine), engine.event("kept-1")
    assert find_locations(read_saved_contents(engine, tmp_path), EMAIL)

    assert engine.erase_value("email", EMAIL) == {"erased": 60, "applied": True}

    assert not find_locations(read_saved_contents(engine, tmp_path), EMAIL, ID_PREFIX)
    assert EMAIL not in str([engine.experts(), engine.rejected(), engine.metrics()])
    counters["retired_rules"][0]["when"] = engine.metrics()["retired_rules"][0]["when"]
    assert get_counters(engine) == counters and engine.event("kept-1") == kept_event
    assert len(engine.rejected()) == 1
    assert [item["value"] for item in engine.get_list("watched")["values"]] == [OTHER_EMAIL]
    open_statuses = [
        engine.event(message["id"])["status"]
        for message in generate_payments(0, 300)
        if "kept" in message["id"]
    ]
    assert engine.metrics()["pending"] == len(open_statuses) - open_statuses.count("labelled")
    assert engine.erase_value("email", EMAIL)["erased"] == 0

    engine = Engine.load(tmp_path / "stream.model", signing_key="key")
    for email, is_new in [(EMAIL, True), (OTHER_EMAIL, False)]:
        prediction = engine.predict({"email": email, "shop": "shop0", "amount": 99})
        x = engine.event(prediction["id"])["x"]
        assert (x["person.count_1h"] == 0, x["pair.count_1h"] == 0, x["shop.email_is_new"]) == (is_new,) * 3
        assert x["shop.count_1h"] > 99 and engine.metrics()["rules"]["named"]["fired"] == (not is_new)
    engine.send(generate_payments(300, 600))
    learners = engine.metrics()["learners"].values()
    assert all(
        learner["mistakes"] <= learner["bound"] for learner in learners if learner["bound"] is not None
    )


def test_learners_keep_what_they_have_learnt():
    spec = ERASURE_SPEC | {"profiles": [], "mature": False}
    erased, untouched = (Engine(spec) for _ in range(2))
    for engine in (erased, untouched):
        engine.send(generate_payments(0, 300))
    erased.erase_value("email", EMAIL)
    for message in generate_payments(301, 305):
        assert erased.predict(message["x"], message["id"]) == untouched.predict(message["x"], message["id"])


def test_rows_leave_the_training_sample_and_its_buffer():
    engine = Engine(ERASURE_SPEC | {"mature": False})
    engine.send(messages := generate_payments(0, 300))
    engine.erase_value("email", EMAIL)
    scheduler = engine._get_driver().learner_set.learners["trees"]._scheduler
    is_erased = scheduler._buffered_examples["id"][: scheduler._buffered_count] % 5 == 0
    assert is_erased.any() and np.isnan(scheduler._buffered_rows[: len(is_erased)][is_erased]).all()
    engine.send(generate_payments(300, 400))
    expected = [index for index, message in enumerate(messages) if "y" in message and index % 5]
    assert [number for number in scheduler._sample.metadata["id"] if number < 300] == expected


def test_a_hypothesis_and_a_removed_profile_lose_the_value(tmp_path):
    spec = {"unlabelled": "drop", "learners": [{"name": "find_s", "kind": "find_s"}]}
    engine = Engine(spec | {"profiles": ERASURE_SPEC["profiles"]})
    engine.send({"id": "a", "x": {"email": EMAIL, "shop": "s"}, "y": True})
    engine.apply(spec)
    assert EMAIL in engine.experts()["find_s"]["hypothesis"]
    engine.erase_value("email", EMAIL)
    assert not find_locations(read_saved_contents(engine, tmp_path), EMAIL)


def test_a_number_matches_in_any_form_and_only_in_its_feature():
    profiles = [{"name": "card", "by": ["card_id"]}, {"name": "shop", "by": ["shop_id"]}]
    engine = Engine(CARD_SPEC | {"profiles": profiles, "rules": []})
    values = [7, 7.0, "7", " 7.0", 17, "07"]
    engine.send(
        {"id": index, "x": {"card_id": value, "shop_id": 7, "amount": index}}
        for index, value in enumerate(values)
    )
    assert engine.erase_value("card_id", "7")["erased"] == 4
    assert len(engine._store.tables[Table.PROFILES]) == 3
    assert engine.erase_value("amount", 4)["erased"] == 1
    assert engine.event(5)["x"]["card_id"] == "07"


def test_a_card_is_erased_by_its_clear_number():
    engine = Engine(CARD_SPEC)
    engine.predict({"card_number": VISA}, id="a")
    engine.update_list("stolen", add=[VISA])
    assert engine.erase_value("card_number", "4111 1111 1111 1111")["erased"] == 1
    assert engine.get_list("stolen")["size"] == 0
    with pytest.raises(NotFound):
        engine.event("a")


def test_many_events_take_several_passes_and_their_timers_fire_harmlessly(monkeypatch):
    monkeypatch.setattr(events, "MAX_ERASED_EVENTS", 5)
    engine = Engine(CARD_SPEC | {"unlabelled": "negative", "label_window": "1d", "settle": "1h"})
    engine.send({"id": index, "x": {"shop": index % 2}, "t": index} for index in range(200))
    assert engine.erase_value("shop", 1)["erased"] == 100
    engine.send({"id": f"late{index}", "x": {}, "t": 10_000 + index} for index in range(300))
    assert (engine.metrics()["labelled"], engine.metrics()["pending"]) == (100, 300)


@pytest.mark.parametrize(
    ("feature", "value"), [("", "a"), (None, "a"), ("a", ""), ("a", None), ("a", [1]), ("a", 1e18)]
)
def test_an_invalid_request_is_rejected(feature, value):
    with pytest.raises(InvalidInput, match=r"`feature`|`value`"):
        Engine(CARD_SPEC).erase_value(feature, value)


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("zoë@example.com", r'{"to": "zo\u00EB@example.com"', True),
        ("ann@example.com", '{"email":"joann@example.com"}', False),
        (7, '{"x":{"card_id": 7.0, broken', True),
        (7, '{"x":{"card_id":71,"amount":7}}', False),
        ("c7", r'"{\"card_id\": \"c7\"}"', True),
    ],
)
def test_a_value_is_found_in_text_as_a_whole_word(value, text, expected):
    assert ErasedValue("card_id", value).is_in_text(text) == expected
