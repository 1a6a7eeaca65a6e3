import asyncio
import concurrent.futures
import csv
import io
import threading
import time
import types

import httpx2
import polars as pl
import pytest

from stream_learner import AsyncClient, Client
from stream_learner.archive.stream_archive import StreamArchive
from stream_learner.client import archive_access, archive_methods
from stream_learner.errors import ArchiveNotConfigured, ArchiveUnavailable
from stream_learner_api import archive_schemas, archive_threads
from tests.support.archived_api import assert_matches_schema, open_stream_api
from tests.support.postgres_servers import run_postgres
from tests.support.programs import run_cli
from tests.support.services import run_worker
from tests.support.waiting import wait_until

DAY_SECONDS = 86_400
START_SECONDS = 1_600_041_600  # Monday 2020-09-14
PAYMENTS = [
    {
        "id": f"t{index}",
        "x": {"amount": 10 * index, "country": ["FR", "BR", "=1+1"][index % 3]},
        "t": START_SECONDS + index * DAY_SECONDS // 2,
        **({"y": index % 4 == 1} if index % 2 else {}),
    }
    for index in range(16)
]
ARCHIVE_REQUESTS = [
    ("GET", "events", None),
    ("GET", "events.csv", None),
    ("GET", "segments?by=country", None),
    ("GET", "reviews", None),
    ("GET", "suggestions", None),
    ("POST", "claims", {"reviewer": "a"}),
    ("POST", "backtest", {"when": "amount > 1", "then": "block"}),
]


def read_csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


def test_search_and_export_apply_the_same_filters(api):
    api.send_messages(*PAYMENTS)
    for filters, expected_indices in [
        (dict.fromkeys(["where", "decision", "label", "since", "until"], ""), range(16)),
        ({"where": "country == 'BR' and amount > 10"}, [4, 7, 10, 13]),
        ({"decision": "review", "label": "none"}, [10, 12, 14]),
        ({"label": "true"}, [1, 5, 9, 13]),
        (
            {"label": "false", "since": "2020-09-15T12:00:00Z", "until": START_SECONDS + 5 * DAY_SECONDS},
            [3, 7],
        ),
        ({"where": "amount < 0"}, []),
    ]:
        expected_ids, pages = [f"t{index}" for index in expected_indices], [{"next": ""}]
        while pages[-1]["next"] is not None:
            pages.append(
                api.request_json("GET", "events", params=filters | {"before": pages[-1]["next"], "limit": 3})
            )
            assert_matches_schema(pages[-1], archive_schemas.EventPage)
        assert [event["id"] for page in pages[1:] for event in page["events"]] == expected_ids[::-1]
        assert [
            row["id"] for row in read_csv_rows(api.http.get("events.csv", params=filters).content)
        ] == expected_ids


def test_http_command_and_async_client_export_the_same_rows(api, redis_server, archive_url, tmp_path):
    async def read_chunks():
        async with AsyncClient(redis_server.url, archive_url=archive_url) as client:
            return [chunk async for chunk in client.stream_events_csv("s", "amount > 10")]

    api.send_messages(*PAYMENTS)
    response = api.http.get("events.csv", params={"where": "amount > 10"})
    assert response.headers["Transfer-Encoding"] == "chunked"
    assert read_csv_rows(response.content)[0]["country"] == "'=1+1"
    for name in ("out.csv", "out.parquet"):
        options = ["--where", "amount > 10", "--redis-url", redis_server.url, "--archive-url", archive_url]
        assert "14 events" in run_cli("export", "s", tmp_path / name, *options)
    assert response.content == (tmp_path / "out.csv").read_bytes() == b"".join(asyncio.run(read_chunks()))
    frame = pl.read_parquet(tmp_path / "out.parquet")
    assert frame.columns[:5] == ["id", "t", "decision", "risk", "label"] and frame["country"][0] == "=1+1"


def test_export_waits_for_earlier_input_or_warns(
    redis_server, archive_url, compiled_kernels, tmp_path, caplog, monkeypatch
):
    with open_stream_api(redis_server.url, archive_url) as api:
        with run_worker(redis_server.url, archive_url=archive_url):
            api.client.send("s", PAYMENTS[:10])
            assert api.client.export_events("s", tmp_path / "out.csv") == 10 and "may lack" not in caplog.text
        monkeypatch.setattr(archive_methods, "EXPORT_WAIT_SECONDS", 0)
        api.client.send("s", PAYMENTS[10:])
        assert api.client.export_events("s", tmp_path / "out.csv") == 10 and "may lack" in caplog.text


