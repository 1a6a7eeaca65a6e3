"""A subscription to one pub/sub channel."""

import contextlib
import time

from stream_learner.errors import Unavailable
from stream_learner.redis_store.connection import RedisConnection, raise_if_inherited


class Subscription:
    """The constructor waits for Redis's confirmation, so no later message is missed. Discard it on error."""

    def __init__(self, connection: RedisConnection, channel: str) -> None:
        self._connection, self._is_closed = connection, False
        connection.call_any_shard(lambda key: self._subscribe(channel, key))
        self._generation = connection.generation
        self._last_activity_time, self._is_ping_pending = time.monotonic(), False

    @property
    def is_active(self) -> bool:
        """False after `close`, a failover or a fork."""
        return not self._is_closed and self._generation == self._connection.generation

    def close(self) -> None:
        self._is_closed = True
        self._pubsub.close()

    def receive_message(self, timeout: float) -> bytes | None:
        """Return the next message, or None after `timeout` seconds. An idle server is checked with PING."""
        raise_if_inherited(self._subscriber)
        if self._is_closed:  # the pool may have given its connection to another caller
            raise Unavailable("Redis is unavailable: a subscription was closed")
        with self._connection.use_client():
            if self._subscriber.can_read(timeout):  # `get_message` would take longer than the rest of a reply
                message_type, *_, data = self._subscriber.read_response()
                self._last_activity_time, self._is_ping_pending = time.monotonic(), False
                return bytes(data) if message_type == b"message" else None
            is_idle = time.monotonic() > self._last_activity_time + self._connection.timeout
            if not self.is_active or (is_idle and self._is_ping_pending):
                raise Unavailable("Redis is unavailable: a subscription was lost")
            if is_idle:
                self._pubsub.ping()
                self._last_activity_time, self._is_ping_pending = time.monotonic(), True
        return None

    def _subscribe(self, channel: str, key: str) -> None:
        """Subscribe on the shard of `key`. A cluster forwards each message to all of its nodes."""
        with self._connection.use_client(), contextlib.ExitStack() as cleanup:
            self._pubsub = cleanup.enter_context(self._connection.get_node_client(key).pubsub())
            self._pubsub.subscribe(channel)
            if self._pubsub.get_message(timeout=self._connection.timeout) is None:
                raise Unavailable("Redis is unavailable: a subscription was not confirmed")
            self._subscriber = self._pubsub.connection
            cleanup.pop_all()
