"""The connections that all methods of `Client` share."""

import os
from collections.abc import Sequence
from typing import Self

from stream_learner.client.archive_access import ArchiveAccess
from stream_learner.client.prediction_request import RequestContext
from stream_learner.messages.message import Message
from stream_learner.redis_store.connection import RedisConnection, retry_until_timeout
from stream_learner.redis_store.producer import Producer
from stream_learner.redis_store.reader import StreamReader

DEFAULT_MAX_BACKLOG = 1_000_000


class ClientBase(StreamReader):
    def __init__(
        self,
        redis_url: str,
        *,
        archive_url: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        timeout: float = 5,
        retry_timeout: float = 30,
        max_backlog: int = DEFAULT_MAX_BACKLOG,
    ) -> None:
        super().__init__(RedisConnection(redis_url, timeout), retry_timeout)
        self._archive, self._max_backlog = ArchiveAccess(self._connection, archive_url, data_dir), max_backlog
        self._contexts_by_pid: dict[int, RequestContext] = {}  # a forked child needs its own threads

    @property
    def _request_context(self) -> RequestContext:
        contexts, pid = self._contexts_by_pid, os.getpid()
        return contexts.get(pid) or contexts.setdefault(
            pid, RequestContext(self._connection, self._max_backlog, self._retry_timeout)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Record any remaining fallbacks, and close the connections."""
        if context := self._contexts_by_pid.pop(os.getpid(), None):
            context.close()
        self._archive.close()
        self._connection.close()

    def send_messages(self, name: str, messages: Sequence[Message], *, require_stream: bool) -> None:
        """Like `send`, for parsed messages. With `require_stream`, raise NotFound if there is no spec yet."""
        producer = Producer(self._connection, name, self._max_backlog)
        retry_until_timeout(
            lambda: producer.send_messages(messages, require_stream=require_stream), self._retry_timeout
        )
