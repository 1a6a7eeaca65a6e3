"""A pool of rules as a boolean circuit, evaluated on blocks of up to 64 rows at once.

A register holds one value for each row of a block: a column, a constant, or the result of an operation.
A wire holds one bit for each row. Each threshold sets two wires, `register > threshold` and
`register <= threshold`, which are both false for a missing value (NaN). Gates set the remaining wires, and
the last gates output the experts' votes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.jit import WORD_BITS, compile_kernel, get_entry_point, inline_function
from stream_learner.jit_tuples import STRIDED_MATRIX, PackedTuple
from stream_learner.rules.block_comparison import build_comparison, copy_block

BLOCK_ROWS, SMALL_BLOCK_ROWS = WORD_BITS, 8
OPERATORS = ("+", "-", "*", "/", "%", "abs", "compare", "search", "min", "max")
ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, ABSOLUTE, COMPARE, SEARCH, MIN, MAX = range(len(OPERATORS))
_compare_pair, _compare_small_block, _compare_block = map(build_comparison, (2, SMALL_BLOCK_ROWS, BLOCK_ROWS))


class CircuitArrays(NamedTuple):
    row_width: int
    expert_count: int
    input_columns: np.ndarray
    registers: np.ndarray
    operations: np.ndarray  # rows of (operator, left offset, right offset, start and stop in `list_values`)
    list_values: np.ndarray
    thresholds: np.ndarray  # grouped by register
    threshold_starts: np.ndarray  # each register's first index in `thresholds`, then the total count
    left_wires: np.ndarray  # a gate computes (left wire & right wire) ^ inversion mask
    right_wires: np.ndarray
    inversion_masks: np.ndarray
    wires: np.ndarray


class Circuit(CircuitArrays):
    @functools.cached_property
    def packed(self) -> PackedTuple:
        return PackedTuple(CircuitArrays(*self))

    @functools.cached_property
    def _evaluate_rows(self) -> Callable[[np.ndarray, np.ndarray, np.ndarray, int], None]:
        example_arguments = self.packed, np.empty((0, 0), np.int64), STRIDED_MATRIX, self.input_columns, 0
        return functools.partial(get_entry_point(evaluate_rows, *example_arguments), self.packed)

    def evaluate(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return packed votes: bit i of [block, expert] is the expert's vote on row 64 * block + i.

        With `columns`, evaluate `rows[:, columns]` without copying it.
        """
        row_shape = rows.shape[1:] if columns is None or rows.ndim != 2 else columns.shape
        if row_shape != (self.row_width,) or rows.dtype != np.float64:
            raise InvalidInput(f"rows must have {self.row_width} floats each, got {rows.dtype} {rows.shape}")
        votes = np.empty((-(-len(rows) // BLOCK_ROWS), self.expert_count), np.int64)
        sources = self.input_columns if columns is None else columns[self.input_columns]
        self._evaluate_rows(votes, rows, sources, len(rows))
        return votes

    def evaluate_dense(self, rows: np.ndarray) -> np.ndarray:
        """Return the votes as booleans of shape (row count, expert count)."""
        words = np.ascontiguousarray(self.evaluate(rows).T, "<i8")
        return np.unpackbits(words.view(np.uint8), axis=1, count=len(rows), bitorder="little").T.astype(bool)

    def evaluate_sparse(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row index and the expert index of each True vote, sorted by row."""
        votes = self.evaluate(rows)
        block_indices, expert_indices = votes.nonzero()
        words = votes[block_indices, expert_indices].astype("<i8")
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")
        word_indices, bit_indices = np.divmod(bits.view(bool).nonzero()[0], BLOCK_ROWS)
        row_indices = block_indices[word_indices] * BLOCK_ROWS + bit_indices
        order = row_indices.argsort(kind="stable")
        order = order[row_indices[order] < len(rows)]  # the last block may be partial
        return row_indices[order], expert_indices[word_indices[order]]

    def select_experts(self, expert_indices: np.ndarray) -> Circuit:
        """Return a circuit that evaluates only the experts at `expert_indices`."""
        output_gates = expert_indices + len(self.left_wires) - self.expert_count
        is_used = np.zeros(len(self.wires), bool)
        is_used[self.left_wires[output_gates]] = is_used[self.right_wires[output_gates]] = True
        _mark_gate_inputs(self.left_wires, self.right_wires, is_used)
        first_gate_wire = 2 * len(self.thresholds)
        threshold_indices = np.flatnonzero(is_used[0:first_gate_wire:2] | is_used[1:first_gate_wire:2])
        is_used[2 * threshold_indices] = is_used[2 * threshold_indices + 1] = True
        new_wire_indices = is_used.cumsum(dtype=np.uint32) - 1
        gates = np.concatenate([np.flatnonzero(is_used[first_gate_wire:]), output_gates])
        threshold_starts = np.searchsorted(threshold_indices, self.threshold_starts).astype(np.uint32)
        is_register_read = threshold_starts[1:] > threshold_starts[:-1]
        is_register_read[self.operations[:, 1:3] // BLOCK_ROWS] = True
        return self._replace(
            expert_count=len(expert_indices),
            input_columns=np.flatnonzero(is_register_read[: self.row_width]),
            thresholds=self.thresholds[threshold_indices],
            threshold_starts=threshold_starts,
            left_wires=new_wire_indices.take(self.left_wires[gates]),
            right_wires=new_wire_indices.take(self.right_wires[gates]),
            inversion_masks=self.inversion_masks[gates],
            wires=np.zeros(2 * len(threshold_indices) + len(gates), np.int64),
        )


@compile_kernel(allocates=False)
def _mark_gate_inputs(left_wires: np.ndarray, right_wires: np.ndarray, is_used: np.ndarray) -> None:
    for gate in range(len(left_wires) - 1, -1, -1):
        if is_used[len(is_used) - len(left_wires) + gate]:
            is_used[left_wires[gate]] = is_used[right_wires[gate]] = True


@inline_function
def _apply_operator(operator: int, left: float, right: float) -> float:
    if operator == ADD:
        return left + right
    if operator == SUBTRACT:
        return left - right
    if operator == MULTIPLY:
        return left * right
    if operator == ABSOLUTE:
        return abs(left)
    if operator == COMPARE:
        return 0.0 if left == right else left - right  # subtracting equal infinities would give NaN
    if operator >= MIN:  # if either operand is missing, so is the result
        return left if left != left or (left < right if operator == MIN else left > right) else right
    if right == 0:
        return np.nan
    return left / right if operator == DIVIDE else left % right


@inline_function
def _search_list(sorted_values: np.ndarray, start: int, stop: int, value: float) -> float:
    while stop - start > 1:
        middle = (start + stop) >> 1
        start, stop = (middle, stop) if sorted_values[middle] <= value else (start, middle)
    return 1.0 if sorted_values[start] == value else 0.0


@inline_function
def _apply_thresholds(circuit: Circuit, row_count: int) -> None:
    """Set the wires of all the thresholds."""
    values, thresholds, wires = circuit.registers, circuit.thresholds, circuit.wires
    for register in range(len(circuit.threshold_starts) - 1):
        start, stop = circuit.threshold_starts[register], circuit.threshold_starts[register + 1]
        if start == stop:
            continue
        if row_count <= 2 and stop - start > 1:  # the usual one-event call: one label and one prediction
            _compare_pair(values, thresholds, wires, register * BLOCK_ROWS, start, stop)
        elif row_count <= SMALL_BLOCK_ROWS:
            _compare_small_block(values, thresholds, wires, register * BLOCK_ROWS, start, stop)
        else:
            _compare_block(values, thresholds, wires, register * BLOCK_ROWS, start, stop)


@inline_function
def compute_registers(
    circuit: Circuit, rows: np.ndarray, sources: np.ndarray, first_row: int, row_count: int
) -> None:
    """Load one block of `rows`, and apply the operations. `sources` has the column of each input register."""
    registers = circuit.registers
    for index in range(len(sources)):
        offset, column = circuit.input_columns[index] * BLOCK_ROWS, sources[index]
        if row_count == BLOCK_ROWS and rows.strides[0] == rows.itemsize:  # as in a frame
            copy_block(registers, offset, rows, first_row, column)
            continue
        for row in range(row_count):
            registers[np.uint64(offset + row)] = rows[np.uint64(first_row + row), np.uint64(column)]
    for operation in range(len(circuit.operations)):
        operator, left_offset, right_offset, start, stop = circuit.operations[operation]
        result_offset = len(registers) - (len(circuit.operations) - operation) * BLOCK_ROWS
        for row in range(row_count):
            left, right = registers[left_offset + row], registers[right_offset + row]
            if operator == SEARCH:
                registers[result_offset + row] = _search_list(circuit.list_values, start, stop, left)
            else:
                registers[result_offset + row] = _apply_operator(operator, left, right)


@compile_kernel(allocates=False)
def evaluate_rows(
    circuit: Circuit, votes: np.ndarray, rows: np.ndarray, sources: np.ndarray, count: int
) -> None:
    # Unsigned indices skip numba's check for negative indices.
    wires = circuit.wires
    for block in range(len(votes)):
        first_row = block * BLOCK_ROWS
        row_count = count - first_row if count - first_row < BLOCK_ROWS else BLOCK_ROWS
        compute_registers(circuit, rows, sources, first_row, row_count)
        _apply_thresholds(circuit, row_count)
        for gate in range(len(circuit.inversion_masks)):
            bits = wires[circuit.left_wires[gate]] & wires[circuit.right_wires[gate]]
            wires[np.uint64(2 * len(circuit.thresholds) + gate)] = bits ^ circuit.inversion_masks[gate]
        output_wires, block_votes = wires[len(wires) - circuit.expert_count :], votes[block]
        for expert in range(len(block_votes)):
            block_votes[expert] = output_wires[expert]
