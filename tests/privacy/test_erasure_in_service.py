import contextlib
import json
import subprocess

import httpx2
import pytest
import redis

from stream_learner import Client
from stream_learner.engine.erasure import events
from stream_learner.errors import NotFound
from stream_learner.redis_store import stream_store
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.log_rewriting import rewrite_log_page
from stream_learner.redis_store.stream_store import LeaseLostError
from stream_learner.state.store import Log
from tests.privacy.scenarios import CARD_SPEC, EMAIL, ERASURE_SPEC, ID_PREFIX, OTHER_EMAIL, generate_payments
from tests.support.card_data import find_locations, read_file_contents, read_redis_contents
from tests.support.programs import CLI_COMMAND, require_program, run_cli
from tests.support.services import run_worker
from tests.support.waiting import wait_until_archived, wait_until_drained

KEYS = StreamKeys("s")


def read_logs(client):
    mistakes, rejections = client.mistakes("s", limit=5000)["mistakes"], client.rejected("s")["rejected"]
    return [*client.follow("s", wait=False), *mistakes, *rejections]


@contextlib.contextmanager
def run_serve(directory):
    """Yield an HTTP client for the stream `s`. The process's log is a file in `directory`."""
    command = [*CLI_COMMAND, "serve", "--port", "0", "--data-dir", directory / "data"]
    with (
        (directory / "serve.log").open("w") as log_file,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log_file, text=True) as process,
    ):
        try:
            base_url = process.stdout.readline().split()[1].removesuffix("/dashboard")
            with httpx2.Client(base_url=f"{base_url}/v1/streams/s/", timeout=90) as http:
                yield http
        finally:
            process.terminate()


def test_the_value_is_in_no_redis_key_file_log_or_export(tmp_path, compiled_kernels):
    require_program("redis-server")
    data_directory, phone = tmp_path / "data", "+44 7700 900123"  # no profile has the phone number
    with run_serve(tmp_path) as http:
        redis_url = (data_directory / "redis-url").read_text().strip()
        with Client(redis_url, data_dir=data_directory) as client:
            client.put_spec("s", ERASURE_SPEC | {"mature": False})
            client.send("s", generate_payments(0, 300))
            client.update_list("s", "watched", add=[EMAIL, OTHER_EMAIL])
            client.send("s", {"id": f"{ID_PREFIX}0", "y": True, "source": "review", "note": f"asked {EMAIL}"})
            client.apply("s", ERASURE_SPEC | {"mature": False, "rules": []})
            with redis.Redis.from_url(redis_url) as producer:
                producer.xadd(KEYS.input, {"data": json.dumps({"x": {"email": EMAIL}})[:-1]})
            client.send("s", {"id": "closed-event", "x": {"phone": phone, "amount": 1}, "y": False})
            before = wait_until_drained(client, "s")
            wait_until_archived(client, "s")
            assert len(client.search_events("s", f"email == '{EMAIL}'", limit=100)["events"]) == 60
            assert any("aof" in name for name in find_locations(read_file_contents(data_directory), EMAIL))

            response = http.post("erase", json={"feature": "email", "value": EMAIL})
            assert (response.status_code, response.json()) == (200, {"erased": 60, "applied": True})
            assert "Erased 1 event" in run_cli("erase", "s", "phone", phone, "--data-dir", data_directory)

            assert client.export_events("s", tmp_path / "export.csv") == 240
            client.snapshot("s", tmp_path / "snapshot.model")
            contents = read_file_contents(tmp_path) | read_redis_contents(redis_url, "s")
            for path in ("specs", "experts", "lists/watched", "events?limit=1000", "reviews", "metrics"):
                contents[path] = http.get(path).raise_for_status().content
            archive = client.open_archive("s")  # its files are encrypted, so it is also read in full
            contents["archive"] = repr([archive.get_spec_records(), *archive.read_input()]).encode()
            assert not find_locations(contents, EMAIL, ID_PREFIX, phone, "closed-event")
            assert {"archive", "export.csv", "snapshot.model"} < set(find_locations(contents, OTHER_EMAIL))
            after = client.metrics("s")
            assert all(after[name] == before[name] for name in ("events", "labelled", "served", "learners"))


