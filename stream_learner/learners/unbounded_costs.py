"""Costs with no upper limit: each is a number, or an expression of the rule language."""

from typing import Annotated, ClassVar

import msgspec
import numpy as np

from stream_learner.errors import InvalidInput, RuleError
from stream_learner.features.schema import Schema
from stream_learner.jit import compile_kernel
from stream_learner.rules.expressions import ExpressionFunction, compile_expressions
from stream_learner.rules.parser import quote_rule
from stream_learner.rules.type_inference import FeatureTypeCollector

COST_KEYS = ("false_positive", "false_negative")  # indexed by the label on which the error occurs
MAX_FINITE_COST = 1e300  # a higher value is treated like infinity, as missing, so that sums stay finite
INITIAL_MEAN_COST = 1.0  # replaces a missing cost until one is known


class UnboundedCosts(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    false_negative: float | str = 1
    false_positive: float | str = 1
    typical: Annotated[float, msgspec.Meta(gt=0, le=MAX_FINITE_COST)] | None = None
    max_cost: ClassVar[int] = 1  # the unit of a loss
    fixed_costs: ClassVar[None] = None  # even constant costs are counted in their running means

    def __post_init__(self) -> None:
        constants = [_validate_cost(key, getattr(self, key)) for key in COST_KEYS]
        if constants == [0, 0]:
            raise InvalidInput("false_negative or false_positive must be above 0, got 0 for both")

    @property
    def expressions(self) -> list[str]:
        return [str(getattr(self, key)) for key in COST_KEYS]

    def register_features(self, collector: FeatureTypeCollector) -> None:
        for expression in self.expressions:
            collector.add_expression(expression)

    def build_cost_function(self, schema: Schema) -> ExpressionFunction:
        """The function's result still needs `fill_missing_costs`."""
        return compile_expressions(self.expressions, schema)


def _validate_cost(key: str, cost: float | str) -> float | None:
    """Return the value of a constant cost, or None if it depends on features."""
    value = cost
    if isinstance(value, str):
        try:
            collector = FeatureTypeCollector()
            collector.add_expression(value)
        except RuleError as error:
            raise InvalidInput(f"{key}: {error}") from None
        if (schema := collector.build_schema()).width:
            return None
        value = compile_expressions([value], schema)(b"", 1).item()
    if not 0 <= value <= MAX_FINITE_COST:
        received = f"{quote_rule(cost)}, which is {value}" if isinstance(cost, str) else cost
        raise InvalidInput(f"{key}: expected a finite cost of at least 0, got {received}")
    return float(value)


def create_cost_means() -> np.ndarray:
    """Return the state of `fill_missing_costs`: a row of (mean, count) for each of COST_KEYS."""
    return np.array([[INITIAL_MEAN_COST, 0]] * len(COST_KEYS))


@compile_kernel(allocates=False)
def fill_missing_costs(costs: np.ndarray, is_counted: np.ndarray, means: np.ndarray) -> None:
    """Replace each missing, negative or infinite cost with the mean of the earlier rows that are counted."""
    for row in range(len(costs)):
        for label in range(len(means)):
            mean, cost = means[label, 0], costs[row, label]
            if not 0 <= cost <= MAX_FINITE_COST:
                costs[row, label] = mean
            elif is_counted[row]:
                means[label, 1] = count = means[label, 1] + 1
                means[label, 0] = cost if count == 1 else mean + (cost - mean) / count
