import pandas as pd
import polars as pl
import pytest

from stream_learner import Client
from tests.support.example_rows import EXAMPLES
from tests.support.services import run_worker
from tests.support.specs import make_spec
from tests.support.waiting import wait_until_drained


@pytest.mark.parametrize("library", [pd, pl])
def test_sent_frames_give_same_metrics_as_messages(redis_server, compiled_kernels, library):
    events = library.DataFrame([{"ref": index} | x for index, (x, _) in enumerate(EXAMPLES)])
    labels = library.DataFrame({"id": range(400), "y": [y for _, y in EXAMPLES]})
    with run_worker(redis_server.url), Client(redis_server.url) as client:
        for name in ("frames", "messages"):
            client.put_spec(name, make_spec())
        assert client.send("frames", events, id="ref") == list(map(str, range(400)))
        assert client.send("frames", labels[:0]) == []
        client.send("frames", labels)
        client.send("messages", [{"id": index, "x": x} for index, (x, _) in enumerate(EXAMPLES)])
        client.send("messages", [{"id": index, "y": y} for index, (_, y) in enumerate(EXAMPLES)])
        metrics = wait_until_drained(client, "frames")
        assert metrics["labelled"] == 400
        assert metrics["learners"] == wait_until_drained(client, "messages")["learners"]
