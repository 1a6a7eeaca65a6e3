"""Filtering and exporting the mistake and rejection logs."""

import csv
import io

import httpx2
import pytest

from stream_learner.errors import NotFound
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.log_pagination import read_page
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, make_spec
from tests.support.waiting import wait_until_drained


def test_filter_finds_oldest_entries_of_large_log(client, worker, redis_url):
    client.put_spec("s", make_spec([ALWAYS_TRUE, ALWAYS_FALSE]))
    client.send("s", [{"id": id, "x": {}, "y": id < 3} for id in range(50_000)])
    wait_until_drained(client, "s")
    page = client.mistakes("s", served=True)
    assert ([mistake["id"] for mistake in page["mistakes"]], page["next"]) == (["2", "1", "0"], None)
    assert [mistake["line"] for mistake in client.mistakes("s", id="4")["mistakes"]] == [5]

    # With a zero timeout every search ends early, and following the cursors gives the same entries.
    mistakes, cursor, connection = [], 50_001, RedisConnection(redis_url, timeout=30)
    while cursor:
        entries, cursor = read_page(
            connection, StreamKeys("s").mistakes, {"served": True}, cursor, 2, timeout=0
        )
        mistakes += entries
    assert mistakes == page["mistakes"]


def test_rejection_is_found_by_id_with_its_reason(client, redis_client, worker):
    client.put_spec("s", make_spec())
    lines = ['{"id": "é1", "x": {"a": "abc"}}', '{"id": 7, "x": {}, "why": 1}', '{"x": {"id": "é1"}}', "{"]
    redis_client.xadd("sl:{s}:in", {"data": "\n".join(lines)})
    wait_until_drained(client, "s")
    assert [rejection["id"] for rejection in client.rejected("s")["rejected"]] == [None, None, "7", "é1"]
    assert [rejection["line"] for rejection in client.rejected("s", id="é1")["rejected"]] == [1]
    with pytest.raises(NotFound, match=r"rejected: .*why"):
        client.event("s", 7)


def test_export_formats_dates_retractions_and_spreadsheet_ids(client, service):
    def export_rows(**params):
        response = httpx2.get(f"{service}/v1/streams/s/mistakes.csv", params=params)
        return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))[::-1]

    client.put_spec("s", make_spec([ALWAYS_TRUE], unlabelled="negative", settle="1h", enforced=False))
    ids = ["007", "1E5", "1234567890123456789", "42", "t1"]
    client.send("s", [{"id": id, "x": {}, "t": "2024-03-01T10:00:00Z"} for id in ids])
    client.send("s", {"id": "t1", "y": True, "t": "2024-03-02T00:00:00Z"})
    wait_until_drained(client, "s")

    rows = export_rows()
    assert [(row["id"], row["taken_back"]) for row in rows] == [
        *((id, "False") for id in ids),
        ("t1", "True"),
    ]
    assert {(row["predicted_at"], row["labelled_at"]) for row in rows[:5]} == {
        ("2024-03-01 10:00:00.000", "")
    }
    spreadsheet_ids = [row["id"] for row in export_rows(spreadsheet=True)]
    assert spreadsheet_ids[:5] == [*(f"'{id}" for id in ids[:3]), "42", "t1"]


def test_export_escapes_formulas(http_client, client):
    client.send("s", [{"id": id, "x": {}, "y": True} for id in ("=1+1", "a;=1", "\t@x")])
    wait_until_drained(client, "s")
    rows = list(csv.DictReader(io.StringIO(http_client.get("/v1/streams/s/mistakes.csv").text)))
    assert {row["id"] for row in rows} <= {"'=1+1", "a;=1", "'\t@x"}
    assert len(rows) == len(client.mistakes("s")["mistakes"]) > 0
