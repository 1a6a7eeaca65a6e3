"""Deletes the states of idle profile keys. A state has its own expiry time, so no feature depends on this.

Each stored key is in its profile's queue once. When it reaches the head, it is deleted or queued again.
"""

import itertools
from collections.abc import Callable, Container, Mapping

import msgspec
import numpy as np

from stream_learner.features.aggregates.state import get_expiry_times
from stream_learner.state.store import StateStore, Table, TableChanges

KEYS_PER_CHUNK, CHUNKS_PER_READ = 500, 16
MIN_CHUNKS_PER_BATCH = 8  # a batch examines more chunks than it adds, so the queue cannot fall behind
MAX_CHUNK_WAIT_MS = 60 * 86_400_000  # so that one event from the far future cannot block its queue
_QUEUES_KEY = "queues"


class _Queue(msgspec.Struct, array_like=True):
    head_expiry: float
    head: int = 0  # its chunks are numbered in range(head, tail)
    tail: int = 0


class _Chunk(msgspec.Struct, array_like=True):
    last_expiry: float
    keys: list[str]


class ProfileExpiries:
    """The queues, by key prefix. A profile that has left the spec keeps its queue until that is empty."""

    def __init__(self, store: StateStore) -> None:
        (value,) = store.get_values(Table.PROFILE_EXPIRIES, [_QUEUES_KEY])
        self._store = store
        self._queues = msgspec.msgpack.decode(value, type=dict[str, _Queue]) if value else {}

    def update_queues(
        self, new_keys: dict[str, list[str]], now_ms: int, update_count: int, changes: TableChanges
    ) -> None:
        """Delete expired keys, in proportion to the batch's `update_count`, and queue `new_keys`.

        `changes` has the batch's profile states. `new_keys` are those stored for the first time, by prefix.
        """
        due_prefixes = [prefix for prefix, queue in self._queues.items() if queue.head_expiry < now_ms]
        if not (due_prefixes or new_keys):
            return
        states, expired_keys = changes.writes[Table.PROFILES], list[str]()
        max_chunks = MIN_CHUNKS_PER_BATCH + 2 * update_count // KEYS_PER_CHUNK
        for prefix in due_prefixes:
            keys = self._pop_keys(prefix, now_ms, max_chunks, changes)
            expiries = get_expiry_times(
                list(map(states.get, keys, self._store.get_values(Table.PROFILES, keys)))
            )
            is_live, due_times = expiries >= now_ms, np.minimum(expiries, now_ms + MAX_CHUNK_WAIT_MS)
            expired_keys += itertools.compress(keys, ~is_live)
            self._push_keys(prefix, list(itertools.compress(keys, is_live)), due_times[is_live], changes)
        for prefix, keys in new_keys.items():
            expiries = get_expiry_times(list(map(states.get, keys)))
            self._push_keys(prefix, keys, np.minimum(expiries, now_ms + MAX_CHUNK_WAIT_MS), changes)
        changes.writes[Table.PROFILE_EXPIRIES][_QUEUES_KEY] = msgspec.msgpack.encode(self._queues)
        changes.update(TableChanges(deletes={Table.PROFILES: expired_keys}))

    def edit_keys(
        self,
        cursor: list[int],
        max_keys: int,
        get_replacements: Callable[[str, list[str]], Mapping[str, str | None]],
        changes: TableChanges,
        skipped_prefixes: Container[str] = (),
    ) -> list[int] | None:
        """Visit about `max_keys` keys from `cursor`, which is empty at first. Return the next, or None.

        `get_replacements` takes a prefix and some keys. It maps some to new keys, or to None to remove them.
        """
        first_prefix, first_number = cursor or (0, 0)
        for prefix, queue in sorted(self._queues.items()):
            if int(prefix, 16) < first_prefix or prefix in skipped_prefixes:
                continue
            is_resumed = int(prefix, 16) == first_prefix and queue.head <= first_number <= queue.tail
            for number in range(first_number if is_resumed else queue.head, queue.tail, CHUNKS_PER_READ):
                if max_keys <= 0:
                    return [int(prefix, 16), number]
                names = [f"{prefix}{index}" for index in range(number, queue.tail)[:CHUNKS_PER_READ]]
                values = self._store.get_values(Table.PROFILE_EXPIRIES, names)
                chunks = [msgspec.msgpack.decode(value or b"", type=_Chunk) for value in values]
                replacements = get_replacements(
                    prefix, keys := [key for chunk in chunks for key in chunk.keys]
                )
                max_keys -= len(keys) + 100  # a read costs as much as 100 keys
                for name, chunk in zip(names, chunks, strict=True):
                    if not replacements.keys().isdisjoint(chunk.keys):
                        chunk.keys = list(filter(None, map(replacements.get, chunk.keys, chunk.keys)))
                        changes.writes[Table.PROFILE_EXPIRIES][name] = msgspec.msgpack.encode(chunk)
        return None

    def _push_keys(self, prefix: str, keys: list[str], expiries: np.ndarray, changes: TableChanges) -> None:
        for start in range(0, len(keys), KEYS_PER_CHUNK):
            span = slice(start, start + KEYS_PER_CHUNK)
            chunk = _Chunk(float(expiries[span].max()), keys[span])
            queue = self._queues.setdefault(prefix, _Queue(chunk.last_expiry))
            changes.writes[Table.PROFILE_EXPIRIES][f"{prefix}{queue.tail}"] = msgspec.msgpack.encode(chunk)
            queue.tail += 1

    def _pop_keys(self, prefix: str, now_ms: int, max_chunks: int, changes: TableChanges) -> list[str]:
        queue, keys = self._queues[prefix], []
        names = [f"{prefix}{number}" for number in range(queue.head, queue.tail)[:max_chunks]]
        for name, value in zip(names, self._store.get_values(Table.PROFILE_EXPIRIES, names), strict=True):
            chunk = msgspec.msgpack.decode(value or b"", type=_Chunk)
            queue.head_expiry = chunk.last_expiry
            if chunk.last_expiry >= now_ms:
                break
            keys += chunk.keys
            queue.head += 1
            changes.deletes[Table.PROFILE_EXPIRIES].append(name)
        if queue.head == queue.tail:
            del self._queues[prefix]
        return keys
