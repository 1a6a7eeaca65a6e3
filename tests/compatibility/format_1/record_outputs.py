"""Records how release 2d76cef continues from the format 1 fixtures.

python -m tests.compatibility.format_1.record_outputs
"""

import json
import pickle

from tests.compatibility.estimators import collect_outputs
from tests.compatibility.recording_tools import describe_environment, record_continuation
from tests.compatibility.recordings import DIRECTORY, load_recording, save_recording
from tests.compatibility.streams import get_key, replace_backlog
from tests.compatibility.traffic import encode_lines
from tests.ledger.bench import late_labels
from tests.reference import examples

STREAMS = load_recording("format_1/streams-1.msgpack.gz")


def build_backlog(name):
    """Return input entries with retries and labels for the stored events, then new events.

    Each message has a `t` that continues the stream's clock, so the worker appends no tick.
    """
    case = STREAMS[name]
    hashes = case["keys"]["hashes"]
    time_ms = int(hashes[get_key(name, "state").encode()][b"cursor"].split(b"-")[0])
    stored_ids = set(map(int, hashes[get_key(name, "events").encode()]))
    lines = [
        line
        for entry in case["entries"]
        if entry["time"] <= time_ms
        for line in (entry["data"] or b"").splitlines()
    ]
    sent = [json.loads(line) for line in lines if line != b"{oops"]
    labelled_ids = {message["id"] for message in sent if "y" in message}
    events = [
        message for message in sent if message["id"] in stored_ids and message.get("x", {"a": 9}) != {"a": 9}
    ]
    labels = [
        {"id": event["id"], "y": event["id"] % 3 == 0, "revision": 3 * (event["id"] in labelled_ids)}
        for event in events[::-2]
    ]
    entries = []
    for index, (x, y) in enumerate(examples(10, 100)):
        time_ms += 1
        messages = [{"id": f"new-{index}", "x": x, "y": y}, *events[-1 - index :][:1], *labels[index:][:1]]
        data = b"\n".join(encode_lines([message | {"t": time_ms / 1000} for message in messages]))
        entries.append((f"{time_ms}-0", {"data": data}))
    return entries


def record_stream(name, dump, backlog):
    return {"backlog": backlog} | record_continuation(name, replace_backlog(dump, name, backlog))


def main():
    streams = {name: record_stream(name, case["keys"], build_backlog(name)) for name, case in STREAMS.items()}
    # This stream was stopped after 150 of these messages.
    backlog = [("*", {"data": b"\n".join(encode_lines(late_labels(0, 120)[150:]))})]
    # The estimators were trained on the first 100 of these examples.
    further_examples = list(examples(0, 200))[100:]
    models = pickle.loads((DIRECTORY / "format_1/estimators-1.pickle").read_bytes())
    recording = {
        "environment": describe_environment(),
        "streams": streams,
        "arrival_time_stream": record_stream("s", load_recording("format_1/stream-1.msgpack"), backlog),
        "examples": further_examples,
        "estimators": [collect_outputs(model, further_examples) for model in models],
    }
    save_recording("format_1/outputs.msgpack.gz", recording)


if __name__ == "__main__":
    main()
