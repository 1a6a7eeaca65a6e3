"""Processes single examples, each in one compiled call.

Evaluating a small block takes no longer than one row, so a labelled row is only buffered. The next row to
predict is evaluated together with the buffered rows, which are learnt before it is scored.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.jit_calls import build_caller, get_kernel_address
from stream_learner.jit_tuples import PackedTuple
from stream_learner.learners.labels import NO_LABEL, UNLABELLED
from stream_learner.rules.circuit import SMALL_BLOCK_ROWS, Circuit, evaluate_rows

DECLINED = -1.0  # instead of a score
_CURSORS = np.dtype([("start", "i8"), ("stop", "i8"), ("loss_limit", "i8")])
_call_circuit, _call_learner = build_caller(numba.void), build_caller(numba.float64)

type RowProcessor = Callable[[bytes, bytes], float]


class _Arrays(NamedTuple):
    rows: np.ndarray  # those before `start` have been learnt, and those from there to `stop` are buffered
    labels: np.ndarray
    costs: np.ndarray  # one row if the costs are fixed, and otherwise one for each of `rows`
    row_bytes: np.ndarray  # this field and the next are views of `rows` and `costs`
    cost_bytes: np.ndarray
    cursors: np.ndarray
    scores: np.ndarray
    retains_rows: int


class _Binding(NamedTuple):
    buffer: _Arrays
    circuit_kernel: int  # this field and the next three are addresses
    circuit: int
    learner_kernel: int
    state: int
    counters: np.ndarray
    input_columns: np.ndarray
    votes: np.ndarray
    min_loss: np.ndarray


class ExampleBuffer:
    """`process_row(row, label)` returns the row's score if `label` is NO_LABEL.

    Unless `fixed_costs` is given, a labelled row must end with its two costs. The result is DECLINED, and
    nothing changes, if the row is incomplete, the buffer is full, or the minimum loss is above its limit.
    The buffer retains up to `retained_count` learnt rows for `take_learnt_rows`.
    """

    process_row: RowProcessor

    def __init__(self, row_width: int, fixed_costs: np.ndarray | None, retained_count: int = 0) -> None:
        capacity = retained_count + SMALL_BLOCK_ROWS + 1
        rows, costs = np.zeros((capacity, row_width)), np.zeros((capacity, 2))
        self._arrays = _Arrays(
            rows=rows,
            labels=np.zeros(capacity, np.uint8),
            costs=costs if fixed_costs is None else fixed_costs.view(np.float64),
            row_bytes=rows.view(np.uint8),
            cost_bytes=costs.view(np.uint8),
            cursors=np.zeros(1, _CURSORS),
            scores=np.empty(SMALL_BLOCK_ROWS),
            retains_rows=int(retained_count > 0),
        )
        self._get_start, self._get_stop = (self._arrays.cursors[name].item for name in ("start", "stop"))

    def bind_kernel(
        self, kernel: Any, state: PackedTuple, counters: np.ndarray, circuit: Circuit, min_loss: Any = None
    ) -> None:
        """Run `kernel`, which must be compiled, from now on. `min_loss` is a view of a scalar of `state`."""
        circuit.evaluate(self._arrays.rows[:0])  # compiles `evaluate_rows`
        binding = _Binding(
            self._arrays,
            get_kernel_address(evaluate_rows),
            circuit.packed.address,
            get_kernel_address(kernel),
            state.address,
            counters.view(np.int64),
            circuit.input_columns,
            np.empty((1, circuit.expert_count), np.int64),
            np.zeros(1, np.int64) if min_loss is None else min_loss,
        )
        packed = PackedTuple(binding)
        self.process_row = functools.partial(get_entry_point(_process_row, packed, b"", b""), packed)
        self._addressed_objects = state, circuit

    def set_loss_limit(self, loss_limit: int) -> None:
        self._arrays.cursors["loss_limit"] = loss_limit

    def learn_buffered_rows(self) -> None:
        if self._get_stop() > self._get_start():
            self.process_row(self._arrays.rows[0].tobytes(), NO_LABEL)

    def take_learnt_rows(self) -> tuple[np.ndarray, bytes]:
        """Learn the buffered rows, and empty the buffer. The result is valid until the next row is added."""
        self.learn_buffered_rows()
        arrays, row_count = self._arrays, self._get_stop()
        if row_count:
            arrays.cursors["start"] = arrays.cursors["stop"] = 0
        return arrays.rows[:row_count], arrays.labels[:row_count].tobytes()


def decline_row(row: bytes, label: bytes) -> float:
    return DECLINED


@compile_kernel(allocates=False)
def _process_row(binding: _Binding, row: bytes, label: bytes) -> float:
    buffer, is_labelled = binding.buffer, label[0] != UNLABELLED
    cursors, width, has_row_costs = buffer.cursors[0], buffer.row_bytes.shape[1], len(buffer.costs) > 1
    start, stop = cursors.start, cursors.stop
    if len(row) != width + (buffer.cost_bytes.shape[1] if is_labelled and has_row_costs else 0):
        return DECLINED
    if is_labelled and (stop + 1 == len(buffer.labels) or binding.min_loss[0] > cursors.loss_limit):
        return DECLINED
    for offset in range(width):
        buffer.row_bytes[stop, offset] = row[offset]
    for offset in range(len(row) - width):
        buffer.cost_bytes[stop, offset] = row[width + offset]
    buffer.labels[stop], cursors.stop, step_count = label[0], stop + is_labelled, stop + 1 - start
    if is_labelled and step_count < SMALL_BLOCK_ROWS:
        return 0.0
    cursors.start = cursors.stop = cursors.stop if buffer.retains_rows else 0
    circuit_arguments = binding.circuit, binding.votes, buffer.rows[start:], binding.input_columns, step_count
    _call_circuit(binding.circuit_kernel, circuit_arguments)
    labels, costs = buffer.labels[start : stop + 1], buffer.costs[start if has_row_costs else 0 :]
    arguments = binding.state, binding.counters, binding.votes, buffer.scores, labels, costs
    return _call_learner(binding.learner_kernel, arguments)  # type: ignore[no-any-return]
