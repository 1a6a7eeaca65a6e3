"""Infers whether each feature is a number or a category, from the grids or else from the rules."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Protocol

from stream_learner.errors import FeatureError, RuleError
from stream_learner.features.patterns import Pattern
from stream_learner.features.schema import Schema
from stream_learner.features.values import (
    FeatureName,
    FeatureType,
    Scalar,
    convert_to_category,
    convert_to_number,
)
from stream_learner.rules import parser

type FeatureUse = tuple[Callable[..., None], FeatureName, Any]  # a collector method and its arguments


class GridLike(Protocol):
    cuts: dict[FeatureName, list[float]]
    values: dict[FeatureName, list[Scalar]]
    paired: dict[FeatureName, list[Any]]

    @property
    def feature_types(self) -> dict[FeatureName, FeatureType]: ...


class FeatureTypeCollector:
    """Collects the uses of features in grids and rules, and builds a schema that satisfies all of them."""

    def __init__(self) -> None:
        self._grid_types: dict[FeatureName, FeatureType] = {}
        self._values: dict[FeatureName, dict[Scalar, None]] = {}  # the values compared with each feature
        self._numeric_sources: dict[FeatureName, str] = {}  # the first rule or spec key with a numeric use
        self._boolean_sources: dict[FeatureName, str] = {}
        self._equalities: list[tuple[FeatureName, FeatureName]] = []
        self._patterns: dict[Pattern, None] = {}

    @property
    def feature_names(self) -> set[FeatureName]:
        return set(self._values)

    def add_grid(self, grid: GridLike) -> None:
        for name, feature_type in grid.feature_types.items():
            if self._grid_types.setdefault(name, feature_type) != feature_type:
                raise RuleError(f"feature {name!r} is a number in one grid and a category in another")
            self._add_feature(name, grid.values.get(name, ()))

    def add_numeric_feature(self, name: FeatureName, source: str) -> None:
        """Record that `source`, a rule or a spec key, uses feature `name` as a number."""
        if name not in self._numeric_sources:
            self._add_feature(name)
            self._numeric_sources[name] = source

    def add_rule(self, rule: str, *, allow_lists: bool = False) -> None:
        for method, name, argument in _list_feature_uses(rule):
            if method is FeatureTypeCollector._add_lookup and not allow_lists:
                raise RuleError(
                    f"rule {parser.quote_rule(rule)}: only a stream's decision rules can read a named list"
                )
            method(self, name, argument)

    def add_expression(self, expression: str) -> None:
        for method, name, argument in _find_feature_uses(parser.parse_expression(expression), expression):
            method(self, name, argument)

    def build_schema(self, unencoded: Collection[FeatureName] = ()) -> Schema:
        """Return the schema, with no column for the `unencoded` categories. A conflict raises RuleError."""
        numbers = {name for name in self._values if self._is_numeric(name)}
        # A feature that is compared for equality with a number is a number too.
        while pairs := [pair for pair in self._equalities if (pair[0] in numbers) != (pair[1] in numbers)]:
            for left, right in pairs:
                name, number = (right, left) if left in numbers else (left, right)
                self._require_numeric(name, " == ".join(map(parser.format_feature_reference, (name, number))))
                numbers.add(name)
        categories = [name for name in self._values if name not in numbers]
        values = (convert_to_category(name, value) for name in categories for value in self._values[name])
        ordered_numbers = [name for name in self._values if name in numbers]
        return Schema(ordered_numbers, categories, filter(None, values), self._patterns, unencoded)

    def _is_numeric(self, name: FeatureName) -> bool:
        grid_type, values = self._grid_types.get(name), self._values[name]
        source = self._numeric_sources.get(name)
        # A category whose values are true and false can be a condition without becoming a number.
        if grid_type != "category" or {convert_to_category(name, value) for value in values} - {"0", "1"}:
            source = source or self._boolean_sources.get(name)
        if source or grid_type == "number":
            self._require_numeric(name, source or "the grid")
            return True
        if grid_type or self._has_pattern(name) or any(isinstance(value, str) for value in values):
            return False
        return any(isinstance(value, float) and not value.is_integer() for value in values)

    def _require_numeric(self, name: FeatureName, source: str) -> None:
        prefix = f"{parser.quote_rule(source)} uses {name!r} as a number, but"
        if self._grid_types.get(name) == "category":
            raise RuleError(f"{prefix} the grid makes it a category")
        if self._has_pattern(name):
            raise RuleError(f"{prefix} a rule applies a string test to it")
        for value in self._values[name]:
            try:
                convert_to_number(name, value)
            except FeatureError:
                raise RuleError(f"{prefix} a rule compares it with the string {value!r}") from None

    def _has_pattern(self, name: FeatureName) -> bool:
        return any(pattern.feature_name == name for pattern in self._patterns)

    def _add_feature(self, name: FeatureName, values: Iterable[Scalar] = ()) -> None:
        self._values.setdefault(name, {}).update(dict.fromkeys(values))

    def _add_boolean_feature(self, name: FeatureName, source: str) -> None:
        self._add_feature(name)
        self._boolean_sources.setdefault(name, source)

    def _add_pattern(self, name: FeatureName, pattern: Pattern) -> None:
        self._add_feature(name)
        self._patterns[pattern] = None

    def _add_lookup(self, name: FeatureName, _: None) -> None:
        self._add_feature(name)

    def _add_equality(self, left: FeatureName, right: FeatureName) -> None:
        self._add_feature(left)
        self._add_feature(right)
        self._equalities.append((left, right))


@parser.cache_by_rule
def _list_feature_uses(rule: str) -> list[FeatureUse]:
    return list(_find_feature_uses(parser.parse_rule(rule), rule))


def _find_feature_uses(node: parser.Condition | parser.Term, rule: str) -> Iterator[FeatureUse]:
    match node:
        case parser.Feature(name):
            yield FeatureTypeCollector.add_numeric_feature, name, rule
        case parser.And(operands):
            for operand in operands:
                yield from _find_feature_uses(operand, rule)
        case parser.Comparison("==" | "!=", parser.Feature(left), parser.Feature(right)):
            yield FeatureTypeCollector._add_equality, left, right
        case parser.Comparison(_, left, right) | parser.Arithmetic(_, left, right):
            yield from _find_feature_uses(left, rule)
            yield from _find_feature_uses(right, rule)
        case parser.Membership(parser.Feature(name), values):
            yield FeatureTypeCollector._add_feature, name, values
        case Pattern(name):
            yield FeatureTypeCollector._add_pattern, name, node
        case parser.ListLookup(name):
            yield FeatureTypeCollector._add_lookup, name, None
        case parser.IsPresent(parser.Feature(name)):
            yield FeatureTypeCollector._add_feature, name, ()
        case parser.IsTrue(parser.Feature(name)):
            yield FeatureTypeCollector._add_boolean_feature, name, rule
        case parser.Membership(term, values):
            for child in (*values, term):
                yield from _find_feature_uses(child, rule)
        case parser.IsPresent(inner_node) | parser.Not(inner_node):
            yield from _find_feature_uses(inner_node, rule)
        case str():
            raise RuleError(f"rule {parser.quote_rule(rule)}: a string can only be compared with a feature")
