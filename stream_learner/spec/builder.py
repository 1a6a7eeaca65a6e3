"""Builds the learners of a spec, and the schema that they share."""

import functools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from stream_learner.advisers.boosted import Boosted
from stream_learner.advisers.linear import Linear
from stream_learner.advisers.river_model import RiverModel
from stream_learner.errors import Conflict, InvalidInput, SpecError
from stream_learner.experts.conjunctions import Conjunctions
from stream_learner.experts.grid import Grid
from stream_learner.experts.pool import Adviser, Expert
from stream_learner.experts.shared_circuit import SharedCircuit
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName, FeatureType
from stream_learner.learners.base import Learner
from stream_learner.learners.costs import has_max_cost, parse_costs
from stream_learner.learners.find_s import FindS
from stream_learner.learners.fixed_share import FixedShare
from stream_learner.learners.halving import Halving
from stream_learner.learners.pool_learner import PoolLearner
from stream_learner.learners.unbounded_costs import UnboundedCosts
from stream_learner.learners.weighted_majority import WeightedMajority
from stream_learner.learners.winnow import Winnow
from stream_learner.rules.circuit import Circuit
from stream_learner.rules.compiler import compile_rules
from stream_learner.rules.expressions import ExpressionFunction
from stream_learner.rules.parser import ListLookup
from stream_learner.rules.references import find_list_lookups
from stream_learner.rules.type_inference import FeatureTypeCollector
from stream_learner.spec import limits, model
from stream_learner.spec.derived import DerivedFeatures

type FeatureTypes = Mapping[FeatureName, FeatureType]

POOL_LEARNERS: dict[str, type[PoolLearner]] = {
    "halving": Halving,
    "weighted_majority": WeightedMajority,
    "fixed_share": FixedShare,
    "winnow": Winnow,
}


