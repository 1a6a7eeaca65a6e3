"""The data of an event that changes: its status, label and action. One small row holds those of a block."""

from collections.abc import Collection

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import codec, tables
from stream_learner.archive.block_store import batch_blocks, group_by_block
from stream_learner.archive.progress import BLOCK_ROWS
from stream_learner.messages.message import NEGATIVE, NO_LABEL, POSITIVE
from stream_learner.state.records import RecordStatus

# These fields of a record's header. The status is ABSENT where the archive has no event.
LABEL_STATE = np.dtype(
    [
        ("status", "u1"),
        ("label", "u1"),
        ("flags", "u1"),
        ("decision", "u1"),
        ("revision", "<i4"),
        ("labelled_at", "<i8"),
    ]
)
_EMPTY_BLOCK = codec.compress_array(np.zeros(BLOCK_ROWS, LABEL_STATE))
_table = tables.label_states
_READ_QUERY = sa.select(_table.c.block, _table.c.states).where(
    _table.c.stream_id == sa.bindparam("stream_id"), _table.c.block.in_(sa.bindparam("blocks"))
)


def is_assumed_negative(states: np.ndarray) -> np.ndarray:
    statuses = states["status"]
    return np.asarray((statuses == RecordStatus.SETTLED) | (statuses == RecordStatus.ASSUMED_NEGATIVE))


def get_known_labels(states: np.ndarray) -> np.ndarray:
    """Return NEGATIVE, POSITIVE or NO_LABEL for each state. An assumed negative is NEGATIVE."""
    return np.where(is_assumed_negative(states), NEGATIVE, np.minimum(states["label"], NO_LABEL))


def get_scored_masks(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the negatives and the positives that the live metrics count: not those whose labels wait."""
    is_learnt, labels = states["status"] == RecordStatus.LABELLED, states["label"]
    return is_assumed_negative(states) | is_learnt & (labels == NEGATIVE), is_learnt & (labels == POSITIVE)


def is_awaiting_label(states: np.ndarray) -> np.ndarray:
    """Return which events have no label, and can still get one."""
    return np.asarray((states["status"] == RecordStatus.PENDING) | (states["status"] == RecordStatus.SETTLED))


class LabelStates:
    def __init__(self, connection: sa.Connection, stream_id: int) -> None:
        self._connection, self._stream_id = connection, stream_id
        self._is_own = _table.c.stream_id == stream_id

    def read_states(self, positions: np.ndarray) -> np.ndarray:
        blocks, offsets = np.divmod(positions, BLOCK_ROWS)
        distinct_blocks = np.unique(blocks[np.diff(blocks, prepend=-1) != 0])
        stored = self._read_blocks(distinct_blocks.tolist())
        arrays = [stored.get(block, _EMPTY_BLOCK) for block in distinct_blocks.tolist()]
        return codec.gather_items(
            arrays, LABEL_STATE, BLOCK_ROWS, distinct_blocks.searchsorted(blocks), offsets
        )

    def write_states(self, positions: np.ndarray, states: np.ndarray, is_new: np.ndarray) -> np.ndarray:
        """Write `states` in order, except where the archive has no event and `is_new` adds none.

        Return the states that were stored at `positions` before.
        """
        groups, old_states = group_by_block(positions), np.zeros(len(positions), LABEL_STATE)
        for blocks in batch_blocks(groups):
            stored, rows = self._read_blocks(blocks), []
            for block in blocks:
                block_states = codec.decompress_array(stored.get(block, _EMPTY_BLOCK), LABEL_STATE)
                offsets = positions[indices := groups[block]] % BLOCK_ROWS
                old_states[indices], has_event = (
                    block_states[offsets],
                    block_states["status"] != RecordStatus.ABSENT,
                )
                has_event[offsets[is_new[indices]]] = True
                indices = indices[has_event[offsets]][::-1]
                offsets, latest = np.unique(positions[indices] % BLOCK_ROWS, return_index=True)
                block_states[offsets] = states[indices[latest]]
                if block_states["status"].any():
                    data = codec.compress_array(block_states)
                    rows.append({"stream_id": self._stream_id, "block": block, "states": data})
            self._connection.execute(_table.delete().where(self._is_own, _table.c.block.in_(blocks)))
            if rows:
                self._connection.execute(_table.insert(), rows)
        return old_states

    def _read_blocks(self, blocks: Collection[int]) -> dict[int, bytes]:
        parameters = ({"stream_id": self._stream_id, "blocks": batch} for batch in batch_blocks(blocks))
        return {
            block: data for item in parameters for block, data in self._connection.execute(_READ_QUERY, item)
        }
