"""Compiles rules into a circuit in which they share their common thresholds, operations and gates."""

import array
import functools
import math
from collections.abc import Sequence

import numpy as np

from stream_learner.features.patterns import Pattern
from stream_learner.features.schema import Schema
from stream_learner.features.values import Scalar, convert_to_category, convert_to_number
from stream_learner.jit import copy_aligned
from stream_learner.rules import parser
from stream_learner.rules.circuit import BLOCK_ROWS, OPERATORS, Circuit

type Gate = tuple[int, int, int]  # left wire, right wire, and an inversion mask of 0 or -1

# Until `build_circuit` assigns the final indices, a wire is 3 * (its index among its type) + its type,
# and the result registers of operations are -1, -2 and so on.
THRESHOLD_WIRE, INNER_WIRE, OUTPUT_WIRE = range(3)
MAX_UNROLLED_VALUES = 8  # a longer list uses binary search


class CircuitCompiler:
    """Adds experts in order. A row holds the schema's columns, external experts' votes, then `lookups`."""

    def __init__(
        self, schema: Schema, external_count: int, lookups: Sequence[parser.ListLookup] = ()
    ) -> None:
        self._schema, self._row_width = schema, schema.width + external_count + len(lookups)
        self._lookup_columns = {
            item: index for index, item in enumerate(lookups, schema.width + external_count)
        }
        self._constant_registers: dict[float, int] = {}
        self._result_registers: dict[tuple[int, ...], int] = {}  # by operation
        self._list_values: list[float] = []
        self._threshold_indices: dict[tuple[int, float], int] = {}  # by (register, threshold)
        self._inner_wires: dict[Gate, int] = {}
        self._condition_wires: dict[parser.Condition, int] = {}
        self._output_gates = array.array("q")  # the three values of each expert's gate
        self._true_wire = self._add_comparison(self._compile_term(0.0), "<=", 0.0)

    def add_rule(self, rule: str) -> None:
        self._output_gates.extend(self._compile_gate(parser.parse_rule(rule)))

    def add_external_expert(self, external_index: int) -> None:
        wire = self._add_comparison(self._schema.width + external_index, ">", 0.0)
        self._output_gates.extend((wire, wire, 0))

    def add_conjunctions(self, tests: list[str], parents: np.ndarray, last_tests: np.ndarray) -> None:
        """Add False, True, and each conjunction of an earlier one (`parents`) and one of `tests`."""
        parent_wires = 3 * (len(self._output_gates) // 3 + parents) + OUTPUT_WIRE
        self.add_rule("False")
        self.add_rule("True")
        test_wires = np.array([self._get_wire(parser.parse_rule(test)) for test in tests], np.int64)
        gates = np.column_stack([parent_wires, test_wires[last_tests], np.zeros_like(parents)])
        self._output_gates.frombytes(gates.ravel().view(np.uint8))

    def build_expression_circuit(self, expressions: Sequence[str]) -> tuple[Circuit, np.ndarray]:
        """Return a circuit that computes `expressions`, and the offset of each result in its registers."""
        terms = map(parser.parse_expression, expressions)
        registers = [
            self._compile_term(parser.Arithmetic("+", term, 0.0)) for term in terms
        ]  # loads a column
        return self.build_circuit(), self._get_offsets(np.array(registers))

    def _get_offsets(self, registers: np.ndarray) -> np.ndarray:
        first_result = self._row_width + len(self._constant_registers)
        return np.where(registers < 0, first_result - 1 - registers, registers) * BLOCK_ROWS

    def build_circuit(self) -> Circuit:
        operations = np.array(list(self._result_registers), np.int64).reshape(-1, 5)
        operations[:, 1:3] = self._get_offsets(operations[:, 1:3])
        registers, thresholds = np.array(list(self._threshold_indices)).T
        order = np.argsort(offsets := self._get_offsets(registers), kind="stable")
        read_registers = np.unique(np.concatenate([offsets, operations[:, 1:3].ravel()]) // BLOCK_ROWS)
        initial_values = [*[0.0] * self._row_width, *self._constant_registers, *[0.0] * len(operations)]
        threshold_starts = np.searchsorted(offsets[order], np.arange(len(initial_values) + 1) * BLOCK_ROWS)

        inner_gates = np.array(list(self._inner_wires), np.int64).reshape(-1, 3)
        gates = np.concatenate([inner_gates, np.asarray(self._output_gates).reshape(-1, 3)])
        indices, types = np.divmod(gates[:, :2].T, 3)
        threshold_wires = (2 * order.argsort()[:, None] + [0, 1]).ravel()
        gate_wires = indices + len(threshold_wires) + len(inner_gates) * (types == OUTPUT_WIRE)
        inputs = np.where(types == THRESHOLD_WIRE, threshold_wires.take(indices, mode="clip"), gate_wires)
        return Circuit(
            row_width=self._row_width,
            expert_count=len(gates) - len(inner_gates),
            input_columns=read_registers[read_registers < self._row_width].astype(np.int64),
            registers=copy_aligned(np.repeat(initial_values, BLOCK_ROWS)),
            operations=operations,
            list_values=np.array(self._list_values, np.float64),
            thresholds=thresholds[order],
            threshold_starts=threshold_starts.astype(np.uint32),
            left_wires=inputs[0].astype(np.uint32),
            right_wires=inputs[1].astype(np.uint32),
            inversion_masks=gates[:, 2].astype(np.int8),
            wires=np.zeros(len(threshold_wires) + len(gates), np.int64),
        )

    def _compile_gate(self, condition: parser.Condition) -> Gate:
        match condition:
            case parser.Not(operand):
                left, right, inversion_mask = self._compile_gate(operand)
                return left, right, ~inversion_mask
            case parser.And(operands):
                *wires, last_wire = [self._get_wire(operand) for operand in operands] or [self._true_wire]
                return (functools.reduce(self._add_gate, wires) if wires else last_wire), last_wire, 0
        wire = self._get_wire(condition)
        return wire, wire, 0

    def _get_wire(self, condition: parser.Condition) -> int:
        if condition not in self._condition_wires:
            self._condition_wires[condition] = self._compile_wire(condition)
        return self._condition_wires[condition]

    def _compile_wire(self, condition: parser.Condition) -> int:
        match condition:
            case parser.IsPresent(term):
                return self._add_comparison(self._compile_term(term), "<=", math.inf)
            case parser.IsTrue(feature) if self._is_category(feature):  # an unknown value has a nonzero code
                return self._get_wire(parser.Membership(feature, (True,)))
            case parser.IsTrue(feature):
                return self._add_comparison(self._compile_term(feature), "!=", 0.0)
            case parser.Membership(term, values):
                return self._add_membership(self._compile_term(term), self._encode_values(term, values))
            case Pattern():
                return self._add_comparison(self._schema.pattern_indices[condition], ">", 0.0)
            case parser.Comparison(operator, left, float(constant)):
                return self._add_comparison(self._compile_term(left), operator, constant)
            case parser.Comparison(operator, left, right):
                register = self._compile_term(parser.Arithmetic("compare", left, right))
                return self._add_comparison(register, operator, 0.0)
        return self._add_gate(*self._compile_gate(condition))

    def _compile_term(self, term: parser.Term) -> int:
        """Return the register that holds `term`."""
        match term:
            case parser.Feature(name):
                return self._schema.column_indices[name]
            case Pattern():
                return self._schema.pattern_indices[term]
            case parser.ListLookup():
                return self._lookup_columns[term]
            case parser.Arithmetic(operator, left, right):
                return self._add_operation(operator, self._compile_term(left), self._compile_term(right))
        next_register = self._row_width + len(self._constant_registers)
        return self._constant_registers.setdefault(convert_to_number("", term), next_register)

    def _is_category(self, term: parser.Term) -> bool:
        schema = self._schema
        return isinstance(term, parser.Feature) and schema.column_indices[term.name] >= len(schema.numbers)

    def _encode_values(self, term: parser.Term, values: tuple[Scalar, ...]) -> list[float]:
        """Return `values` as the register of `term` represents them, sorted and distinct."""
        if self._is_category(term):
            codes = self._schema.category_codes
            return sorted({codes[str(convert_to_category("", value))] for value in values})
        return sorted({number for value in values if not math.isnan(number := convert_to_number("", value))})

    def _add_comparison(self, register: int, operator: str, constant: float) -> int:
        """Return the wire of `register operator constant`, expressed with `>` and `<=` alone."""
        if operator == "!=":
            return self._add_disjunction([self._add_comparison(register, side, constant) for side in "<>"])
        if operator == "==":
            return self._add_gate(*(self._add_comparison(register, side, constant) for side in (">=", "<=")))
        if operator in (">", "<="):
            index = self._threshold_indices.setdefault((register, constant), len(self._threshold_indices))
            return 3 * (2 * index + (operator == "<=")) + THRESHOLD_WIRE
        if constant == -math.inf:  # there is no preceding float
            return self._add_comparison(register, "<=" if operator == ">=" else ">", math.inf)
        preceding_float = math.nextafter(constant, -math.inf)
        return self._add_comparison(register, ">" if operator == ">=" else "<=", preceding_float)

    def _add_membership(self, register: int, values: list[float]) -> int:
        if len(values) <= MAX_UNROLLED_VALUES:
            return self._add_disjunction([self._add_comparison(register, "==", value) for value in values])
        start = len(self._list_values)
        self._list_values += values
        result_register = self._add_operation("search", register, register, start, len(self._list_values))
        return self._add_comparison(result_register, ">", 0.0)

    def _add_operation(self, operator: str, left: int, right: int, start: int = 0, stop: int = 0) -> int:
        operation = OPERATORS.index(operator), left, right, start, stop
        return self._result_registers.setdefault(operation, -1 - len(self._result_registers))

    def _add_gate(self, left: int, right: int, inversion_mask: int = 0) -> int:
        next_wire = 3 * len(self._inner_wires) + INNER_WIRE
        return self._inner_wires.setdefault((left, right, inversion_mask), next_wire)

    def _add_disjunction(self, wires: list[int]) -> int:
        if len(wires) == 1:
            return wires[0]
        inverted_wires = [self._add_gate(wire, wire, -1) for wire in wires]
        nor_wire = functools.reduce(self._add_gate, inverted_wires, self._true_wire)
        return self._add_gate(nor_wire, nor_wire, -1)


def compile_rules(rules: Sequence[str], schema: Schema, lookups: Sequence[parser.ListLookup]) -> Circuit:
    """Return the circuit of decision rules. `lookups` must include those of every rule."""
    compiler = CircuitCompiler(schema, 0, lookups)
    for rule in rules:
        compiler.add_rule(rule)
    return compiler.build_circuit()
