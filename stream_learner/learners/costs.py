"""The cost of a wrong prediction on an event."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.features.schema import Schema
from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.jit_tuples import STRIDED_MATRIX
from stream_learner.learners.unbounded_costs import UnboundedCosts
from stream_learner.rules.expressions import view_as_matrix
from stream_learner.rules.type_inference import FeatureTypeCollector

MAX_FIXED_COST = 10_000
FixedCost = Annotated[int, msgspec.Meta(ge=0, le=MAX_FIXED_COST)]
# Maps (rows, row_count) to costs[step, label]. Fixed costs have a single row, which applies to every step.
type CostFunction = Callable[[bytes | np.ndarray, int], np.ndarray]


class Costs(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each type of error costs a fixed integer, or a feature's value rounded up and clipped to 1…max."""

    false_negative: FixedCost | str = 1
    false_positive: FixedCost | str = 1
    max: FixedCost | None = None

    def __post_init__(self) -> None:
        if self.feature_names and not self.max:
            raise InvalidInput(f"a cost read from {self.feature_names[0]!r} needs `max`, its upper limit")
        if not self.max_cost:
            raise InvalidInput("false_negative or false_positive must be above 0, got 0 for both")
        if self.max is not None and self.max_cost > self.max:
            raise InvalidInput(f"a fixed cost must be at most `max` ({self.max}), got {self.max_cost}")

    @property
    def feature_names(self) -> list[str]:
        return [cost for cost in (self.false_positive, self.false_negative) if isinstance(cost, str)]

    @property
    def max_cost(self) -> int:
        costs = (self.false_positive, self.false_negative)
        return max((self.max or 0) if isinstance(cost, str) else cost for cost in costs)

    @property
    def fixed_costs(self) -> np.ndarray | None:
        """The result of the cost function, if no cost is read from a feature."""
        return (
            None if self.feature_names else np.array([[self.false_positive, self.false_negative]], np.int64)
        )

    def register_features(self, collector: FeatureTypeCollector) -> None:
        for name in self.feature_names:
            collector.add_numeric_feature(name, "costs")

    def build_cost_function(self, schema: Schema) -> CostFunction:
        costs = (self.false_positive, self.false_negative)
        if (fixed_costs := self.fixed_costs) is not None:
            return lambda rows, row_count: fixed_costs
        limits = np.array([[self.max if isinstance(cost, str) else cost for cost in costs]], np.int64)
        columns = np.array([schema.column_indices[cost] if isinstance(cost, str) else -1 for cost in costs])
        apply_amounts = get_entry_point(_apply_amounts, limits, columns, STRIDED_MATRIX)

        def compute_costs(rows: bytes | np.ndarray, row_count: int) -> np.ndarray:
            step_costs = limits.repeat(row_count, 0)
            apply_amounts(step_costs, columns, view_as_matrix(rows, row_count))
            return step_costs

        return compute_costs


def parse_costs[Parsed: Costs | UnboundedCosts](costs: Any, costs_type: type[Parsed]) -> Parsed:
    try:
        return msgspec.convert(msgspec.to_builtins(costs or {}), costs_type)
    except (msgspec.ValidationError, TypeError) as error:
        raise InvalidInput(f"costs: {error}") from None


def has_max_cost(costs: Any) -> bool:
    """Whether the `costs` parameter describes `Costs`: it sets `max`, or has only small fixed integers."""
    if not isinstance(costs, Mapping) or "max" in costs:
        return not isinstance(costs, UnboundedCosts)
    return "typical" not in costs and all(
        type(cost) is int and cost <= MAX_FIXED_COST for cost in costs.values()
    )


@compile_kernel(allocates=False)
def _apply_amounts(costs: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
    """Lower `costs[step, label]` to the amount in column `columns[label]`, which is -1 for a fixed cost."""
    for step in range(len(costs)):
        for label in range(len(columns)):
            amount = rows[step, columns[label]]
            if columns[label] >= 0 and amount < costs[step, label]:  # a missing amount (NaN) costs `max`
                costs[step, label] = math.ceil(amount) if amount > 1 else 1
