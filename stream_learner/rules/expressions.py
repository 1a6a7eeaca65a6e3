"""Evaluates numeric expressions of the rule language, with the operations that a circuit uses for rules."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_learner.features.schema import Schema
from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.jit_tuples import STRIDED_MATRIX
from stream_learner.rules.circuit import BLOCK_ROWS, Circuit, compute_registers
from stream_learner.rules.compiler import CircuitCompiler

# Maps (rows, row_count) to values[row, expression]. Each row starts with the schema's columns.
type ExpressionFunction = Callable[[bytes | np.ndarray, int], np.ndarray]


def compile_expressions(expressions: Sequence[str], schema: Schema) -> ExpressionFunction:
    """Return a function that evaluates `expressions`. A missing result is NaN.

    >>> evaluate = compile_expressions(["max(5, 0.1 * amount)", "2"], Schema(["amount"], [], []))
    >>> evaluate(np.array([[20.0], [900.0], [np.nan]]), 3).tolist()
    [[5.0, 2.0], [90.0, 2.0], [nan, 2.0]]
    """
    circuit, offsets = CircuitCompiler(schema, 0).build_expression_circuit(expressions)
    kernel = get_entry_point(_evaluate_rows, circuit.packed, offsets, STRIDED_MATRIX, np.empty((0, 0)))

    def evaluate_rows(rows: bytes | np.ndarray, row_count: int) -> np.ndarray:
        results = np.empty((row_count, len(offsets)))
        if row_count:
            kernel(circuit.packed, offsets, view_as_matrix(rows, row_count), results)
        return results

    return evaluate_rows


def view_as_matrix(rows: bytes | np.ndarray, row_count: int) -> np.ndarray:
    """Return `rows` as a matrix of floats. It is either one already, or the bytes of `row_count` rows."""
    return np.ndarray((row_count, len(rows) // (8 * row_count)), float, rows) if type(rows) is bytes else rows  # type: ignore[return-value]


@compile_kernel(allocates=False)
def _evaluate_rows(circuit: Circuit, offsets: np.ndarray, rows: np.ndarray, results: np.ndarray) -> None:
    for first_row in range(0, len(results), BLOCK_ROWS):
        row_count = min(len(results) - first_row, BLOCK_ROWS)
        compute_registers(circuit, rows, circuit.input_columns, first_row, row_count)
        for row in range(row_count):
            for index in range(len(offsets)):
                results[first_row + row, index] = circuit.registers[offsets[index] + row]