def test_backtest_and_segments_count_events_and_money(api):
    api.send_messages(*PAYMENTS)
    backtest = api.request_json("POST", "backtest", json={"when": "amount < 80", "then": "block"})
    counts = [backtest[name] for name in ("events", "fired", "labelled", "positives", "changed")]
    assert counts == [16, 8, 4, 2, 8] and (backtest["positive_amount"], backtest["negative_amount"]) == (
        60,
        100,
    )
    segments = api.request_json("GET", "segments?by=country&period=week")
    rows = [
        (row["period"], row["events"], row["positives"])
        for row in segments["segments"]
        if row["value"] == "FR"
    ]
    assert rows == [("2020-09-14", 5, 1), ("2020-09-21", 1, 0)]
    assert_matches_schema(backtest, archive_schemas.Backtest)
    assert_matches_schema(segments, archive_schemas.SegmentList)


def test_suggested_rule_can_be_added_in_shadow(api):
    assert_matches_schema(api.request_json("GET", "suggestions"), archive_schemas.SuggestionList)
    api.send_messages(
        *(
            {"id": index, "x": {"amount": 50, "bin": f"b{index % 10}"}, "y": index % 10 == 3}
            for index in range(1000)
        )
    )
    assert_matches_schema(document := api.request_json("GET", "suggestions"), archive_schemas.SuggestionList)
    rule = {field: document["suggestions"][0][field] for field in ("name", "when", "then")}
    assert api.client.backtest_rule("s", rule["when"])["positives"] == 100
    assert api.client.add_rule("s", rule | {"mode": "shadow"})["added"] == [rule["name"]]


def test_event_is_complete_after_its_window_and_after_a_late_label(api):
    api.send_messages(*PAYMENTS[:2])
    event = api.request_json("GET", "events/t1")
    assert (event["sent"], event["label"]) == (PAYMENTS[1]["x"], True)
    api.send_messages(*({"id": day, "x": {}, "t": START_SECONDS + day * DAY_SECONDS} for day in range(2, 30)))
    assert api.request_json("GET", "events/t1") == event
    api.send_messages({"id": "t1", "y": False, "revision": 1, "t": START_SECONDS + 30 * DAY_SECONDS})
    assert api.request_json("GET", "events/t1")["sent"] == event["sent"]
    assert api.request_json("GET", "events/t0")["status"] == "expired"
    assert "unknown" in api.get_error("GET", "events/t99", 404)


def test_invalid_queries_name_their_cause(api):
    for path, expected_text in [
        ("events?decision=deny", "decision"),
        ("events?label=maybe", "label"),
        ("events?since=yesterday", "since"),
        ("events?limit=1001", "1,000"),
        ("events?before=x", "before"),
        ("events.csv?where=card in lists.absent", "absent"),
        ("segments?period=year", "period"),
        ("reviews?limit=0", "limit"),
    ]:
        assert expected_text in api.get_error("GET", path, 422)
    assert "then" in api.get_error("POST", "backtest", 422, json={"when": "amount > 1", "then": "deny"})
    assert api.request_json("POST", "backtest", 422, json={"when": "amount > > 1"})["position"][0] == 9
    for method, path, body in ARCHIVE_REQUESTS:
        assert "no stream" in api.get_error(method, f"../absent/{path}", 404, json=body)


def test_routes_without_an_archive_name_the_setting(redis_server, compiled_kernels, tmp_path):
    with run_worker(redis_server.url), open_stream_api(redis_server.url) as api:
        api.send_messages(*PAYMENTS)
        for method, path, body in ARCHIVE_REQUESTS:
            assert "STREAM_LEARNER_ARCHIVE_URL" in api.get_error(method, path, 501, json=body)
        assert api.request_json("POST", "reviews/t10", json={"y": True})["is_verdict"]
        with (
            Client(redis_server.url, archive_url=f"sqlite:///{tmp_path}/unused") as client,
            pytest.raises(ArchiveNotConfigured, match="on the workers"),
        ):
            client.search_events("s")


