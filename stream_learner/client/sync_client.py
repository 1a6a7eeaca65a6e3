"""The client with which producers, consumers, the API and the commands access streams."""

import os
from collections.abc import Mapping
from typing import Any

from stream_learner.client.erasure_methods import ErasureMethods
from stream_learner.client.list_methods import ListMethods
from stream_learner.client.prediction_request import PredictionRequest
from stream_learner.client.review_methods import ReviewMethods
from stream_learner.client.spec_methods import SpecMethods
from stream_learner.errors import MessageError
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.encoder import build_message
from stream_learner.messages.message import Message
from stream_learner.messages.outputs import Action, Document
from stream_learner.redis_store.connection import retry_until_timeout
from stream_learner.redis_store.producer import Producer
from stream_learner.redis_store.rejected_ids import record_rejection
from stream_learner.redis_store.spec_store import delete_stream
lazy from stream_learner.redis_store.stream_copy import save_stream
lazy from stream_learner.sources.frames import convert_frame_to_batch

LOW_PRIORITY_MAX_BACKLOG = 40_000  # limits how long bulk input can delay live events


class Client(SpecMethods, ListMethods, ReviewMethods, ErasureMethods):
    """A connection to the Redis that holds the streams. Threads and forked processes may share one.

    Parameters
    ----------
    redis_url
        `redis://`, `rediss://` or `unix://`, with any password. For a cluster, name any one node.
    archive_url
        The archive's database. The default is STREAM_LEARNER_ARCHIVE_URL, or else the SQLite file of `serve`.
    data_dir
        Where to find that SQLite file. The default is that of `serve`.
    timeout
        Seconds to wait for each reply from Redis.
    retry_timeout
        Seconds for which `send`, `predict` and `follow` retry while Redis is unavailable.
    max_backlog
        The number of unprocessed messages at which sending raises `Backlogged`.
    """

    def delete(self, name: str) -> None:
        """Delete a stream and all of its data."""
        delete_stream(self._connection, name)

    def snapshot(self, name: str, path: str | os.PathLike[str]) -> None:
        """Save the stream to a file that `Engine.load` opens. Its worker continues meanwhile."""
        save_stream(self._connection, name, path)

    def send(self, /, name: str, batch: Any, **columns: str) -> list[str]:
        """Store events and labels atomically, and return their ids. An event with no id gets a random one.

        `batch` is a message, an iterable of messages, or a pandas or polars frame with a message per row.
        A frame's columns are features, except `id`, `y`, `t` and `revision`, which `columns` can rename.
        """
        if hasattr(batch, "columns"):
            self.send_batch(name, message_batch := convert_frame_to_batch(batch, **columns))
            return message_batch.ids
        if columns:
            raise MessageError(f"`{min(columns)}` names a column, so `batch` must be a frame")
        messages = list(map(build_message, [batch] if isinstance(batch, Mapping) else batch))
        self.send_messages(name, messages, require_stream=False)
        return [str(message.id) for message in messages]

    def send_batch(self, name: str, batch: MessageBatch, low_priority: bool = False) -> None:
        """Like `send`, in the binary encoding. `low_priority` raises Backlogged at a much smaller backlog."""
        max_backlog = min(LOW_PRIORITY_MAX_BACKLOG, self._max_backlog) if low_priority else self._max_backlog
        producer = Producer(self._connection, name, max_backlog)
        retry_until_timeout(lambda: producer.send_batch(batch), self._retry_timeout)

    def predict(
        self,
        name: str,
        x: Mapping[str, Any],
        id: str | int | None = None,
        timeout: float = 1,
        *,
        fallback: Action | None = None,
        t: float | str | None = None,
    ) -> Document:
        """Store one event and wait for its prediction. Repeating an event returns the same prediction.

        If the service fails or takes more than `timeout` seconds, return the decision `fallback`, with
        `"fallback": True`, and record it as the event's action. With no `fallback`, raise the error.
        """
        message = build_message({"id": id, "x": dict(x), "t": t})
        return self.create_request(name, message, timeout, fallback).wait()

    def record_rejection(self, name: str, error: MessageError) -> None:
        """Make a lookup of each of the error's `message_ids` give its reason, without any feature value."""
        record_rejection(self._connection, name, error)

    def get_fallback_count(self) -> int:
        """Return the number of fallbacks that this client has returned in this process. It needs no Redis."""
        return self._request_context.fallback_count

    def create_request(
        self, name: str, message: Message, timeout: float, fallback: Action | None
    ) -> PredictionRequest:
        """Validate a parsed event, and return a request that a thread or a coroutine can wait for."""
        return PredictionRequest(self._request_context, name, message, timeout, fallback)
