"""Makes streams-1.msgpack.gz. It runs under release 7586bbe, and imports that release's tests.

python record_format_1.py FOLDER
"""

import gzip
import sys
import uuid
from pathlib import Path

import msgspec
from stream_learner.store.server import Server

from stream_learner import Client
from tests.helpers import drained, working
from tests.ledger.bench import EVERY_KIND, Bench, rough_traffic, spec, spec_entry

CHANGED = {"learners": [*EVERY_KIND[1:], {"name": "new", "kind": "find_s"}], "serve": "winnow"}
SETTINGS = {"dropping": {}, "maturing": {"mature": True}, "negative": {"unlabelled": "negative"}}


def case(name, seed, events, window):
    """A spec, its traffic with a change of spec, and all that the release made of them."""
    document, entries = spec(EVERY_KIND, label_window=window, **SETTINGS[name]), rough_traffic(seed, events)
    middle = len(entries) // 3
    entries[middle] = spec_entry(entries[middle].time, document | CHANGED)
    return {
        "spec": document,
        "entries": entries,
        "outputs": Bench(document, stream=name).run(entries).outputs(),
    }


def stopped(name, recorded):
    """Redis's keys once a worker has read half of the traffic, with the rest still in its input."""
    url, entries = f"memory://{uuid.uuid4().hex}", recorded["entries"]
    key, half = f"sl:{{{name}}}:in", len(entries) // 2

    def add(part):
        for entry in part:
            redis.xadd(key, {"spec" if entry.spec else "data": entry.spec or entry.data}, entry.id)

    with Client(url) as client, Server(url, 5).connection() as redis:
        client.put_spec(name, recorded["spec"])
        with working(url, keep_predictions="99999d"):
            for part in [entries[: half - 8], *([entry] for entry in entries[half - 8 : half])]:
                add(part)
                drained(client, name)
        add(entries[half:])
        keys = {key: redis.type(key) for key in redis.keys(f"sl:{{{name}}}:*")}
        return {
            "hashes": {key: redis.hgetall(key) for key, kind in keys.items() if kind == b"hash"},
            "streams": {key: redis.xrange(key) for key, kind in keys.items() if kind == b"stream"},
        }


if __name__ == "__main__":
    from stream_learner.store.leases import Lease

    Lease.tick = lambda self: None  # the entries' ids are their times, and a tick would bring the present
    cases = {name: case(name, seed, 500, "150ms") for seed, name in enumerate(SETTINGS)}
    for name, recorded in cases.items():
        recorded["keys"] = stopped(name, recorded)
    Path(sys.argv[1], "streams-1.msgpack.gz").write_bytes(
        gzip.compress(msgspec.msgpack.encode(cases), mtime=0)
    )
