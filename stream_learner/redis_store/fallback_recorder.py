"""Writes fallback counts and actions to Redis in the background, and retries while Redis is unavailable."""

import collections
import dataclasses
import logging
import sys
import threading

import msgspec

from stream_learner.errors import Backlogged, StreamLearnerError, Unavailable
from stream_learner.messages.encoder import encode_lines
from stream_learner.messages.message import Message
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.producer import Producer

RETRY_INTERVAL_SECONDS = 0.25
MAX_BUFFERED_BYTES = 32_000_000
MAX_BUFFERED_STREAMS = 1000

# The HDEL makes Redis accept the count at `maxmemory`.
_COUNT_SCRIPT = """
if redis.call('HEXISTS', KEYS[1], 'format') == 0 then return end
redis.call('HDEL', KEYS[1], '')
redis.call('HINCRBY', KEYS[1], 'fallbacks', ARGV[1])
"""

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class _Buffer:
    fallback_count: int = 0
    lines: list[bytes] = dataclasses.field(default_factory=list)  # encoded messages with an action


class FallbackRecorder:
    """Its thread runs only while something is unwritten. At exit or `close`, it makes one last attempt."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection, self._lock, self._is_closed = connection, threading.Lock(), threading.Event()
        self._buffers = collections.defaultdict[str, _Buffer](_Buffer)  # by stream name
        self._byte_count = self._dropped_count = 0
        self._thread: threading.Thread | None = None

    def add_fallback(self, stream_name: str, action_message: Message | None) -> None:
        line = msgspec.json.encode(action_message) if action_message else b""
        with self._lock:
            if stream_name not in self._buffers and len(self._buffers) >= MAX_BUFFERED_STREAMS:
                self._dropped_count += 1
                return
            buffer = self._buffers[stream_name]
            buffer.fallback_count += 1
            if self._byte_count + len(line) > MAX_BUFFERED_BYTES:
                self._dropped_count += 1
            elif line:
                buffer.lines.append(line)
                self._byte_count += len(line)
            if not self._thread:
                self._thread = threading.Thread(target=self._write_buffers, name="fallbacks", daemon=False)
                self._thread.start()

    def close(self) -> None:
        self._is_closed.set()
        if thread := self._thread:
            thread.join()

    def _write_buffers(self) -> None:
        while True:
            is_last_attempt = self._is_closed.is_set() or not threading.main_thread().is_alive()
            results = [self._write_buffer(name) for name in list(self._buffers)]
            with self._lock:
                if is_last_attempt or not self._buffers:
                    lost_count = self._dropped_count + sum(
                        len(buffer.lines) for buffer in self._buffers.values()
                    )
                    self._thread, self._dropped_count = None, 0
                    break
            if not all(results):
                self._is_closed.wait(RETRY_INTERVAL_SECONDS)
        if lost_count:
            logger.warning("the actions of %d fallbacks were not recorded: Redis was unavailable", lost_count)

    def _write_buffer(self, stream_name: str) -> bool:
        """Return False if the write must be retried."""
        with self._lock:
            buffer = self._buffers[stream_name]
            fallback_count, lines = buffer.fallback_count, buffer.lines.copy()
        try:
            if fallback_count:
                self._add_to_count(StreamKeys(stream_name), buffer, fallback_count)
            if lines:  # their events are stored already, so the limit on the backlog does not apply
                producer = Producer(self._connection, stream_name, sys.maxsize)
                producer.append_entries(encode_lines(lines), require_stream=True)
        except Unavailable, Backlogged:
            return False
        except StreamLearnerError as error:
            logger.warning("the fallbacks of stream %s were not recorded: %s", stream_name, error)
            with self._lock:
                buffer.fallback_count = 0
        with self._lock:
            del buffer.lines[: len(lines)]
            self._byte_count -= sum(map(len, lines))
            if not (buffer.fallback_count or buffer.lines):
                del self._buffers[stream_name]
        return True

    def _add_to_count(self, keys: StreamKeys, buffer: _Buffer, fallback_count: int) -> None:
        # A frozen Redis runs a timed-out command when it resumes, so a read first checks that it responds.
        with self._connection.use_client() as redis:
            redis.exists(keys.state)
        self._connection.run_script(_COUNT_SCRIPT, [keys.state], fallback_count)
        with self._lock:
            buffer.fallback_count -= fallback_count
