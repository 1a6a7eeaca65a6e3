import json
import re

import polars as pl
import pytest

from stream_learner import Engine, replay
from stream_learner.errors import StateError
from stream_learner.privacy.hash_key import HASH_KEY_VARIABLE, get_data_directory
from tests.privacy.scenarios import CARD_SPEC
from tests.support.card_data import MASTERCARD, TOKEN_PATTERN, VISA, find_locations, read_file_contents


def test_profiles_rules_and_lists_work_on_tokens_and_the_saved_file_has_no_card_data(tmp_path):
    engine = Engine(CARD_SPEC)
    assert engine.predict({"card_number": int(VISA), "cvv": "73917"}, id="a")["decision"] == "allow"
    assert engine.predict({"card_number": VISA, "cvv": "73917"}, id="a")["decision"] == "allow"  # a retry
    engine.send(pl.DataFrame({"id": ["b"], "card_number": [int(VISA)], "cvv": [73917]}))
    assert engine.predict({"card_number": "5555 5555 5555 4444"})["reasons"] == ["literal"]
    assert re.fullmatch(TOKEN_PATTERN, engine.event("b")["x"]["card_number"])
    assert "cvv" not in engine.event("b")["x"]
    engine.update_list("stolen", add=["5555-5555-5555-4444", "1700000000004"])
    assert engine.predict({"card_number": MASTERCARD})["reasons"][0] == "listed"
    assert engine.predict({"order_id": 1700000000004})["reasons"] == ["listed"]
    assert len(engine.get_list("stolen", search=MASTERCARD)["values"]) == 1

    engine.save(tmp_path / "cards.model")
    key = (get_data_directory() / "hash-key").read_text()
    assert not find_locations(read_file_contents(tmp_path), VISA, MASTERCARD, "cvv", key)
    loaded = Engine.load(tmp_path / "cards.model")
    assert loaded.predict({"card_number": "4111-1111-1111-1111"})["reasons"] == ["velocity"]
    assert loaded.update_list("stolen", remove=[int(MASTERCARD)])["removed"] == 1


def test_a_numeric_card_feature_keeps_its_range_and_equality():
    rules = [{"name": "visa", "when": f"pan >= 4e15 and pan == {VISA}", "then": "block"}]
    engine = Engine(CARD_SPEC | {"rules": rules})
    assert engine.predict({"pan": int(VISA)}, id="a")["decision"] == "block"
    assert engine.event("a")["x"]["pan"] != int(VISA)
    assert engine.predict({"pan": 4111111111111129})["decision"] == "allow"


def test_a_saved_stream_needs_its_key_only_for_card_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv(HASH_KEY_VARIABLE, "first key")
    Engine(CARD_SPEC).save(tmp_path / "cards.model")
    monkeypatch.setenv(HASH_KEY_VARIABLE, "second key")
    engine = Engine.load(tmp_path / "cards.model")
    with pytest.raises(StateError, match=f"{HASH_KEY_VARIABLE} is another key"):
        engine.predict({"card_number": VISA})
    assert engine.predict({"card_number": "c7"})["decision"] == "allow"
    assert not get_data_directory().exists()


@pytest.mark.parametrize("convert_number", [str, int])
def test_a_default_spec_and_its_report_have_no_card_data(convert_number, tmp_path):
    rows = [
        {
            "pan": convert_number([VISA, MASTERCARD][index % 2]),
            "cvv": 739 + index % 2,
            "amount": index % 97 + 0.5,
        }
        | {"y": index % 97 > 72}
        for index in range(300)
    ]
    result = replay(pl.DataFrame(rows), "y", rules_only=True)
    assert list(result.spec.features) == ["amount"]
    assert result.left_out.keys() == {"pan", "cvv"}
    result.engine.save(tmp_path / "cards.model")
    (tmp_path / "result.json").write_text(json.dumps([result.metrics, result.experts, result.notes]))
    assert not find_locations(read_file_contents(tmp_path), VISA, MASTERCARD, "cvv")
