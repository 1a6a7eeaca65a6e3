"""The ordered experts of one learner."""

import functools
import itertools
import reprlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from river import base

from stream_learner.errors import InvalidInput
from stream_learner.experts.conjunctions import Chain, Conjunctions
from stream_learner.features.schema import Schema
from stream_learner.features.values import Features
from stream_learner.rules.circuit import Circuit
from stream_learner.rules.compiler import CircuitCompiler
from stream_learner.rules.hashing import deduplicate_ids, hash_name, hash_rule
from stream_learner.rules.parser import quote_rule
from stream_learner.rules.type_inference import FeatureTypeCollector


class Adviser(Struct, frozen=True):
    """Another learner on the same stream, whose served prediction is its vote."""

    name: str


type ExternalExpert = base.Estimator | Adviser | Callable[[Any], object]  # votes outside the circuit
type Expert = str | ExternalExpert
type Experts = Iterable[Expert | Conjunctions]


def _compute_ids(source: Expert | Conjunctions) -> Any:
    match source:
        case str():
            return hash_rule(source)
        case Conjunctions():
            return source.compute_ids()
        case Adviser(name):
            return hash_name(name)
    return hash_name(getattr(source, "__name__", type(source).__name__))


def _get_vote(expert: Any, x: Features) -> bool:
    vote = getattr(expert, "predict_one", expert)(x)
    try:
        return {None: False, False: False, True: True}[vote]
    except KeyError, TypeError:
        name = getattr(expert, "__name__", expert)
        raise InvalidInput(f"the vote of {name} must be true or false, got {reprlib.repr(vote)}") from None


class Pool(Chain):
    """A sequence of rules, conjunctions, advisers, River classifiers and functions of `x`."""

    def __init__(self, experts: Experts) -> None:
        super().__init__(experts)
        self.external_experts = [item for item in self.sources if not isinstance(item, str | Conjunctions)]
        for expert in self.external_experts:
            if not (isinstance(expert, Adviser) or hasattr(expert, "predict_one") or callable(expert)):
                raise InvalidInput(f"an expert must be a rule, River classifier or function, got {expert!r}")
        self._cached_name: tuple[int | None, str] = None, ""
        # A model that is listed twice votes twice, but is trained once.
        models_by_id = {id(model): model for model in self.external_experts if hasattr(model, "learn_one")}
        self.models: list[Any] = list(models_by_id.values())

    def get_name(self, index: int) -> str:
        cached_index, name = self._cached_name  # every commit requests the name of the best expert
        if cached_index != index:
            expert = self[index]
            name = expert.name if isinstance(expert, Adviser) else str(getattr(expert, "__name__", expert))
            self._cached_name = index, name
        return name

    @property
    def is_fixed(self) -> bool:
        """Whether every expert is a fixed hypothesis. Advisers and River classifiers change as they learn."""
        return not self.models and not any(isinstance(expert, Adviser) for expert in self.external_experts)

    @functools.cached_property
    def expert_ids(self) -> np.ndarray:
        """A distinct uint64 for each expert, which is the same in any pool."""
        return deduplicate_ids(np.concatenate([*map(_compute_ids, self.sources)], axis=None))

    def find_index(self, name: str) -> int:
        """Return the index of the first expert named `name`, or else of the rule with the same id."""
        for compute_id in (hash_name, hash_rule):
            if len(indices := np.flatnonzero(self.expert_ids == compute_id(name))):
                return int(indices[0])
        raise InvalidInput(f"there is no expert {quote_rule(name)} in the pool")

    def register_features(self, collector: FeatureTypeCollector) -> None:
        for source in self.sources:
            if isinstance(source, Conjunctions):
                collector.add_grid(source.grid)
            elif isinstance(source, str):
                collector.add_rule(source)

    def compile_circuit(self, schema: Schema) -> Circuit:
        compiler, external_indices = CircuitCompiler(schema, len(self.external_experts)), itertools.count()
        for source in self.sources:
            if isinstance(source, Conjunctions):
                compiler.add_conjunctions(source.tests, *source.prefix_tree)
            elif isinstance(source, str):
                compiler.add_rule(source)
            else:
                compiler.add_external_expert(next(external_indices))
        return compiler.build_circuit()

    def collect_votes(self, x: Features) -> bytes:
        """Return the votes of the external experts as float64 bytes, to append to an encoded row."""
        return np.array([_get_vote(expert, x) for expert in self.external_experts], float).tobytes()

    def train_models(self, x: Features, y: bool) -> None:
        for model in self.models:
            model.learn_one(x, y)

    def compute_votes(self, xs: Iterable[Features]) -> np.ndarray:
        """Return the votes on `xs` as booleans of shape (row count, expert count)."""
        collector = FeatureTypeCollector()
        self.register_features(collector)
        schema = collector.build_schema()
        rows = [schema.encode_row(x) + self.collect_votes(x) for x in xs]
        circuit = self.compile_circuit(schema)
        return circuit.evaluate_dense(np.frombuffer(b"".join(rows)).reshape(len(rows), circuit.row_width))
