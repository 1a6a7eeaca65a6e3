from stream_learner_api import list_schemas
from tests.support.archived_api import REVIEW_SPEC, assert_matches_schema, open_stream_api

LIST_SPEC = REVIEW_SPEC | {"rules": [{"name": "stolen", "when": "card in lists.stolen", "then": "block"}]}


def test_list_changes_decide_later_events_without_an_archive(redis_url, worker):
    with open_stream_api(redis_url) as api:

        def get_decision(card):
            return api.client.predict("s", {"card": card}, timeout=60)["decision"]

        change = {"add": ["c1", 7, "=c/3"], "ttl": "30d", "author": "analyst"}
        result = api.request_json("POST", "lists/stolen", json=change)
        assert result == {"list": "stolen", "added": 3, "removed": 0, "size": 3, "applied": True}
        api.client.put_spec("s", LIST_SPEC)
        assert list(map(get_decision, ["c1", "c2", "7"])) == ["block", "allow", "block"]
        api.request_json("POST", "lists/stolen", json={"add": ["c2"], "remove": ["c1"]})
        assert list(map(get_decision, ["c1", "c2"])) == ["allow", "block"]
        assert len(api.client.specs("s")) == 2

        index, page = api.request_json("GET", "lists"), api.request_json("GET", "lists/stolen?limit=2")
        assert [(item["name"], item["size"], item["rules"]) for item in index["lists"]] == [
            ("stolen", 3, ["stolen"])
        ]
        values = page["values"] + api.client.get_list("s", "stolen", before=page["next"])["values"]
        assert {item["value"]: item["author"] for item in values} == {
            "c2": None,
            "7": "analyst",
            "=c/3": "analyst",
        }
        assert [item["value"] for item in api.request_json("GET", "lists/stolen?search=C/")["values"]] == [
            "=c/3"
        ]
        assert_matches_schema(index, list_schemas.ListIndex)
        assert_matches_schema(page, list_schemas.ListPage)
        assert_matches_schema(result, list_schemas.ListChangeResult)

        assert "stolen" in api.get_error("DELETE", "lists/stolen", 409)
        api.client.retire_rule("s", "stolen")
        assert api.http.delete("lists/stolen").status_code == 204
        assert "stolen" in api.get_error("GET", "lists/stolen", 404)


def test_invalid_change_names_its_field_and_creates_no_list(redis_url):
    with open_stream_api(redis_url) as api:
        for change, expected_text in [
            ({"add": "c1"}, "add"),
            ({"add": [None]}, "add"),
            ({"added": ["c1"]}, "added"),
            ({"add": ["c1"], "ttl": "soon"}, "soon"),
        ]:
            assert expected_text in api.get_error("POST", "lists/stolen", 422, json=change)
        assert api.request_json("GET", "lists") == {"lists": []}
