"""Restores, feeds and reads streams through the client and the Redis keys."""

import contextlib
import time

from tests.compatibility.recordings import assert_matches, find_differences
from tests.compatibility.support import run_worker, wait_until_drained

SIGNING_KEY = "test key"
# Recorded predictions have old entry ids, which the default retention of 24 hours would delete.
KEEP_PREDICTIONS = "99999d"
EXPERTS_TIMEOUT_SECONDS = 15


def get_key(name, suffix):
    return f"sl:{{{name}}}:{suffix}"


def start_worker(redis_url):
    return run_worker(redis_url, signing_key=SIGNING_KEY, keep_predictions=KEEP_PREDICTIONS)


def restore_stream(redis_connection, name, dump):
    with redis_connection.pipeline(transaction=False) as pipeline:
        for key, fields in dump["hashes"].items():
            pipeline.hset(key, mapping=fields)
        for key, entries in dump["streams"].items():
            for entry_id, fields in entries:
                pipeline.xadd(key, fields, entry_id)
        pipeline.sadd("sl:streams", name)
        pipeline.execute()


def replace_backlog(dump, name, entries):
    """Return a copy of `dump` whose input stream holds `entries`."""
    input_key = get_key(name, "in")
    logs = {
        key: value for key, value in dump["streams"].items() if key not in (input_key, input_key.encode())
    }
    return dump | {"streams": logs | {input_key: entries}}


def append_lines(redis_connection, name, lines, batch_size, arrival_ms=None):
    """Append JSON lines, `batch_size` in each entry. `arrival_ms` fixes the time in the entry ids."""
    with redis_connection.pipeline(transaction=False) as pipeline:
        for start in range(0, len(lines), batch_size):
            entry_id = "*" if arrival_ms is None else f"{arrival_ms}-{start}"
            pipeline.xadd(
                get_key(name, "in"), {"data": b"\n".join(lines[start : start + batch_size])}, entry_id
            )
        pipeline.execute()


def read_log(client, name, log_name):
    """Return every line of `mistakes` or `rejected`, oldest first."""
    lines, cursor = [], None
    while True:
        page = getattr(client, log_name)(name, before=cursor, limit=1000)
        lines += page[log_name]
        if not (cursor := page["next"]):
            return lines[::-1]


def read_outputs(client, name, event_ids=()):
    predictions = list(client.follow(name, wait=False))
    for prediction in predictions:
        del prediction["entry"]  # depends on the batching and on the wall clock
    return {
        "predictions": predictions,
        "mistakes": read_log(client, name, "mistakes"),
        "rejected": read_log(client, name, "rejected"),
        "metrics": client.metrics(name),
        "history": client.history(name),
        "experts": client.experts(name),
        "spec": client.spec(name),
        "specs": client.specs(name),
        "events": {event_id: client.event(name, event_id) for event_id in event_ids},
    }


def assert_outputs_match(client, name, expected, ignored_fields=()):
    assert_matches(read_outputs(client, name, expected.get("events", ())), expected, ignored_fields)


def assert_final_outputs_match(client, name, expected, ignored_fields=()):
    """Compare the outputs once a running worker has processed the backlog."""
    wait_until_drained(client, name)
    # The worker publishes `experts` shortly after its last batch.
    deadline = time.monotonic() + EXPERTS_TIMEOUT_SECONDS
    while time.monotonic() < deadline and any(
        find_differences(client.experts(name), expected.get("experts", {}), ignored_fields)
    ):
        time.sleep(0.02)
    assert_outputs_match(client, name, expected, ignored_fields)


@contextlib.contextmanager
def expect_duplicates(client, name, duplicate_count):
    """Assert that the messages sent in the block are all counted as duplicates, and change no counter."""
    before = wait_until_drained(client, name)
    yield
    after = wait_until_drained(client, name)
    increments = {key: after[key] - before[key] for key in ("duplicates", "rejected", "events", "labelled")}
    assert increments == {"duplicates": duplicate_count, "rejected": 0, "events": 0, "labelled": 0}


def assert_scenario_matches(client, name, scenario):
    """Compare the final outputs, except the wall-clock times of rejections and spec versions."""
    expected = scenario["outputs"]
    untimed = {
        log_name: [
            {key: value for key, value in line.items() if key != "time"} for line in expected[log_name]
        ]
        for log_name in ("rejected", "specs")
    }
    assert_final_outputs_match(client, name, expected | untimed)