class LearnerSet:
    """The learners of `spec`. Construction validates the spec: a SpecError names the invalid section.

    The stream's existing `feature_types` keep their types and order; a spec that changes a type raises
    Conflict. Pass `check_limits=False` for a stored spec, which must load even if a limit has changed.
    """

    def __init__(
        self, spec: model.Spec, feature_types: FeatureTypes | None = None, *, check_limits: bool = True
    ) -> None:
        _validate_names(spec)
        self.spec = spec
        self.learners: dict[str, Learner] = {}
        collector = FeatureTypeCollector()
        with model.prefix_errors("features"):
            self.grid = _build_grid(spec)
            collector.add_grid(self.grid)
        if check_limits:
            with model.prefix_errors("the stream"):
                limits.check_spec_limits(spec, self.grid)
        with model.prefix_errors("profiles"):
            self.derived = DerivedFeatures(spec, self.grid)
        self._costs = _parse_stream_costs(spec)
        for learner_spec in spec.learners:
            with model.prefix_errors(f"learner {learner_spec.name!r}"):
                self.learners[learner_spec.name] = learner = self._build_learner(learner_spec, check_limits)
                learner.register_features(collector)
        with model.prefix_errors("costs"):
            self._register_costs(collector)
            if self._costs:
                collector.build_schema()  # reports a cost that reads a category
        declared_names = {
            *collector.feature_names,
            *self.derived.build_type_grid().feature_types,
            spec.amount,
        }
        with model.prefix_errors("rules"):
            _register_decision_features(spec, collector)
            used_names = collector.build_schema().feature_types
            self._unencoded_keys = set(self.derived.category_inputs).difference(used_names)
            self.derived.resolve_references(used_names)
            if check_limits:
                self.derived.validate_references(used_names)
            collector.add_grid(self.derived.build_type_grid())
            self.schema = collector.build_schema(self._unencoded_keys)
            if check_limits:
                feature_count = len({*self.schema.feature_types, *(feature_types or ())})
                limits.check_limit(feature_count, limits.MAX_FEATURES, "features")
        for key, name in {"serve": spec.served_learner, "risk": spec.risk_learner}.items():
            if name not in self.learners:
                raise SpecError(f"{key}: there is no learner named {name[:80]!r}")
        is_risk_numeric = model.RISK_FEATURE in self.schema.numbers
        self.rules_read_risk = is_risk_numeric and model.RISK_FEATURE not in declared_names
        derived_names = {*self.derived.feature_names, *(model.COST_FEATURES if spec.costs else ())}
        derived_names |= {model.RISK_FEATURE} if self.rules_read_risk else set()
        self.input_features = [name for name in self.schema.feature_types if name not in derived_names]
        if feature_types:
            self.schema = self._merge_schema(feature_types)
        for learner in self.learners.values():
            learner.set_schema(self.schema)

    @functools.cached_property
    def pool_learners(self) -> dict[int, PoolLearner]:
        """The learners that have a pool of experts, by their index in `learners`."""
        learners = enumerate(self.learners.values())
        return {index: learner for index, learner in learners if isinstance(learner, PoolLearner)}

    @functools.cached_property
    def shared_circuit(self) -> SharedCircuit:
        """The circuit of the pools of `pool_learners`, in that order."""
        return SharedCircuit([learner.experts for learner in self.pool_learners.values()], self.schema)

    @functools.cached_property
    def decision_circuit(self) -> Circuit:
        """The circuit of the decision rules. A row holds the schema's columns, then `list_lookups`."""
        return compile_rules([rule.when for rule in self.spec.rules], self.schema, self.list_lookups)

    @functools.cached_property
    def list_lookups(self) -> list[ListLookup]:
        lookups = (lookup for rule in self.spec.rules for lookup in find_list_lookups(rule.when))
        return list(dict.fromkeys(lookups))

    @functools.cached_property
    def cost_function(self) -> ExpressionFunction | None:
        """Evaluates the expressions of the spec's `[costs]`."""
        return None if self._costs is None else self._costs.build_cost_function(self.schema)

    @functools.cached_property
    def cost_columns(self) -> list[int]:
        """The column indices of COST_FEATURES. They remain in the schema if `[costs]` is removed."""
        names = [name for name in model.COST_FEATURES if name in self.schema.numbers]
        return [self.schema.column_indices[name] for name in names]

    @functools.cached_property
    def retained_features(self) -> list[str]:
        """The features that a label correction needs after an event's other features are discarded."""
        amounts: list[int | str | None] = [self.spec.amount]
        amounts += [self.schema.numbers[column] for column in self.cost_columns]
        for learner in self.spec.learners:
            if isinstance(learner, model.WeightedMajoritySpec) and learner.costs:
                amounts += learner.costs.values()
        amount_names = [name for name in amounts if isinstance(name, str)]
        return list(dict.fromkeys(self.derived.key_names + amount_names))

    def replace_learner(self, name: str, learner: Learner) -> None:
        self.learners[name] = learner
        for cached_property in ("pool_learners", "shared_circuit"):
            vars(self).pop(cached_property, None)

    def explain_learners(self) -> dict[str, dict[str, Any]]:
        """Return each learner's explanation by name. It is for display only, so a failure is not raised."""
        explanations = {}
        for learner in self.spec.learners:
            try:
                explanation = self.learners[learner.name].explain()
            except Exception as error:
                explanation = {"error": f"{type(error).__name__} in explain(): {str(error)[:200]}"}
            explanations[learner.name] = {"kind": learner.kind, **explanation}
        return explanations

    def _merge_schema(self, existing_types: FeatureTypes) -> Schema:
        """Return a schema with the stream's existing features first, then the spec's new features."""
        numbers = {name: () for name in existing_types if existing_types[name] == "number"}
        collector = FeatureTypeCollector()
        collector.add_grid(Grid(numbers, {name: () for name in existing_types if name not in numbers}))
        try:
            collector.add_grid(self.grid)
            collector.add_grid(self.derived.build_type_grid())
            for learner in self.learners.values():
                learner.register_features(collector)
            self._register_costs(collector)
            _register_decision_features(self.spec, collector)
            return collector.build_schema(self._unencoded_keys)
        except InvalidInput as error:
            new_types = self.schema.feature_types
            changes = [
                f"feature {name!r} is a {old_type}"
                for name, old_type in existing_types.items()
                if new_types.get(name, old_type) != old_type
            ]
            cause = f"{', '.join(changes) or error} on this stream"
            raise Conflict(f"{cause}, and a feature's type cannot change: use a new feature name") from None

    def _register_costs(self, collector: FeatureTypeCollector) -> None:
        if self._costs is not None:
            self._costs.register_features(collector)
            for name in model.COST_FEATURES:
                collector.add_numeric_feature(name, "costs")

    def _build_learner(self, spec: model.LearnerSpec, check_limits: bool) -> Learner:
        match spec:
            case model.FindSSpec():
                return FindS(self.grid if self.spec.features else None, spec.restart)
            case model.RiverSpec():
                return RiverModel(spec.steps, self.grid, validate=check_limits)
            case model.BoostedSpec():
                return Boosted(self.derived.extend_grid(self.grid), spec.same, spec.calibrate, spec.bursts)
            case model.LinearSpec():
                return Linear(self.derived.extend_grid(self.grid), spec.same, spec.C)
        assert isinstance(spec, model.PoolSpec)
        parameters = msgspec.structs.asdict(spec)
        for key in model.PoolSpec.__struct_fields__:
            del parameters[key]
        if not has_max_cost(parameters.get("costs")):
            raise InvalidInput(
                "costs: a cost that is read from a feature needs `max`, its upper limit, and a fixed cost "
                f"must be at most 10,000, got {parameters['costs']}: for no limit, use the spec's [costs]"
            )
        if vote_costs := self.spec.get_vote_costs(spec):
            parameters["costs"] = vote_costs
        return POOL_LEARNERS[spec.kind](self._list_experts(spec), **parameters)

    def _list_experts(self, spec: model.PoolSpec) -> list[Expert | Conjunctions]:
        for adviser in spec.advisers:
            if adviser not in self.learners:
                raise InvalidInput(f"adviser {adviser[:80]!r} must be an earlier learner")
        experts: list[Expert | Conjunctions] = [*map(Adviser, spec.advisers), *spec.rules]
        if spec.conjunctions is not None:
            if spec.conjunctions and not self.spec.features:
                raise InvalidInput("`conjunctions` needs a grid: list cuts or values under [features]")
            experts.append(self.grid.conjunctions(spec.conjunctions))
        if not experts:
            raise InvalidInput("it has no experts: set at least one of `rules`, `conjunctions` or `advisers`")
        return experts


