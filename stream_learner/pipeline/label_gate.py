"""The label gate of `mature = "auto"`, which delays labels that arrive ahead of those of nearby events.

Events are grouped in consecutive blocks. A block's labels are delayed until it opens, which needs both:

- labels for half of the events in the preceding blocks (the first block precedes itself);
- enough labels in the block or the one before it. Without this, a stream that stopped receiving negatives
  would learn the positives of its next 500 events, which can ruin it.

In the first block, a label also passes once the block has labels for half as many events as precede it.

The blocks' counts are stored in pages. A page is deleted once its events' label windows have expired.
"""

import collections
from typing import Any

import numpy as np

from stream_learner.jit import inline_function
from stream_learner.pipeline.join_buffers import (
    NO_INDEX,
    JoinContext,
    LabelGateBuffers,
    learn_label,
)
from stream_learner.pipeline.join_scalars import Cursors
from stream_learner.state.join_state import JoinState
from stream_learner.state.records import RecordStatus, StoredRecords
from stream_learner.state.store import StateStore, Table, TableChanges

BLOCK_SIZE = 50  # events
PRECEDING_BLOCKS = 20
MIN_BLOCK_LABELS = 22  # a little under half, so that a block usually opens if half of all events are labelled
PAGE_BLOCKS = 32
BLOCK = np.dtype([("preceding_labels", "<i2"), ("own_labels", "u1"), ("has_recent_labels", "?")])