def test_an_erasure_survives_the_loss_of_each_commit_and_lets_other_input_through(
    client, redis_url, redis_client, compiled_kernels, monkeypatch
):
    client.put_spec("s", CARD_SPEC | {"profiles": ERASURE_SPEC["profiles"], "rules": [], "mature": False})
    with run_worker(redis_url):
        client.send("s", generate_payments(0, 150))
        wait_until_drained(client, "s")
    expected_lines = [line for line in read_logs(client) if not line["id"].startswith(ID_PREFIX)]
    assert client.erase_value("s", "email", EMAIL, timeout=0) == {"erased": None, "applied": False}
    client.send("s", {"id": "later", "x": {"email": EMAIL}})

    commit, failed_ids, order = stream_store.RedisStreamStore.commit, set(), []

    def commit_on_second_attempt(store, change_set, **options):
        if change_set.command and change_set.entries[0].id not in failed_ids:
            failed_ids.add(change_set.entries[0].id)
            raise LeaseLostError
        commit(store, change_set, **options)
        order.extend("step" if entry.command else "event" for entry in change_set.entries)

    monkeypatch.setattr(stream_store.RedisStreamStore, "commit", commit_on_second_attempt)
    monkeypatch.setattr(events, "RECORDS_PER_STEP", 50)
    with run_worker(redis_url):
        assert wait_until_drained(client, "s")["trimmed"] == 0
        assert client.predict("s", {"email": EMAIL}, "last", timeout=60)
    assert order[:3] == ["step", "event", "step"] and order.count("step") == len(failed_ids)
    assert [line for line in read_logs(client) if line["id"] not in ("later", "last")] == expected_lines
    assert not find_locations(read_redis_contents(redis_url, "s"), ID_PREFIX)
    assert client.event("s", "later")["x"]["person.count_1h"] == 0
    assert 0.9 < client.event("s", "last")["x"]["person.count_1h"] <= 1


def test_a_missing_stream_is_reported(client):
    with pytest.raises(NotFound):
        client.erase_value("s", "email", EMAIL)


def test_concurrent_rewrites_keep_entry_ids_new_entries_and_consumer_groups(redis_server):
    admin, connection = redis_server.admin, RedisConnection(redis_server.url, 60)
    entries = [
        (b"%d-0" % number, [b"a", b"b", b"a" + b"." * 200_000, b"."][number % 4]) for number in range(1, 30)
    ]
    for entry_id, data in entries:
        admin.xadd(KEYS.predictions, {"data": data}, entry_id)
    admin.xgroup_create(KEYS.predictions, "group", "2-0")
    admin.xreadgroup("group", "consumer", {KEYS.predictions: ">"}, count=1)

    unfinished = [b"a", b"b"]
    while unfinished:
        for letter in list(unfinished):
            arguments = (
                Log.PREDICTIONS,
                letter.decode(),
                lambda data, letter=letter: data.replace(letter, b""),
            )
            if rewrite_log_page(connection, KEYS, *arguments):
                unfinished.remove(letter)
        entries.append((admin.xadd(KEYS.predictions, {"data": b"."}), b"."))

    expected = [(entry_id, {b"data": data.strip(b"ab")}) for entry_id, data in entries if data.strip(b"ab")]
    assert admin.xrange(KEYS.predictions) == expected
    assert admin.keys() == [KEYS.predictions.encode()] and admin.ttl(KEYS.predictions) == -1
    assert admin.xpending(KEYS.predictions, "group")["consumers"] == [{"name": b"consumer", "pending": 1}]
    assert admin.xinfo_groups(KEYS.predictions)[0]["last-delivered-id"] == b"3-0"
