"""Evaluates one rule on past events, with the meaning that it would have as a live decision rule."""

import contextlib
import copy
import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_learner.errors import Conflict, FeatureError, InvalidInput
from stream_learner.features.dates import compute_ages
from stream_learner.features.rows import FeatureRows
from stream_learner.features.schema import Schema
from stream_learner.features.time_features import TIME_FEATURES, compute_time_features
from stream_learner.features.values import FeatureName, FeatureType, convert_to_category, convert_to_number
from stream_learner.messages.commands import convert_to_list_value
from stream_learner.pipeline.list_matching import (
    CodedColumn,
    Column,
    encode_column,
    get_column,
    match_lists,
)
from stream_learner.rules import parser, references
from stream_learner.rules.compiler import compile_rules
from stream_learner.rules.positions import locate_expression, make_rule_error
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import RISK_FEATURE, RuleSpec, Spec
from stream_learner.state.list_reader import ListReader
from stream_learner.state.loading import READ_FIELDS, decode_stream_state
from stream_learner.state.store import Table, TableReader
from stream_learner.state.submitted_spec import decode_spec, read_latest_spec

MAX_CACHED_VALUES = 200_000


class _RulePlan(NamedTuple):
    schema: Schema  # of the rule's own features, with the stream's category values
    time_features: list[FeatureName]
    date_names: dict[FeatureName, str]  # by the name of the age
    derived_names: list[FeatureName]
    reads_risk: bool


class RuleEvaluator:
    """The rule `when`, as if it were added to the latest spec in `store`. One thread may use it at a time.

    Lists are read as they are at `now_ms`. Construction raises RuleError if the stream would reject the rule.
    """

    def __init__(self, when: str, store: TableReader, now_ms: int) -> None:
        when = store.masker.mask_rule(when)
        self._store, self._now_ms, self._lookups = store, now_ms, references.find_list_lookups(when)
        spec, state = read_latest_spec(store), decode_stream_state(store.get_values(Table.STATE, READ_FIELDS))
        existing_lists = ListReader(store).find_existing(references.find_list_names(when), spec)
        references.require_known_lists(when, existing_lists)
        types, encoded_spec = state.spec.feature_types, json.dumps(msgspec.to_builtins(spec))
        self._plan = plan = _get_plan(when, encoded_spec, types)
        self._schema = copy.deepcopy(plan.schema)
        self._circuit = compile_rules([when], plan.schema, self._lookups)
        is_risk_sent = state.decisions.risk_source == "feature"
        self._reads_model_risk = plan.reads_risk and not is_risk_sent
        names = references.find_feature_names(when)
        self.feature_names = list(dict.fromkeys([*names, *plan.date_names.values()]))
        self.computed_features = [
            *plan.time_features,
            *plan.date_names,
            *[RISK_FEATURE] * self._reads_model_risk,
        ]
        self.unrecorded_features = [name for name in plan.derived_names if name not in types]
        self.required_values = _find_required_values(parser.parse_rule(when), plan.schema)

    def evaluate_rows(self, rows: FeatureRows, risks: np.ndarray, times_ms: np.ndarray) -> np.ndarray:
        """Return whether the rule fires on each event, given its features, model risk and event time."""
        columns = {name: get_column(rows, name) for name in self.feature_names}
        return self.evaluate_columns(columns, risks, times_ms)

    def evaluate_columns(
        self, columns: Mapping[FeatureName, Column], risks: np.ndarray, times_ms: np.ndarray
    ) -> np.ndarray:
        """Like `evaluate_rows`. A feature that is not in `columns` is missing from every event."""
        return self._circuit.evaluate_dense(self._encode_matrix(columns, risks, times_ms))[:, 0]

    def evaluate_parts(
        self,
        parts: Sequence[str],
        columns: Mapping[FeatureName, Column],
        risks: np.ndarray,
        times_ms: np.ndarray,
    ) -> np.ndarray:
        """Evaluate several conditions that are parts of this rule. The result is by event and part."""
        masked_parts = list(map(self._store.masker.mask_rule, parts))
        circuit = compile_rules(masked_parts, self._plan.schema, self._lookups)
        return circuit.evaluate_dense(self._encode_matrix(columns, risks, times_ms))

    def _encode_matrix(
        self, columns: Mapping[FeatureName, Column], risks: np.ndarray, times_ms: np.ndarray
    ) -> np.ndarray:
        schema, row_count = self._plan.schema, len(risks)
        missing_column = CodedColumn([], np.full(row_count, -1))
        columns = {name: columns.get(name, missing_column) for name in self.feature_names}
        matrix = np.empty((row_count, self._circuit.row_width), order="F")
        computed_columns = self._compute_features(columns, risks, times_ms)
        for index, name in enumerate(schema.numbers):
            matrix[:, index] = convert_to_numbers(columns[name])
            if name in computed_columns:  # a value that the producer sent takes precedence
                np.copyto(matrix[:, index], computed_columns[name], where=np.isnan(matrix[:, index]))
            columns[name] = matrix[:, index]
        categories = {name: encode_column(columns[name]) for name in schema.categories}
        self._encode_categories(categories, matrix)
        if self._lookups:
            coded = [encode_column((columns | categories)[item.feature_name]) for item in self._lookups]
            matrix[:, schema.width :] = match_lists(self._lookups, coded, self._now_ms, self._store)
        return matrix

    def _compute_features(
        self, columns: Mapping[FeatureName, Column], risks: np.ndarray, times_ms: np.ndarray
    ) -> dict[FeatureName, np.ndarray]:
        """Return the features that need no state, so that a rule can be the first to read them."""
        plan, computed = self._plan, {RISK_FEATURE: risks} if self._reads_model_risk else {}
        if plan.time_features:
            time_columns = dict(zip(TIME_FEATURES, compute_time_features(times_ms), strict=True))
            computed |= {name: time_columns[name] for name in plan.time_features}
        for name, date_name in plan.date_names.items():
            if np.isnan(convert_to_numbers(columns[name])).any():
                values, codes = encode_column(columns[date_name])
                ages_at_zero = compute_ages(np.zeros(len(values) + 1), [*values, None])
                computed[name] = times_ms / 1000 + ages_at_zero[codes]
        return computed

    def _encode_categories(self, columns: Mapping[FeatureName, CodedColumn], matrix: np.ndarray) -> None:
        """Write the category and pattern columns of `matrix`, encoding each distinct value once."""
        schema, value_count = (
            self._schema,
            1 + max((len(item.values) for item in columns.values()), default=0),
        )
        padded = {
            name: [*values, *[None] * (value_count - len(values))] for name, (values, _) in columns.items()
        }
        encoded = np.empty((value_count, schema.width))
        schema.encode_categories(encoded, padded.__getitem__)
        sources = [*schema.categories, *(pattern.feature_name for pattern in schema.pattern_indices)]
        for index, name in enumerate(sources, len(schema.numbers)):
            matrix[:, index] = encoded[columns[name].codes, index]
        # Unknown values need distinct codes only to compare two features. With one, later calls reuse theirs.
        if len(padded) == 1 and len(schema.codes_by_value) < MAX_CACHED_VALUES:
            codes = encoded[:, len(schema.numbers)].tolist()
            schema.codes_by_value.update(zip(padded[sources[0]], codes, strict=True))