@inline_function
def is_gated(context: JoinContext, header: Any) -> bool:
    """Whether the event came after the gate was enabled, and its page is still stored."""
    state = context.gate_state
    first_block = max(state.first_block, state.last_expired_event // BLOCK_SIZE // PAGE_BLOCKS * PAGE_BLOCKS)
    return bool(context.policy.uses_gate and header.sequence_number >= first_block * BLOCK_SIZE)


@inline_function
def passes_gate(context: JoinContext, header: Any) -> bool:
    if not is_gated(context, header):
        return True
    gate, number = context.gate, header.sequence_number // BLOCK_SIZE
    block, earlier_blocks = (
        gate.blocks[number - context.policy.base_block],
        number - context.gate_state.first_block,
    )
    is_half_labelled = 2 * block.own_labels >= header.sequence_number % BLOCK_SIZE
    return _is_open(block, earlier_blocks) or bool(earlier_blocks == 0 and is_half_labelled)


@inline_function
def count_gated_label(context: JoinContext, sequence_number: int) -> None:
    """Count an event's first label in its block and the following ones, and release those that open."""
    gate, own_number = context.gate, sequence_number // BLOCK_SIZE
    gate.gated[context.cursors.gated] = sequence_number
    context.cursors.gated += 1
    own_block = gate.blocks[own_number - context.policy.base_block]
    own_block.own_labels += 1
    for number in range(own_number, own_number + 1 + PRECEDING_BLOCKS):
        block, earlier_blocks = (
            gate.blocks[number - context.policy.base_block],
            number - context.gate_state.first_block,
        )
        was_open = _is_open(block, earlier_blocks)
        block.preceding_labels += number > own_number or earlier_blocks == 0
        block.has_recent_labels |= own_block.own_labels >= MIN_BLOCK_LABELS and number <= own_number + 1
        if (
            context.cursors.delayed
            and not was_open
            and (earlier_blocks == 0 or _is_open(block, earlier_blocks))
        ):
            _release_block(context, number)


@inline_function
def _get_required_labels(earlier_blocks: int) -> int:
    return min(max(earlier_blocks, 1), PRECEDING_BLOCKS) * BLOCK_SIZE // 2


@inline_function
def _is_open(block: Any, earlier_blocks: int) -> bool:
    return bool(block.preceding_labels >= _get_required_labels(earlier_blocks) and block.has_recent_labels)


@inline_function
def _release_block(context: JoinContext, number: int) -> None:
    """Learn those of a block's delayed labels that now pass, in the order of their events."""
    order = context.gate.release_order
    order[:] = NO_INDEX
    for index in context.gate.delayed[: context.cursors.delayed]:
        header = context.records.headers[index]
        if header.status == RecordStatus.DELAYED and header.sequence_number // BLOCK_SIZE == number:
            order[header.sequence_number % BLOCK_SIZE] = index
    for index in order:
        if index != NO_INDEX and passes_gate(context, context.records.headers[index]):
            learn_label(context, index)


class LabelGate:
    """Loads and saves the gate's blocks and its index of delayed labels."""

    def __init__(self, state: JoinState, store: StateStore, *, is_enabled: bool) -> None:
        self._state, self._store, self._is_enabled = state, store, is_enabled
        pages = store.get_values(Table.GATE_BLOCKS, self._get_page_keys()) if is_enabled else []
        empty_page = bytes(PAGE_BLOCKS * BLOCK.itemsize)
        self._blocks = np.frombuffer(bytearray().join(page or empty_page for page in pages), BLOCK)
        self._release_order = np.empty(BLOCK_SIZE, np.int64)

    @property
    def base_block(self) -> int:
        return self._state.gate.first_page * PAGE_BLOCKS

    def reserve_blocks(self, new_event_count: int) -> None:
        required = self._get_end_page(new_event_count) * PAGE_BLOCKS - self.base_block
        if self._is_enabled and required > len(self._blocks):
            self._blocks = np.concatenate([self._blocks, np.zeros(required - len(self._blocks), BLOCK)])

    def find_releasable_ids(self, sequence_numbers: np.ndarray) -> list[str]:
        """Return the ids whose delayed labels labels for these events, or for new ones, could release."""
        if not self._is_enabled:
            return []
        first_block = self._state.gate.first_block
        gated = sequence_numbers[sequence_numbers >= max(first_block, self.base_block) * BLOCK_SIZE]
        gains = collections.Counter({max(first_block, self._state.counters.events // BLOCK_SIZE): BLOCK_SIZE})
        for number, label_count in collections.Counter((gated // BLOCK_SIZE).tolist()).items():
            gains.update(dict.fromkeys(range(number, number + 1 + PRECEDING_BLOCKS), label_count))
        blocks, keys = self._blocks[np.array(list(gains)) - self.base_block].tolist(), list[str]()
        for (number, gain), (preceding_labels, _, has_recent_labels) in zip(
            gains.items(), blocks, strict=True
        ):
            shortfall = _get_required_labels(number - first_block) - preceding_labels
            if (shortfall <= gain or number == first_block) and (shortfall > 0 or not has_recent_labels):
                keys += map(str, range(number * BLOCK_SIZE, (number + 1) * BLOCK_SIZE))
        return [
            event_id.decode() for event_id in self._store.get_values(Table.DELAYED_LABELS, keys) if event_id
        ]

    def make_buffers(self, delayed_indices: np.ndarray, message_count: int) -> LabelGateBuffers:
        delayed = np.empty(len(delayed_indices) + message_count, np.int64)
        delayed[: len(delayed_indices)] = delayed_indices
        return LabelGateBuffers(self._blocks, np.empty(message_count, np.int64), delayed, self._release_order)

    def save_changes(
        self,
        buffers: LabelGateBuffers,
        cursors: Cursors,
        records: StoredRecords,
        headers: np.ndarray,
        changes: TableChanges,
    ) -> None:
        """Add the pages and delayed labels that the kernel changed, and delete the expired pages."""
        state = self._state.gate
        if cursors.delayed:
            was_delayed, is_delayed = (
                each["status"] == RecordStatus.DELAYED for each in (records.headers, headers)
            )
            released = records.headers["sequence_number"][was_delayed & ~is_delayed]
            changes.deletes[Table.DELAYED_LABELS] += map(str, released.tolist())
            added = np.flatnonzero(is_delayed & ~was_delayed)
            for number, event_id in zip(
                headers["sequence_number"][added], records.get_ids(added), strict=True
            ):
                changes.writes[Table.DELAYED_LABELS][str(number)] = event_id.encode()
        if self._is_enabled and (
            expired := range(state.first_page, state.last_expired_event // BLOCK_SIZE // PAGE_BLOCKS)
        ):
            changes.deletes[Table.GATE_BLOCKS] += map(str, expired)
            self._blocks, state.first_page = self._blocks[len(expired) * PAGE_BLOCKS :], expired.stop
        if cursors.gated:
            numbers = set((buffers.gated[: cursors.gated] // BLOCK_SIZE).tolist())
            for page in sorted(
                {(number + step) // PAGE_BLOCKS for number in numbers for step in (0, PRECEDING_BLOCKS)}
            ):
                if (start := page * PAGE_BLOCKS - self.base_block) >= 0:
                    changes.writes[Table.GATE_BLOCKS][str(page)] = self._blocks[
                        start : start + PAGE_BLOCKS
                    ].tobytes()

    def reset_blocks(self) -> TableChanges:
        """Delete all pages, and start counting again at the next whole block."""
        changes, state = TableChanges(), self._state.gate
        changes.deletes[Table.GATE_BLOCKS] += self._get_page_keys() if self._is_enabled else []
        state.first_block, state.consecutive_delays = -(-self._state.counters.events // BLOCK_SIZE), 0
        state.first_page = state.first_block // PAGE_BLOCKS
        return changes

    def _get_page_keys(self) -> list[str]:
        return list(map(str, range(self._state.gate.first_page, self._get_end_page(0))))

    def _get_end_page(self, new_event_count: int) -> int:
        return (
            (self._state.counters.events + new_event_count) // BLOCK_SIZE + PRECEDING_BLOCKS
        ) // PAGE_BLOCKS + 1
