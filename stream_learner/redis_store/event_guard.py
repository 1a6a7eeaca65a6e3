"""Masks and validates an event before a request for its prediction is stored.

The worker would reject an invalid event too, but only after Redis had written its values to disk.
"""

import sys
import time
from typing import NamedTuple

from stream_learner.errors import MessageError
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName
from stream_learner.messages.commands import RejectedEvent
from stream_learner.messages.message import Message, parse_time_ms, remove_values_from_reason
from stream_learner.redis_store.commands import send_command
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.producer import Producer
from stream_learner.redis_store.replies import ReplyListener

MAX_CACHED_STREAMS = 10_000
CACHE_SECONDS = 1  # for this long after a new feature is added, only the worker may reject its values
_NUMBER_TYPES = frozenset([float, int, bool, type(None)])


class _CachedTypes(NamedTuple):
    numbers: frozenset[FeatureName]
    categories: frozenset[FeatureName]
    expiry_time: float


class EventGuard:
    def __init__(self, connection: RedisConnection, listener: ReplyListener) -> None:
        self._connection, self._listener = connection, listener
        self._types: dict[str, _CachedTypes] = {}  # by stream name

    def check_event(self, stream_name: str, message: Message) -> Message:
        """Return the masked event. If it is invalid, log its id and the reason, and raise MessageError."""
        (message,), types = self._connection.masker.mask_messages([message]), self._types.get(stream_name)
        if types and time.monotonic() < types.expiry_time and _is_plainly_valid(message, types):
            return message
        producer = Producer(self._connection, stream_name, sys.maxsize)
        types = self._cache_types(stream_name, schema := producer.read_schema())
        if _is_plainly_valid(message, types) or not (reason := producer.find_rejection(message, schema)):
            return message
        command = RejectedEvent(str(message.id), remove_values_from_reason(reason))
        send_command(self._connection, self._listener, stream_name, command, timeout=0)
        error = MessageError(reason)
        error.message_ids = [command.id]
        raise error

    def _cache_types(self, stream_name: str, schema: Schema) -> _CachedTypes:
        expiry_time = time.monotonic() + CACHE_SECONDS
        types = _CachedTypes(frozenset(schema.numbers), frozenset(schema.categories), expiry_time)
        if len(self._types) >= MAX_CACHED_STREAMS:
            self._types.clear()
        if types.numbers or types.categories:  # or else the stream may not exist yet
            self._types[stream_name] = types
        return types


def _is_plainly_valid(message: Message, types: _CachedTypes) -> bool:
    is_past = message.t is None or parse_time_ms(message.t) in range(int(time.time() * 1000) + 1000)
    return is_past and _has_valid_types(message.x or {}, "", types)


def _has_valid_types(x: dict[str, object], prefix: str, types: _CachedTypes) -> bool:
    for key, value in [item for item in x.items() if type(item[1]) not in _NUMBER_TYPES]:
        if (name := prefix + key) in types.numbers or (type(value) is not str and name in types.categories):
            return False
        if isinstance(value, dict) and not (len(name) < 90 and _has_valid_types(value, f"{name}.", types)):
            return False
    return True
