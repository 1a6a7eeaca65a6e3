"""The join kernel's policy, cursors and counters, as one NumPy record that is filled and read in one call."""

import itertools
import struct

import numpy as np
from msgspec import Struct, structs

from stream_learner.state.join_state import (
    EnforcementState,
    EventCounters,
    JoinState,
    LabelGateState,
    Watermark,
)


class LabelPolicy(Struct):
    window_ms: int
    settle_ms: int
    waits_to_settle: bool
    assumes_negative: bool
    infers_enforcement: bool
    uses_gate: bool
    uses_weights: bool
    spec_version: int
    is_flushing: bool = False
    first_event: int = 0  # the sequence number of the batch's first new event
    base_block: int = 0  # the first of the label gate's loaded blocks


class Cursors(Struct):
    """The number of items read from or written to each buffer."""

    messages: int = 0
    settle: int = 0
    expiry: int = 0
    new_timers: int = 0
    updates: int = 0
    rejections: int = 0
    gated: int = 0
    delayed: int = 0
    durations: int = 0  # added to the histograms


_PARTS: dict[str, type[Struct]] = {
    "policy": LabelPolicy,
    "cursors": Cursors,
    "watermark": Watermark,
    "counters": EventCounters,
    "enforcement": EnforcementState,
    "gate": LabelGateState,
}
_FIELDS = {
    name: [(field.name, "?" if field.type is bool else "q") for field in structs.fields(part)]
    for name, part in _PARTS.items()
}
_DTYPE = np.dtype(list(_FIELDS.items()), align=True)
_LAYOUT = struct.Struct(
    "".join(code for fields in _FIELDS.values() for _, code in [*fields, ("padding", "0q")])
)
_OFFSETS = itertools.accumulate(map(len, _FIELDS.values()), initial=0)
_, _CURSORS, _WATERMARK, _COUNTERS, _ENFORCEMENT, _GATE = itertools.starmap(
    slice, itertools.pairwise(_OFFSETS)
)


class JoinScalars:
    """`array` holds the record."""

    def __init__(self) -> None:
        self._buffer = bytearray(_DTYPE.itemsize)
        self.array = np.frombuffer(self._buffer, _DTYPE)

    def write_values(self, policy: LabelPolicy, cursors: Cursors, state: JoinState) -> None:
        parts = policy, cursors, state.watermark, state.counters, state.enforcement, state.gate
        _LAYOUT.pack_into(self._buffer, 0, *sum(map(structs.astuple, parts), ()))

    def read_values(self, state: JoinState) -> Cursors:
        """Copy the kernel's changes to `state`, and return its cursors."""
        values = _LAYOUT.unpack_from(self._buffer)
        state.watermark, state.counters = Watermark(*values[_WATERMARK]), EventCounters(*values[_COUNTERS])
        state.enforcement, state.gate = (
            EnforcementState(*values[_ENFORCEMENT]),
            LabelGateState(*values[_GATE]),
        )
        return Cursors(*values[_CURSORS])
