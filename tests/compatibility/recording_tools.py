"""Shared by the recording scripts. Like them, it runs only under release 2d76cef, whose internals it uses."""

import contextlib
import sys
import time
import uuid
from importlib.metadata import version
from unittest import mock

from stream_learner.ledger.records import Stage
from stream_learner.store.server import Server

from stream_learner import Client
from tests.compatibility.streams import get_key, read_outputs, restore_stream, start_worker
from tests.compatibility.support import wait_until_drained

RECORDING_SECONDS = 1_717_200_000  # 2024-06-01T00:00:00Z
LOOKUPS_PER_STATUS = 8


def describe_environment():
    import xgboost

    libraries = {name: version(name) for name in ("numpy", "river")}
    return {"python": sys.version.split()[0], "xgboost": xgboost.__version__} | libraries


def set_past_clock():
    """Patch the wall clock. A worker clamps entry times to the present, so they must stay in the past."""
    get_time, offset = time.time, time.time() - RECORDING_SECONDS
    return mock.patch("time.time", lambda: get_time() - offset)


@contextlib.contextmanager
def open_server():
    url = f"memory://{uuid.uuid4().hex}"
    with Client(url) as client, Server(url, 30).connection() as redis_connection:
        yield url, client, redis_connection


def dump_stream(redis_connection, name):
    keys = set(redis_connection.keys(get_key(name, "*"))) - {get_key(name, "lease").encode()}
    key_types = {key.decode(): redis_connection.type(key) for key in sorted(keys)}
    return {
        "hashes": {key: redis_connection.hgetall(key) for key in key_types if key_types[key] == b"hash"},
        "streams": {key: redis_connection.xrange(key) for key in key_types if key_types[key] == b"stream"},
    }


def sample_event_ids(client, redis_connection, name):
    """Return the ids of some stored records of each status."""
    ids_by_status = {}
    for event_id in sorted(map(bytes.decode, redis_connection.hkeys(get_key(name, "events")))):
        event = client.event(name, event_id)
        ids_by_status.setdefault((event["status"], event["label"]), []).append(event_id)
    return [
        event_id for ids in ids_by_status.values() for event_id in ids[:: len(ids) // LOOKUPS_PER_STATUS + 1]
    ]


def count_stages(dump, name):
    """Count the format 2 records by stage. A format 1 record starts with a MessagePack array header."""
    first_bytes = [record[0] for record in dump["hashes"][get_key(name, "events")].values()]
    counts = {stage.name: first_bytes.count(stage) for stage in Stage if stage in first_bytes}
    return counts | {"format 1": len(first_bytes) - sum(counts.values())}


def read_final_outputs(client, redis_connection, name):
    wait_until_drained(client, name)
    time.sleep(1.5)  # the worker publishes `experts` when it is idle
    return read_outputs(client, name, sample_event_ids(client, redis_connection, name))


def record_continuation(name, dump):
    """Return what the client reads from `dump` with no worker, and after a worker has drained its backlog."""
    with open_server() as (url, client, redis_connection):
        restore_stream(redis_connection, name, dump)
        before = read_outputs(client, name, sample_event_ids(client, redis_connection, name))
        with start_worker(url):
            return {"before": before, "after": read_final_outputs(client, redis_connection, name)}
