"""Records a stream with clear card data, and its outputs for later input. It runs under release 2d76cef."""

import gzip
import json
from pathlib import Path

import msgspec

from tests.compatibility.recording_tools import RECORDING_SECONDS, dump_stream, open_server, set_past_clock
from tests.compatibility.streams import append_lines, start_worker
from tests.compatibility.support import wait_until_drained

CARDS = [4111111111111111, "5555555555554444", "3782 822463 10005", "c7"]  # public test numbers, and an id
SPEC = {
    "unlabelled": "drop",
    "mature": False,
    "features": {"amount": {"cuts": [50, 80]}, "card_number": {"values": CARDS}},
    "profiles": [{"name": "card", "by": ["card_number"]}, {"name": "pair", "by": ["shop", "card_number"]}],
    "rules": [{"name": "named", "when": f"card_number == {CARDS[0]} and amount > 60", "then": "block"}],
    "learners": [
        {"name": "linear", "kind": "linear"},
        {"name": "halving", "kind": "halving", "conjunctions": 2},
        {
            "name": "vote",
            "kind": "weighted_majority",
            "advisers": ["linear"],
            "rules": [f"card_number == '{CARDS[1]}'", "card.count_1h > 12", "pair.count_1h > 4", "False"],
        },
    ],
}


def build_event(index):
    x = {"card_number": CARDS[index % 4], "cvv": 100 + index, "shop": index % 3, "amount": index * 37 % 100}
    return {"id": f"e{index}", "x": x, "t": RECORDING_SECONDS - 1000 + index}


def build_label(index, time_index):
    label = (index % 4 == 1) != (index % 11 == 0)
    return {"id": f"e{index}", "y": label, "t": RECORDING_SECONDS - 1000 + time_index}


def encode_lines(messages):
    return [json.dumps(message).encode() for message in messages]


def record_stream():
    earlier = [*map(build_event, range(60)), *(build_label(index, 60) for index in range(40))]
    earlier.append(build_event(0) | {"id": "invalid", "y": "maybe"})
    later = [*map(build_event, range(80)), *(build_label(index, 80) for index in range(40, 80))]
    later += map(build_event, range(80, 100))
    with set_past_clock(), open_server() as (url, client, redis_connection):
        client.put_spec("cards", SPEC)
        with start_worker(url):
            append_lines(redis_connection, "cards", encode_lines(earlier), 10)
            wait_until_drained(client, "cards")
        recording = {"dump": dump_stream(redis_connection, "cards"), "later": later, "spec": SPEC}
        with start_worker(url):
            append_lines(redis_connection, "cards", encode_lines(later), 10)
            metrics = wait_until_drained(client, "cards")
        recording["metrics"] = {
            name: metrics[name] for name in ("events", "labelled", "duplicates", "rejected")
        }
        recording["predictions"] = [
            {name: prediction[name] for name in ("id", "decision", "score", "learners")}
            for prediction in client.follow("cards", wait=False)
        ]
        x = client.event("cards", "e99")["x"]
        recording["profile_features"] = {name: value for name, value in x.items() if "." in name}
    return recording


if __name__ == "__main__":
    data = gzip.compress(msgspec.msgpack.encode(record_stream()), mtime=0)
    Path(__file__).with_name("card_data.msgpack.gz").write_bytes(data)
