import json

from tests.support.engine import EngineHarness
from tests.support.outputs import read_log
from tests.support.services import run_worker
from tests.support.specs import ALL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained


def omit_fields(lines, *fields):
    return [{key: value for key, value in line.items() if key not in fields} for line in lines]


def test_restart_changes_no_output(redis_url, client, redis_client, compiled_kernels):
    messages = generate_delayed_labels(0, 500)
    for message in messages[:100]:  # before there is a spec or a worker
        redis_client.xadd("sl:{s}:in", {"data": json.dumps(message)})
    client.put_spec("s", make_spec(ALL_LEARNERS))
    for batch in (messages[100:500], messages[500:]):
        with run_worker(redis_url):
            client.send("s", batch)
            metrics = wait_until_drained(client, "s")
    expected = EngineHarness(make_spec(ALL_LEARNERS)).send(*messages)
    assert metrics["learners"] == expected.metrics["learners"]
    assert omit_fields(client.follow("s", wait=False), "entry") == expected.predictions
    mistakes, time_fields = read_log(client, "s", "mistakes", page_size=77), ("predicted_at", "labelled_at")
    assert omit_fields(mistakes, *time_fields) == omit_fields(expected.mistakes, *time_fields)
    assert redis_client.xlen("sl:{s}:in") == 0


def test_two_workers_share_streams_and_learn_every_label(redis_url, client, worker):
    def list_owners():
        return sorted(status["owner"] or "" for status in client.streams())

    for name in "abcd":
        client.put_spec(name, make_spec())
    with run_worker(redis_url) as second_worker:
        for name in "abcd":
            client.send(name, generate_delayed_labels(0, 300))
        wait_until(lambda: list_owners() == sorted([worker.name, second_worker.name] * 2))
    wait_until(lambda: list_owners() == [worker.name] * 4)
    assert [wait_until_drained(client, name)["labelled"] for name in "abcd"] == [300] * 4
