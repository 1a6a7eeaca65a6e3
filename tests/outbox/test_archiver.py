"""A worker and an archiver on one stream. tests/chaos kills them, and runs them on PostgreSQL too."""

import shutil
import sqlite3

import pytest

from stream_learner.errors import Backlogged
from stream_learner.redis_store import outbox
from stream_learner.redis_store.archiver_registry import list_archivers, select_archiver
from stream_learner.redis_store.keys import DELETED_ARCHIVES_KEY, StreamKeys
from tests.outbox.conftest import SPEC
from tests.support.archives import open_stream_archive, read_archived_events
from tests.support.services import run_archiver, run_worker
from tests.support.waiting import wait_until, wait_until_archived, wait_until_drained

KEYS = StreamKeys("s")


@pytest.fixture
def read_ids(client, archive_url):
    """Return a function that waits for the outbox, and returns the archived ids as integers."""

    def read_archived_ids(url=archive_url):
        wait_until_archived(client, "s")
        return [int(event["id"]) for event in read_archived_events(url, client, "s")]

    return read_archived_ids


def dump_keys(redis_client):
    return {key: redis_client.dump(key) for key in redis_client.keys("sl:{s}:*")}


def restore_keys(redis_client, dump):
    redis_client.flushall()
    redis_client.sadd("sl:streams", "s")
    for key, value in dump.items():
        redis_client.restore(key, 0, value)


def test_worker_without_archive_creates_no_outbox(client, redis_client, send_events, worker):
    send_events(range(5))
    wait_until_drained(client, "s")
    assert not redis_client.exists(KEYS.outbox, KEYS.archive)
    assert client.status("s")["archive_lag"] is None


def test_labels_verdicts_and_actions_are_archived(client, redis_client, send_events, archived_service):
    send_events([1])
    verdict = {"y": False, "source": "review", "reviewer": "analyst-7", "note": "confirmed"}
    for fields in (verdict, {"action": "blocked"}, {"y": True, "source": "chargeback", "note": "late"}):
        client.send("s", [{"id": 1} | fields])
    assert wait_until_archived(client, "s")["outbox_bytes"] == redis_client.xlen(KEYS.outbox) == 0
    with open_stream_archive(archived_service.archive_url, client, "s") as stream:
        event = stream.get_event("1")
    assert (event["label"], event["action"], event["x"]) == (True, "blocked", {"a": 1, "card": "c1"})
    assert [(item["type"], item["source"], item["reviewer"], item["note"]) for item in event["history"]] == [
        ("verdict", "review", "analyst-7", "confirmed"),
        ("action", None, None, None),
        ("label", "chargeback", None, "late"),
    ]


def test_full_outbox_holds_bulk_input_but_not_predictions(client, redis_url, send_events, read_ids, tmp_path):
    url = f"sqlite:///{tmp_path}/missing/archive.sqlite3"
    with run_worker(redis_url, archive_url=url, max_outbox_bytes=5000):
        send_events(range(100))
        wait_until_drained(client, "s")
        status = wait_until(lambda: (status := client.status("s"))["archive_error"] and status)
        assert "unable to open" in status["archive_error"] and not status["error"]
        assert status["archive_lag"] > 0 and status["outbox_bytes"] > 5000
        with pytest.raises(Backlogged, match=r"MAX_OUTBOX_BYTES.*unable to open"):
            send_events([200, 201])
        assert client.predict("s", {"a": 1}, id="100")["decision"] == "allow"
        client.send("s", [{"id": 100, "y": True}])
        (tmp_path / "missing").mkdir()
        assert read_ids(url) == list(range(101))
        assert client.status("s")["archive_error"] is None
        send_events([101, 102])
        assert read_ids(url) == list(range(103))