def _validate_names(spec: model.Spec) -> None:
    with model.prefix_errors("lists"):
        for name in spec.lists:
            model.validate_name(name, "list")
    for entity in ("profile", "learner", "rule"):
        with model.prefix_errors(f"{entity}s"):
            counts = Counter(model.validate_name(item.name, entity) for item in getattr(spec, f"{entity}s"))
            if duplicates := [name for name, count in counts.items() if count > 1]:
                raise InvalidInput(f"duplicate {entity} name {duplicates[0]!r}")


def _parse_stream_costs(spec: model.Spec) -> UnboundedCosts | None:
    if spec.costs is None:
        return None
    try:
        costs = parse_costs(spec.costs, UnboundedCosts)
    except InvalidInput as error:
        raise SpecError(str(error)) from None
    costs.register_features(collector := FeatureTypeCollector())
    if names := collector.feature_names & set(model.COST_FEATURES):
        raise SpecError(f"costs: an expression cannot read {min(names)!r}, which holds its result")
    return costs


def _register_decision_features(spec: model.Spec, collector: FeatureTypeCollector) -> None:
    for rule in spec.rules:
        with model.prefix_errors(repr(rule.name)):
            collector.add_rule(rule.when, allow_lists=True)
    if spec.amount is not None:
        collector.add_numeric_feature(spec.amount, "amount")


def _build_grid(spec: model.Spec) -> Grid:
    for name, feature in spec.features.items():
        if (feature.cuts is None) == (feature.values is None):
            raise InvalidInput(f"{name!r} needs either `cuts` or `values`")
    return Grid(
        {name: feature.cuts for name, feature in spec.features.items() if feature.cuts is not None},
        {name: feature.values for name, feature in spec.features.items() if feature.values is not None},
        {name: feature.paired for name, feature in spec.features.items() if feature.paired is not None},
    )
