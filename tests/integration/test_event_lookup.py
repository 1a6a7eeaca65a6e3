import urllib.parse

import httpx2

from tests.support.specs import ALWAYS_TRUE, make_spec


def test_id_with_special_characters_is_found_over_http(service, client):
    client.put_spec("s", make_spec([ALWAYS_TRUE]))
    for event_id in ("a", "a\nb", "a\n", "\r\n", "a/b?c#d%"):
        client.predict("s", {}, id=event_id, timeout=60)
        response = httpx2.get(f"{service}/v1/streams/s/events/{urllib.parse.quote(event_id, safe='')}")
        assert response.json()["id"] == event_id