def test_status_says_that_no_archiver_is_running(client, redis_url, archive_url, send_events, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_NORMAL_LAG_SECONDS", 0)
    with run_worker(redis_url, archive_url=archive_url, with_archiver=False):
        assert "no archiver is running" in wait_until(lambda: client.status("s")["archive_error"])


def test_status_names_database_that_does_not_respond(
    client, send_events, read_ids, archived_service, monkeypatch
):
    monkeypatch.setattr("stream_learner_workers.archiver.SLOW_STEP_SECONDS", 0)
    assert read_ids() == []
    database = sqlite3.connect(archived_service.archive_url.removeprefix("sqlite:///"), isolation_level=None)
    database.execute("BEGIN IMMEDIATE")
    send_events(range(3))
    assert "has not responded" in wait_until(lambda: client.status("s")["archive_error"])
    database.close()
    assert read_ids() == [0, 1, 2]


def test_worker_without_archive_leaves_no_gap(client, redis_url, archive_url, send_events, read_ids):
    for index, settings in enumerate([{"archive_url": archive_url}, {}]):
        with run_worker(redis_url, **settings):
            send_events([index])
            wait_until_drained(client, "s")
    with run_worker(redis_url, archive_url=archive_url):
        assert read_ids() == [0, 1]
    with open_stream_archive(archive_url, client, "s") as stream:
        assert stream.get_summary()["is_complete"]


def test_abandoned_outbox_pauses_and_later_resumes(client, redis_url, archive_url, send_events, read_ids):
    with run_worker(redis_url, archive_url=archive_url, max_outbox_bytes=5000):
        send_events([0])
        assert read_ids() == [0]
    with run_worker(redis_url):
        send_events(range(1, 100))
        wait_until_drained(client, "s")
        status = client.status("s")
        assert "not being archived" in status["archive_error"]
        send_events(range(100, 200))
        client.send("s", [{"id": 0, "y": True}])
        wait_until_drained(client, "s")
        assert client.status("s")["outbox_bytes"] == status["outbox_bytes"]
    with run_worker(redis_url, archive_url=archive_url):
        wait_until(lambda: not client.status("s")["archive_error"])
        assert read_ids() == list(range(200))
    assert read_archived_events(archive_url, client, "s")[0]["label"] is True


def test_new_database_starts_with_events_in_redis(client, redis_url, archive_url, send_events, read_ids):
    for index, url in enumerate([archive_url, archive_url + "-new"]):
        with run_worker(redis_url, archive_url=url):
            send_events([index])
            assert read_ids(url) == list(range(index + 1))


def test_stream_stays_with_database_that_has_its_events():
    names = [f"{database}:{token}" for database in ("old", "new") for token in range(3)]
    for database_id, expected in [("old", names[:3]), ("gone", names)]:
        assert {select_archiver(names, f"s{index}", database_id) for index in range(100)} == set(expected)


def test_two_archivers_write_each_event_once(client, send_events, read_ids, archived_service, monkeypatch):
    """Each archiver sees only itself, so both copy the stream."""
    monkeypatch.setattr("stream_learner_workers.archiver.list_archivers", lambda _: [])
    with run_archiver(archived_service.redis_url, **archived_service.settings):
        wait_until(lambda: len(list_archivers(client._connection)) == 2)
        for start in range(0, 200, 20):
            send_events(range(start, start + 20))
            assert read_ids() == list(range(start + 20))
    assert client.status("s")["outbox_bytes"] == 0


def test_deletion_waits_for_database(client, redis_client, redis_url, send_events, read_ids, tmp_path):
    (directory := tmp_path / "database").mkdir()
    url = f"sqlite:///{directory}/archive.sqlite3"
    with run_worker(redis_url, archive_url=url):
        send_events([0, 1])
        assert read_ids(url) == [0, 1]
    old_id = outbox.get_archive_id(client._connection, "s")
    shutil.move(directory, tmp_path / "unmounted")
    with run_worker(redis_url, archive_url=url):
        client.delete("s")
        client.put_spec("s", SPEC)
        send_events([7])
        wait_until(lambda: client.status("s")["archive_error"])
        shutil.move(tmp_path / "unmounted", directory)
        assert read_ids(url) == [7]
        wait_until(lambda: not redis_client.exists(DELETED_ARCHIVES_KEY))
    assert read_archived_events(url, client, "s", old_id) == []


@pytest.mark.parametrize("is_deleted", [False, True])
def test_archiving_continues_after_redis_is_restored(
    is_deleted, client, redis_client, redis_url, archive_url, send_events, read_ids
):
    with run_worker(redis_url, archive_url=archive_url):
        send_events([0])
        assert read_ids() == [0]
    backup = dump_keys(redis_client)
    with run_worker(redis_url, archive_url=archive_url):
        send_events([1])
        assert read_ids() == [0, 1]
        if is_deleted:
            client.delete("s")
            wait_until(lambda: not redis_client.exists(DELETED_ARCHIVES_KEY))
    restore_keys(redis_client, backup)
    with run_worker(redis_url, archive_url=archive_url):
        send_events([2])
        assert read_ids() == ([0, 2] if is_deleted else [0, 1, 2])


def test_events_older_than_keep_archive_are_deleted(client, redis_url, archive_url, send_events, read_ids):
    with run_worker(redis_url, archive_url=archive_url):
        send_events(range(3))
        assert read_ids() == [0, 1, 2]
    with run_archiver(redis_url, archive_url=archive_url, keep_archive="1ms"):
        wait_until(lambda: not read_archived_events(archive_url, client, "s"))


@pytest.mark.parametrize("is_backfilled", [False, True])
def test_events_have_version_of_spec_history(
    is_backfilled, client, redis_client, redis_url, archive_url, send_events, read_ids
):
    with run_worker(redis_url, archive_url=None if is_backfilled else archive_url):
        send_events([1])
        client.put_spec("s", SPEC | {"review": 0.1})
        send_events([2])
        wait_until_drained(client, "s")
    client.put_spec("s", SPEC | {"review": 0.2})
    redis_client.delete(KEYS.input)  # version 3 is never applied
    client.put_spec("s", SPEC | {"review": 0.3})
    send_events([4])
    with run_worker(redis_url, archive_url=archive_url):
        assert read_ids() == [
            event["spec_version"] for event in read_archived_events(archive_url, client, "s")
        ]