def _get_plan(when: str, encoded_spec: str, types: dict[FeatureName, FeatureType]) -> _RulePlan:
    """Searches for different values of one category share a plan, because planning builds the learners."""
    match parser.parse_rule(when):
        case parser.Membership(parser.Feature(name), values) if types.get(name) == "category":
            shared_rule = f"{parser.format_feature_reference(name)} is None"
            plan = _plan_rule(shared_rule, encoded_spec, tuple(types.items()))
            texts = filter(None, (convert_to_category(name, value) for value in values))
            return plan._replace(schema=Schema([], [name], [*plan.schema.category_codes, *texts]))
    return _plan_rule(when, encoded_spec, tuple(types.items()))


@functools.lru_cache(maxsize=32)
def _plan_rule(when: str, encoded_spec: str, types: tuple[tuple[FeatureName, FeatureType], ...]) -> _RulePlan:
    old_spec, names = decode_spec(encoded_spec), references.find_feature_names(when)
    rule_name = min({str(number) for number in range(len(old_spec.rules) + 1)} - _get_rule_names(old_spec))
    spec = msgspec.structs.replace(
        old_spec, rules=[*old_spec.rules, RuleSpec(name=rule_name, when=when, then="block")]
    )
    try:
        learner_set = LearnerSet(spec, dict(types), check_limits=False)
        learner_set.derived.validate_references(names)
    except (InvalidInput, Conflict) as error:
        reason = str(error).removeprefix("rules: ").removeprefix(f"{rule_name!r}: ")
        named = [parser.format_feature_reference(name) for name in names if repr(name) in reason]
        raise make_rule_error(reason, locate_expression(when, *named)) from None
    schema, derived = learner_set.schema, learner_set.derived
    rule_schema = Schema(
        [name for name in schema.numbers if name in names],
        [name for name in schema.categories if name in names],
        schema.category_codes,
        references.find_patterns(when),
    )
    derived_names = [name for name in derived.feature_names if name in names]
    return _RulePlan(
        rule_schema,
        [name for name in derived_names if name in TIME_FEATURES],
        {name: date_name for name, date_name in derived.date_names.items() if name in names},
        [name for name in derived_names if name not in TIME_FEATURES],
        learner_set.rules_read_risk and RISK_FEATURE in names,
    )


def _get_rule_names(spec: Spec) -> set[str]:
    return {rule.name for rule in spec.rules}


def _find_required_values(condition: parser.Condition, schema: Schema) -> dict[FeatureName, set[str]]:
    """Return the categories that `condition` restricts to some values, with those in canonical form."""
    match condition:
        case parser.And(operands):
            return {
                name: values
                for operand in operands
                for name, values in _find_required_values(operand, schema).items()
            }
        case parser.Membership(parser.Feature(name), values) if name in schema.categories:
            texts = set(map(convert_to_list_value, values))
            return {} if None in texts else {name: set(filter(None, texts))}
    return {}


def convert_to_numbers(column: Column) -> np.ndarray:
    """An event with a value that is not a number would have been rejected. Here the value is missing."""

    def convert_value(value: Any) -> float:
        with contextlib.suppress(FeatureError):
            return convert_to_number("", value)
        return math.nan

    if isinstance(column, np.ndarray):
        return column
    values, codes = encode_column(column)
    try:
        numbers = np.array([*values, None], float)
    except ValueError, TypeError, OverflowError:
        numbers = np.array([*map(convert_value, values), math.nan])
    return np.asarray(numbers[codes])
