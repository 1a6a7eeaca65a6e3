import itertools
import re
import uuid

import httpx2
import pytest

from stream_learner import Client
from stream_learner.errors import Unavailable
from stream_learner.redis_store.outages import DiagnosedOutage
from stream_learner.reports.views import TABS
from tests.compatibility.recordings import load_recording
from tests.compatibility.streams import restore_stream
from tests.support.services import run_api
from tests.support.specs import ALWAYS_FALSE, make_spec
from tests.support.waiting import wait_until_drained

FORMAT_1_STREAMS = load_recording("format_1/streams-1.msgpack.gz")


@pytest.fixture
def redis_url():
    return f"memory://{uuid.uuid4().hex}"


@pytest.mark.parametrize("name", FORMAT_1_STREAMS)
def test_every_tab_renders_for_format_1_stream(name, redis_url, redis_client, client):
    restore_stream(redis_client, name, FORMAT_1_STREAMS[name]["keys"])
    event_id = client.mistakes(name)["mistakes"][0]["id"]
    with (
        run_api(redis_url) as base_url,
        httpx2.Client(base_url=f"{base_url}/dashboard/panels") as http_client,
    ):
        for tab, learner_name in itertools.product(TABS, client.metrics(name)["learners"]):
            response = http_client.get("/stream", params={"name": name, "tab": tab, "learner": learner_name})
            assert "No worker" in response.json()["panels"]["health"]
        assert f"Event {event_id}" in http_client.get("/event", params={"name": name, "id": event_id}).text


def get_event_text(base_url, event_id):
    response = httpx2.get(f"{base_url}/dashboard/panels/event", params={"name": "s", "id": event_id})
    return " ".join(re.sub("<[^>]*>", " ", response.json()["panels"]["event"]).split()).replace(" .", ".")


def test_event_panel_shows_action_verdict_correction_and_exact_values(client, service):
    client.put_spec("s", make_spec([ALWAYS_FALSE]))
    x = {"a": 1234567.891234, "account": 12345678901234567891, "ratio": 0.12345678901234566}
    verdict = {"id": "t1", "y": False, "source": "review"}
    client.send("s", [{"id": "t1", "x": x, "action": "allowed"}, verdict, {"id": "t1", "y": True}])
    client.send("s", {"id": "t2 ", "x": {}})
    wait_until_drained(client, "s")
    text = get_event_text(service, " t1\t")
    assert "The caller allowed it." in text
    assert "Verdict: negative. By this label, the served prediction was right." in text
    assert "Corrected to positive. By this label, the served prediction was wrong." in text
    assert all(f"{name} {value}" in text for name, value in x.items())
    assert "waiting for its label" in get_event_text(service, "t2 ")


@pytest.mark.parametrize(
    ("error", "expected_detail"),
    [
        (Unavailable("Error 111 connecting"), "The service cannot reach Redis. Check that Redis is running"),
        (DiagnosedOutage("the disk is full"), "the disk is full"),
    ],
)
def test_outage_is_reworded_unless_its_cause_is_known(error, expected_detail, redis_url, monkeypatch):
    def raise_error(client):
        raise error

    monkeypatch.setattr(Client, "streams", raise_error)
    with run_api(redis_url) as base_url:
        response = httpx2.get(f"{base_url}/dashboard/panels/overview")
    assert (response.status_code, response.json()["detail"]) == (503, expected_detail)