def test_client_finds_the_archive_of_the_data_directory(api, redis_server, tmp_path, monkeypatch):
    api.send_messages(*PAYMENTS)
    with Client(redis_server.url) as client:
        with pytest.raises(ArchiveNotConfigured):
            client.search_events("s")
        monkeypatch.setenv("STREAM_LEARNER_DATA_DIR", str(tmp_path))
        assert len(client.search_events("s")["events"]) == len(PAYMENTS)


def test_export_that_fails_midway_is_an_incomplete_response(api, monkeypatch):
    def fail_after_header(*_):
        yield b"id\r\n"
        raise ArchiveUnavailable("connection lost")

    monkeypatch.setattr(StreamArchive, "export_csv", fail_after_header)
    with pytest.raises(httpx2.RemoteProtocolError):
        api.http.get("events.csv")


def test_database_outage_is_503_without_password_and_spares_redis_routes(redis_server, compiled_kernels):
    with run_postgres("-c", "fsync=off") as server:
        url = server.create_database().replace("postgres@", "postgres:hunter2@")
        with run_worker(redis_server.url, archive_url=url), open_stream_api(redis_server.url, url) as api:
            api.send_messages(*PAYMENTS)
            wait_until(lambda: api.request_json("GET", "reviews")["size"] == 3)
            server.stop()
            for method, path, body in [*ARCHIVE_REQUESTS, ("GET", "events/t99", None)]:
                detail = api.get_error(method, path, 503, json=body)
                assert "archive is unavailable" in detail and "hunter2" not in detail
            event = api.request_json("POST", "reviews/t10", json={"y": True, "note": "during the outage"})
            assert event["label"] and "archive is unavailable" in event["archive_error"]
            assert event["x"] == api.request_json("GET", "events/t10")["x"] == PAYMENTS[10]["x"]
            assert "hunter2" not in str(event) + api.http.get("status").text
            server.start()
            history = wait_until(lambda: api.request_json("GET", "events/t10").get("history"))
            assert history[0]["note"] == "during the outage"


def test_event_lookups_skip_a_database_that_has_timed_out(api, monkeypatch):
    def time_out(*_):
        clock.offset += 1000
        raise ArchiveUnavailable("timeout expired")

    api.send_messages(*PAYMENTS[:1])
    clock = types.SimpleNamespace(offset=0, monotonic=lambda: time.monotonic() + clock.offset)
    monkeypatch.setattr(archive_access, "time", clock)
    with monkeypatch.context() as patch:
        patch.setattr(StreamArchive, "get_event", time_out)
        assert [api.client.event("s", "t0")["archive_error"] for _ in range(3)] == ["timeout expired"] * 3
    assert clock.offset == 1000
    clock.offset += 5000
    assert api.client.event("s", "t0")["sent"] == PAYMENTS[0]["x"]


def test_slow_scans_delay_no_other_route(api, monkeypatch):
    def wait_for_release(*_):
        started.release()
        assert is_released.wait(60)
        return {}

    started, is_released = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(StreamArchive, "backtest_rule", wait_for_release)
    with concurrent.futures.ThreadPoolExecutor(50) as executor:
        try:
            futures = [executor.submit(api.http.post, "backtest", json={"when": "True"}) for _ in range(2)]
            assert started.acquire(timeout=60) and started.acquire(timeout=60)
            monkeypatch.setattr(archive_threads, "QUEUE_TIMEOUT_SECONDS", 0.01)
            assert "already running" in api.get_error("GET", "segments", 429)
            monkeypatch.setattr(archive_threads, "QUEUE_TIMEOUT_SECONDS", 60)
            futures += [executor.submit(api.http.post, "backtest", json={"when": "True"}) for _ in range(48)]
            assert api.request_json("POST", "predict", json=PAYMENTS[10])["decision"] == "review"
            assert (
                api.request_json("GET", "reviews")["size"]
                == api.request_json("GET", "metrics")["events"]
                == 1
            )
        finally:
            is_released.set()
        assert {future.result().status_code for future in futures} == {200}


def test_misspelt_filter_or_erased_feature_is_rejected(api):
    api.send_messages(*PAYMENTS)
    for path in ("events", "events.csv", "segments"):
        assert api.get_error("GET", f"{path}?wher=amount>1", 422).startswith("wher: ")
    detail = api.get_error("POST", "erase", 422, json={"feature": "contry", "value": "FR"})
    assert "none has a feature named 'contry'. The closest names are ['country'" in detail
    assert api.request_json("POST", "erase", json={"feature": "country", "value": "PT"})["erased"] == 0
