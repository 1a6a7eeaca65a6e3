"""A queue of ids, in the order in which their windows started.

All windows have one length, so timers fire in queue order. The queue is stored in numbered chunks.
A timer is stale, and ignored, once its record has started another window.
"""

import collections
from compression import zstd
from typing import NamedTuple

import msgspec
import numpy as np

from stream_learner.state.join_state import QueueOffset, TimerOffsets
from stream_learner.state.store import StateStore, Table

CHUNKS_PER_READ = 16
FULL_CHUNK_TIMERS = 64  # a smaller chunk is extended by the next batch, and a full one is compressed
NEVER = 2**62


class TimerChunk(msgspec.Struct, array_like=True):
    """An uncompressed chunk: ids, with their window start times in run-length encoding."""

    start_times: list[int]
    run_lengths: list[int]
    ids: list[str]


class DueTimers(NamedTuple):
    ids: list[str]
    start_times: np.ndarray  # of each id's window, of some later timers, and then of the next timer or NEVER


NO_TIMERS = DueTimers([], np.array([NEVER]))
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_decode_chunk = msgspec.msgpack.Decoder(TimerChunk).decode
_decode_full_chunk = msgspec.msgpack.Decoder(tuple[list[int], list[str]]).decode  # time differences, and ids

type Timers = tuple[list[str], np.ndarray]  # ids, and their window start times


def encode_timers(ids: list[str], start_times: np.ndarray) -> bytes:
    if len(ids) < FULL_CHUNK_TIMERS:
        return msgspec.msgpack.encode(TimerChunk(start_times.tolist(), [1] * len(ids), ids))
    return zstd.compress(msgspec.msgpack.encode((np.diff(start_times, prepend=0).tolist(), ids)), level=1)


def decode_timers(value: bytes) -> Timers:
    if value.startswith(_ZSTD_MAGIC):
        differences, ids = _decode_full_chunk(zstd.decompress(value))
        return ids, np.cumsum(differences)
    chunk = _decode_chunk(value)
    return chunk.ids, np.repeat(chunk.start_times, chunk.run_lengths)


class TimerReader:
    """Reads the queue from `offset`, which it updates. Only the chunks that it has reached are in memory."""

    def __init__(self, store: StateStore, offset: QueueOffset) -> None:
        self._store, self._offset = store, offset
        self._chunks: collections.deque[Timers] = collections.deque()

    def peek_timers(self, latest_start: int, max_ids: int, lookahead: int, chunk_count: int) -> DueTimers:
        """Return up to `max_ids` timers that started by `latest_start`, and the times of `lookahead` more."""
        max_count, start = max_ids + lookahead, self._offset.item
        if self._chunks and (start_times := self._chunks[0][1])[start] > latest_start:
            return DueTimers([], start_times[start : start + 1])
        due_ids: list[str] = []
        due_times, index = [], 0
        while self._load_chunk(index, chunk_count):
            ids, start_times = self._chunks[index]
            due_stop = int(start_times.searchsorted(latest_start, "right"))
            stop = max(start, min(due_stop, start + max_count - len(due_ids)))
            due_ids += ids[start:stop]
            due_times.append(start_times[start : stop + 1])
            if stop < len(ids):
                return DueTimers(due_ids[:max_ids], np.concatenate(due_times))
            start, index = 0, index + 1
        return DueTimers(due_ids[:max_ids], np.concatenate([*due_times, NO_TIMERS.start_times]))

    def skip_timers(self, count: int) -> list[str]:
        """Move past `count` peeked timers. Return the keys of the chunks that are now fully read."""
        offset, first_chunk = self._offset, self._offset.chunk
        offset.item += count
        while self._chunks and offset.item >= len(self._chunks[0][0]):
            offset.item -= len(self._chunks.popleft()[0])
            offset.chunk += 1
        return list(map(str, range(first_chunk, offset.chunk)))

    def replace_chunk(self, number: int, timers: Timers) -> None:
        """Update a chunk that has grown, if it is in memory. It must not precede the offset."""
        if (index := number - self._offset.chunk) < len(self._chunks):
            self._chunks[index] = timers

    def _load_chunk(self, index: int, chunk_count: int) -> bool:
        """Return whether the queue has a chunk `index` chunks after the offset."""
        if index == len(self._chunks):
            keys = list(map(str, range(self._offset.chunk + index, chunk_count)[:CHUNKS_PER_READ]))
            for value in self._store.get_values(Table.TIMERS, keys) if keys else ():
                self._chunks.append(decode_timers(value or b""))
        return index < len(self._chunks)


class TimerQueue:
    """The queue's two readers, and its only writer. They update `offsets`."""

    def __init__(self, store: StateStore, offsets: TimerOffsets) -> None:
        self.settle, self.expiry = TimerReader(store, offsets.settle), TimerReader(store, offsets.expiry)
        self._offsets = offsets
        self._open_chunk: Timers | None = None  # the last chunk, if this queue wrote it and it is not full

    def append_timers(self, ids: list[str], start_times: np.ndarray) -> dict[str, bytes]:
        """Return the writes to Table.TIMERS."""
        offsets = self._offsets
        if self._open_chunk and max(offsets.settle.chunk, offsets.expiry.chunk) < offsets.chunk_count:
            ids, start_times = self._open_chunk[0] + ids, np.concatenate([self._open_chunk[1], start_times])
            for reader in (self.settle, self.expiry):
                reader.replace_chunk(offsets.chunk_count - 1, (ids, start_times))
        else:
            offsets.chunk_count += 1
        self._open_chunk = (ids, start_times.copy()) if len(ids) < FULL_CHUNK_TIMERS else None
        return {str(offsets.chunk_count - 1): encode_timers(ids, start_times)}
