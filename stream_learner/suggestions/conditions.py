"""The conditions of a suggested rule, each of which tests one column of a sample."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_learner.features.values import parse_category
from stream_learner.rules.parser import format_feature_reference

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class SampleColumn(NamedTuple):
    """A number, a category with its `texts`, or whether the rule `name` fires. NaN is a missing value."""

    name: str
    values: np.ndarray  # for a category, indices in `texts`
    texts: Sequence[str] | None = None
    is_rule: bool = False


class Condition(NamedTuple):
    column: SampleColumn
    operator: str  # one of COMPARISONS, "in", "!=" or "is None"
    operands: tuple[float, ...] = ()

    def select_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the row indices among `rows` that meet this condition."""
        values = self.column.values.take(rows)
        if self.operator in COMPARISONS:
            return rows.compress(COMPARISONS[self.operator](values, self.operands[0]))
        if self.operator == "in":
            return rows.compress(np.isin(values, self.operands))
        is_missing = np.isnan(values)
        return rows.compress(~is_missing & (values != self.operands[0]) if self.operands else is_missing)

    def format_text(self) -> str:
        column = self.column
        if column.is_rule:
            return f"({column.name})" if " or " in column.name else column.name
        if column.texts is None:
            literals = [repr(int(value) if value.is_integer() else value) for value in self.operands]
        else:
            literals = [repr(_convert_to_literal(column.texts[int(code)])) for code in self.operands]
        subject = format_feature_reference(column.name)
        if self.operator != "in":
            return " ".join([subject, self.operator, *literals])
        return f"{subject} in [{', '.join(literals)}]" if literals[1:] else f"{subject} == {literals[0]}"


def format_rule(conditions: Sequence[Condition]) -> str:
    return " and ".join(condition.format_text() for condition in conditions)


def select_rows(conditions: Sequence[Condition], rows: np.ndarray) -> np.ndarray:
    for condition in conditions:
        rows = condition.select_rows(rows)
    return rows


def _convert_to_literal(text: str) -> str | int:
    """A fraction stays text, because a rule that compares with one makes its feature a number."""
    return value if isinstance(value := parse_category(text), int) else text
