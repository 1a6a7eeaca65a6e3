"""A reserved connection for a stream's most frequent commands."""

from collections.abc import Callable, Sequence
from typing import Any

from redis import exceptions

from stream_learner.redis_store.connection import (
    RedisConnection,
    hash_script,
    pack_command,
    raise_if_inherited,
)


class DedicatedConnection:
    """Takes a connection to the node that holds `key` from the pool, and keeps it until `release`.

    This avoids redis-py's overhead for each command, and lets the caller compute while a script runs.
    Each reply must be read before the next command is sent.
    """

    def __init__(self, redis: RedisConnection, key: str) -> None:
        self._redis, self._key, self._generation = redis, key, redis.generation
        self._pool: Any = None
        self._connection: Any = None
        # Repeats the pending command through the redis-py client. None if no reply is pending.
        self._fallback: Callable[[Any], Any] | None = None

    @property
    def has_pending_reply(self) -> bool:
        return self._fallback is not None

    def execute_command(self, *command: Any) -> Any:
        self._send_command(command, lambda client: client.execute_command(*command))
        return self.read_reply()

    def start_script(self, script: str, keys: Sequence[str], arguments: Sequence[Any]) -> None:
        command = ("EVALSHA", hash_script(script), len(keys), *keys, *arguments)
        self._send_command(command, lambda _: self._redis.run_script(script, keys, *arguments))

    def read_reply(self) -> Any:
        fallback = self._fallback
        assert fallback
        with self._redis.use_client() as client:
            try:
                raise_if_inherited(self._connection)
                reply = self._connection.read_response()
            except exceptions.NoScriptError, exceptions.AskError:
                # The command did not run: the node lacks the script, or the key has moved to another node.
                self._fallback = None
                self.release()
            except BaseException:
                self.release()
                raise
            else:
                self._fallback = None
                return reply
            return fallback(client)

    def release(self) -> None:
        if self._connection:
            if self.has_pending_reply:
                self._connection.disconnect()
            self._pool.release(self._connection)
        self._connection = self._fallback = None

    def _send_command(self, command: Sequence[Any], fallback: Callable[[Any], Any]) -> None:
        assert not self.has_pending_reply
        if self._generation != self._redis.generation:
            self.release()
        with self._redis.use_client():
            if not self._connection:
                self._pool = self._redis.get_node_client(self._key).connection_pool
                self._generation, self._connection = self._redis.generation, self._pool.get_connection()
            try:
                self._fallback = fallback
                self._connection.send_packed_command(pack_command(*command))
            except BaseException:
                self.release()
                raise
