import logging

from tests.support.services import run_worker
from tests.support.specs import ALWAYS_TRUE, make_spec
from tests.support.waiting import wait_until, wait_until_drained


def test_rejection_log_is_limited_in_bytes_across_restarts(redis_url, client, redis_client, compiled_kernels):
    client.put_spec("s", make_spec([ALWAYS_TRUE]))
    for _ in range(3):
        redis_client.xadd("sl:{s}:in", {"data": b"\n".join([b"\1" * 10_000] * 12)})
        with run_worker(redis_url, keep_rejected_bytes=1_000_000):
            rejection_count = wait_until_drained(client, "s")["rejected"]
    entry_sizes = [len(fields[b"data"]) for _, fields in redis_client.xrange("sl:{s}:rejected")]
    assert 900_000 < sum(entry_sizes) <= 1_000_000
    assert max(entry_sizes) < 100_000
    rejections = client.rejected("s")["rejected"]
    assert [rejection["line"] for rejection in rejections] == list(range(36, 20, -1))
    assert (rejection_count, rejections[0]["text"]) == (36, "\1" * 10_000)


def test_idle_stream_expires_events_and_trims_logs(redis_url, client, redis_client, compiled_kernels, caplog):
    client.put_spec("s", make_spec(label_window="100ms", unlabelled="negative"))
    messages = [
        {"id": index, "x": {"a": index % 3}} | ({"y": True} if index % 2 else {}) for index in range(900)
    ]
    with run_worker(redis_url, keep_mistakes=10, keep_predictions="100ms"):
        client.send("s", messages)
        wait_until(lambda: client.metrics("s")["labelled"] == 900)
        wait_until(lambda: not redis_client.exists("sl:{s}:records", "sl:{s}:deadlines"))
        wait_until(lambda: not redis_client.xlen("sl:{s}:predictions"))
    assert redis_client.xlen("sl:{s}:mistakes") <= 2
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
