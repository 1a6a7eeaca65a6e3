"""Polls for conditions, so that no test depends on timing."""

import time

lazy from stream_learner.redis_store.outbox import wait_for_archive


def wait_until(condition, timeout=90):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
    return result


def wait_until_drained(client, name, timeout=90):
    """Return the stream's metrics when its backlog is empty. Fail if the stream stops."""

    def get_final_metrics():
        metrics = client.metrics(name)
        assert "error" not in metrics, metrics["error"]
        return metrics["backlog"] == 0 and metrics

    return wait_until(get_final_metrics, timeout)


def wait_until_archived(client, name, timeout=90):
    """Return the stream's status when its backlog and its outbox are empty."""

    def get_final_status():
        wait_for_archive(client._connection, name)
        status = client.status(name)
        assert not status["error"], status["error"]
        return status["backlog"] == 0 and status["archive_lag"] == 0 and status

    return wait_until(get_final_status, timeout)
