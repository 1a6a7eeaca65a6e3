import concurrent.futures

from tests.support.specs import ALL_LEARNERS, make_spec

URL = "/v1/streams/s"


def make_rule_spec(rule_name):
    return make_spec(ALL_LEARNERS, rules=[{"name": rule_name, "when": "a > 0", "then": "block"}])


def test_only_one_of_concurrent_edits_with_same_etag_succeeds(http_client):
    headers = {"If-Match": http_client.get(URL).headers["ETag"]}

    def put_rule(author):
        return http_client.put(URL, json=make_rule_spec(author), params={"author": author}, headers=headers)

    with concurrent.futures.ThreadPoolExecutor() as executor:
        responses = dict(zip("abcd", executor.map(put_rule, "abcd"), strict=True))
    assert sorted(response.status_code for response in responses.values()) == [200, 412, 412, 412]
    (author,) = [author for author, response in responses.items() if response.is_success]
    current = http_client.get(URL)
    assert current.json() == make_rule_spec(author)
    assert current.headers["ETag"] == responses[author].headers["ETag"] == '"2"'
    latest, first = http_client.get(f"{URL}/specs").json()["specs"]
    assert (latest["author"], first["author"]) == (author, None)
    assert [(item["path"], item["change"]) for item in latest["difference"]] == [(f"rules.{author}", "added")]


def test_if_match_formats(http_client):
    for url, etag, expected_status in [
        *[(URL, etag, 200) for etag in ('"1"', 'W/"1"', "1", "*")],
        *[(URL, etag, 412) for etag in ('"0"', '"2"', '"stale"', "", f'"{10**30}"')],
        ("/v1/streams/new", '"1"', 412),
        ("/v1/streams/new", "*", 412),
        ("/v1/streams/new", '"0"', 201),
    ]:
        response = http_client.put(url, json=make_spec(ALL_LEARNERS), headers={"If-Match": etag})
        assert response.status_code == expected_status, (url, etag)


def test_rollback_adds_version_with_earlier_spec(http_client):
    def roll_back(version, **arguments):
        return http_client.post(f"{URL}/rollback", json={"version": version}, **arguments)

    http_client.put(URL, json=make_rule_spec("new"))
    assert roll_back(1, params={"dry_run": True}).json()["removed"] == ["new"]
    assert roll_back(1, headers={"If-Match": '"1"'}).status_code == 412
    assert [roll_back(version).status_code for version in (9, 0, "1")] == [404, 422, 422]
    assert roll_back(1, params={"author": "lead"}).headers["ETag"] == '"3"'
    assert http_client.get(URL).json() == make_spec(ALL_LEARNERS)
    versions = http_client.get(f"{URL}/specs", params={"before": 4, "limit": 2}).json()["specs"]
    assert [(version["version"], version["author"]) for version in versions] == [(3, "lead"), (2, None)]
