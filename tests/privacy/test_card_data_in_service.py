import json
import re

import httpx2
import pandas as pd
import pytest

from stream_learner import Client, Engine
from stream_learner.errors import MessageError, StateError
from stream_learner.privacy.hash_key import HASH_KEY_VARIABLE, KeyReference
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys
from tests.privacy.scenarios import CARD_SPEC
from tests.support.card_data import MASTERCARD, TOKEN_PATTERN, VISA, find_locations, read_redis_contents
from tests.support.services import run_worker
from tests.support.waiting import wait_until_drained

CVV = "cvv"


def test_a_client_masks_before_redis_and_the_worker_masks_direct_input(
    client, redis_url, redis_client, compiled_kernels, tmp_path
):
    client.put_spec("cards", CARD_SPEC)
    client.send("cards", {"id": "a", "x": {"card_number": "4111 1111 1111 1111", "card": {CVV: "739"}}})
    client.send("cards", pd.DataFrame({"id": ["b"], "card_number": [int(VISA)], CVV: [739]}))
    client.send("cards", {"id": "a", "y": False, "source": "review", "note": f"holder of {VISA} confirmed"})
    assert not find_locations(read_redis_contents(redis_url, "cards"), VISA, MASTERCARD, CVV)

    x = {"card_number": int(VISA), CVV: 7391}
    lines = [
        {"id": "c", "x": x},
        {"id": "c", "x": x | {"amount": 1}},
        {"id": "d", "x": x | {"amount": "abc"}},
    ]
    for data in [*map(json.dumps, lines), f"e,{VISA},7391"]:
        redis_client.xadd(StreamKeys("cards").input, {"data": data})
    with run_worker(redis_url):
        assert wait_until_drained(client, "cards")["rejected"] == 3
        assert (
            client.predict("cards", {"card_number": MASTERCARD, CVV: 1234}, timeout=60)["decision"]
            == "review"
        )
    assert client.event("cards", "c")["reasons"] == ["velocity"]
    assert re.fullmatch(TOKEN_PATTERN, client.event("cards", "c")["x"]["card_number"])
    assert not find_locations(read_redis_contents(redis_url, "cards"), VISA, MASTERCARD, CVV, ",7391")

    client.snapshot("cards", tmp_path / "cards.model")
    assert Engine.load(tmp_path / "cards.model").predict({"card_number": VISA})["reasons"] == ["velocity"]


@pytest.mark.parametrize("redis_url", ["redis"], indirect=True)
def test_a_request_that_gets_a_422_stores_no_values_and_its_id_has_the_reason(service, client, redis_client):
    client.put_spec("cards", CARD_SPEC)
    x, base_url = {"email": "private@example.com", "amount": "private text"}, f"{service}/v1/streams/cards"
    requests = [
        ("predict", {"id": "a", "x": x}, "feature 'amount' must be a number"),
        ("predict", {"id": "b", "x": x, "unit": 1}, "unknown field `unit`"),
        ("predict", {"id": "c", "x": {"email": x["email"]}, "t": 1e11}, "in the future"),
        ("events", [{"id": "d", "x": {}}, {"id": "e", "x": x}], "line 2: feature 'amount' must be a number"),
        ("labels", {"id": "f", "x": {"email": x["email"]}}, "`y` or `action` is required"),
    ]
    with redis_client.monitor() as monitor:
        for route, body, reason in requests:
            response = httpx2.post(f"{base_url}/{route}", json=body, timeout=60)
            assert response.status_code == 422 and reason in response.json()["detail"]
            wait_until_drained(client, "cards")
            for message in body if isinstance(body, list) else [body]:
                detail = httpx2.get(f"{base_url}/events/{message['id']}", timeout=60).json()["detail"]
                assert "was rejected" in detail and reason in detail
        redis_client.echo("end of test")
        while "end of test" not in (command := monitor.next_command()["command"]):
            assert "private" not in command
    assert [line["id"] for line in client.rejected("cards")["rejected"]] == ["c", "a"]
    with pytest.raises(MessageError, match=r"got '411111\*{6}1111'"):
        client.predict("cards", {"amount": "4111 1111 1111 1111"}, timeout=60)


def test_each_process_must_have_the_key_of_the_server(redis_url, redis_client, monkeypatch, tmp_path):
    def get_token():
        with Client(redis_url) as client:
            return client._connection.masker.mask_value("pan", VISA)

    token, hash_key = get_token(), RedisConnection(redis_url, 60).hash_key
    key = hash_key.read_reference().key
    monkeypatch.setenv(HASH_KEY_VARIABLE, "another key")
    hash_key.register_reference(KeyReference.from_setting("another key"))
    with pytest.raises(StateError, match="is another key"):
        get_token()

    monkeypatch.setenv(HASH_KEY_VARIABLE, key)
    hash_key.register_reference(KeyReference.from_setting(key))
    assert get_token() == token
    assert not find_locations(read_redis_contents(redis_url, "cards"), key)
    monkeypatch.delenv(HASH_KEY_VARIABLE)
    with pytest.raises(StateError, match="is not set"):
        get_token()

    (tmp_path / "hash-key").write_text(key)
    hash_key.register_reference(KeyReference.from_directory(tmp_path))
    assert get_token() == token
