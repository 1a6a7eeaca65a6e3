"""Sends the batches of `feed` to a stream, with backpressure and an optional rate limit."""

import math
import sys
import time
from collections.abc import Iterable, Iterator

from stream_learner.client.sync_client import LOW_PRIORITY_MAX_BACKLOG, Client
from stream_learner.errors import Backlogged, StreamLearnerError
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.outputs import Document

SEND_INTERVAL_SECONDS = 0.1
POLL_INTERVAL_SECONDS = 0.02
DRAIN_TIMEOUT_SECONDS = 10  # a busy stream's backlog may never be empty
MAX_BATCH_MESSAGES = 8000


def limit_rate(batches: Iterable[MessageBatch], rate: float) -> Iterator[MessageBatch]:
    """Yield at most `rate` events a second. In a batch with no events, each label counts as one."""
    batch_size = max(1, int(min(rate * SEND_INTERVAL_SECONDS, MAX_BATCH_MESSAGES)))
    send_time = time.monotonic()
    for batch in batches:
        for sub_batch in _split_batch(batch, batch_size):
            time.sleep(max(0, send_time - time.monotonic()))
            event_count = len(sub_batch.features) if len(batch.features) else len(sub_batch)
            send_time = max(send_time, time.monotonic() - SEND_INTERVAL_SECONDS) + event_count / rate
            yield sub_batch


def send_batches(client: Client, stream: str, batches: Iterable[MessageBatch]) -> None:
    """Keep the backlog short while a worker owns the stream. With no owner, fill the backlog to its limit."""
    last_warning = ""
    for sub_batch in (*_split_batch(batch, MAX_BATCH_MESSAGES) for batch in batches):
        while True:
            status = _wait_for_backlog(client, stream, LOW_PRIORITY_MAX_BACKLOG)
            try:
                client.send_batch(stream, sub_batch, low_priority=bool(status["owner"]))
                break
            except Backlogged:
                if (warning := _describe_wait(status)) and warning != last_warning:
                    print(last_warning := warning, file=sys.stderr)
                time.sleep(SEND_INTERVAL_SECONDS)


def _describe_wait(status: Document) -> str | None:
    if status["archive_error"]:
        return f"Waiting for the archive: {status['archive_error']}"
    return None if status["owner"] else "The backlog is full and no worker owns the stream. Waiting."


def send_labels(client: Client, stream: str, batches: Iterable[MessageBatch]) -> str:
    """Return a sentence on the unmatched and rejected labels, from the change in the stream's metrics."""
    metrics_before = _wait_for_backlog(client, stream, 1, DRAIN_TIMEOUT_SECONDS)["metrics"]
    send_batches(client, stream, batches)
    status = _wait_for_backlog(client, stream, 1, DRAIN_TIMEOUT_SECONDS)
    if status["backlog"]:
        return "The labels are still in the backlog, so it is not yet known which match an event."
    fields = ("early_labels", "unmatched", "rejected")
    waiting, expired, rejected = (status["metrics"][field] - metrics_before[field] for field in fields)
    # When a label expires without an event, it leaves `early_labels` and enters both of the other counts.
    return f"{max(0, waiting + expired):,} matched no event, and {rejected - expired:,} more were rejected."


def _wait_for_backlog(client: Client, stream: str, limit: int, timeout: float = math.inf) -> Document:
    """Return the stream's status once its backlog is below `limit`, it has no owner, or `timeout` expires."""
    deadline = time.monotonic() + timeout
    while True:
        status = client.status(stream, quick=True)
        if status["error"]:
            raise StreamLearnerError(f"stream {stream!r} has stopped: {status['error']}")
        if status["backlog"] < limit or not status["owner"] or time.monotonic() > deadline:
            return status
        time.sleep(POLL_INTERVAL_SECONDS)


def _split_batch(batch: MessageBatch, max_size: int) -> Iterator[MessageBatch]:
    return (batch.slice_rows(start, start + max_size) for start in range(0, len(batch), max_size))
