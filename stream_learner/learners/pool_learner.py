"""The base class of learners over a pool of experts: it computes the votes and runs the kernel on them."""

import abc
import functools
import threading
from operator import attrgetter
from typing import Any, ClassVar, Self, cast

import numpy as np

from stream_learner.errors import InvalidInput, StateError
from stream_learner.experts.pool import Adviser, Experts, Pool
from stream_learner.features.frame_reader import EncodedColumns, FrameReader
from stream_learner.features.schema import Schema
from stream_learner.features.values import Features
from stream_learner.learners.base import ExpertSummary, Learner
from stream_learner.learners.costs import Costs
from stream_learner.learners.example_buffer import DECLINED, ExampleBuffer, RowProcessor, decline_row
from stream_learner.learners.kernel_loop import KernelRunner, get_chunk_size
from stream_learner.learners.labels import NO_LABEL, POSITIVE_LABEL, UNLABELLED
from stream_learner.learners.serialization import ExpertIndexMap, SavedState
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.learners.unbounded_costs import UnboundedCosts
from stream_learner.migrations.estimators import upgrade_estimator_state
from stream_learner.rules.circuit import BLOCK_ROWS
from stream_learner.rules.type_inference import FeatureTypeCollector


class PoolLearner(Learner):
    """A subclass defines `_kernel`, and sets `_state`: a named tuple of arrays, one of which is `scalars`."""

    _kernel: ClassVar[Any]
    _runner_class: ClassVar[type[KernelRunner]] = KernelRunner
    # Each maps keys of the saved state to names in `_state`. A saved array has one column for each expert.
    _saved_arrays: ClassVar[dict[str, str]] = {}
    _saved_scalars: ClassVar[dict[str, str]]
    _state: Any
    _costs: Costs | UnboundedCosts = Costs()

    def __init__(self, experts: Experts) -> None:
        super().__init__()
        self.experts = Pool(experts)
        self._expert_count = len(self.experts)
        if not self._expert_count:
            raise InvalidInput("experts must contain at least one expert, got none")
        # A compiled call holds the GIL, so it needs no lock. Code that takes the lock first disables it.
        self._process_row: RowProcessor = decline_row
        self._lock = threading.RLock()
        self._runner: KernelRunner | None = None
        self._set_own_schema()

    @abc.abstractmethod
    def _compute_weights(self) -> np.ndarray:
        """Bring `_state` up to date, and return each expert's fraction of the total weight."""

    @property
    def expert_count(self) -> int | None:
        return self._expert_count

    def register_features(self, collector: FeatureTypeCollector) -> None:
        self.experts.register_features(collector)
        self._costs.register_features(collector)

    def set_schema(self, schema: Schema) -> None:
        self._reset_runner()
        super().set_schema(schema)
        # The circuit is compiled on first use, because a stream passes the votes to `process_votes`.
        self._get_circuit = functools.cache(functools.partial(self.experts.compile_circuit, schema))

    def process_steps(self, batch: LearnerBatch) -> np.ndarray:
        rows = batch.rows
        if self.experts.external_experts and len(batch):
            rows = np.hstack([rows, self._run_external_experts(batch)])
        step_count, chunk_size = len(batch.labels), get_chunk_size(self._expert_count)
        chunks = [slice(start, start + chunk_size) for start in range(0, step_count, chunk_size)]
        with self._lock:
            self._flush_updates()
            scores = [self._process_chunk(rows, batch, chunk) for chunk in chunks]
        return scores[0] if len(scores) == 1 else np.concatenate([np.empty(0), *scores])

    def _process_chunk(self, rows: np.ndarray, batch: LearnerBatch, chunk: slice) -> np.ndarray:
        return self._get_runner().process_rows(rows[chunk], batch.labels[chunk], batch.columns)

    def _encode_frame(self, frame: FrameReader) -> EncodedColumns:
        """If only the circuit reads the rows, it can read the frame's own memory."""
        if self.experts.external_experts or self._costs.fixed_costs is None:
            return super()._encode_frame(frame)
        return frame.encode_columns(self._schema)

    def process_votes(self, batch: LearnerBatch, votes: np.ndarray) -> np.ndarray:
        """Like `process_steps`, with the pool's `votes` already computed, as by `Circuit.evaluate`."""
        shape = -(-len(batch.labels) // BLOCK_ROWS), self._expert_count
        if votes.shape != shape or votes.dtype != np.int64:
            raise InvalidInput(f"votes must be int64 with shape {shape}, got {votes.dtype} {votes.shape}")
        self._flush_updates()
        return self._get_runner().process_votes(votes, batch.rows, batch.labels)

    def _process_one(self, x: Features, label: bytes) -> float:
        row = self._read_dict(x) if type(x) is dict and self._read_dict else b""
        score = self._process_row(row, label)
        return self._process_declined(x, row, label) if score == DECLINED else score

    def _process_declined(self, x: Features, row: bytes, label: bytes) -> float:
        """Process a step that the compiled call has declined. `row` is a prefix of its encoded row."""
        row = self._encode_dict(x, row)
        if self.experts.external_experts:
            row += self.experts.collect_votes(x)
            if label != NO_LABEL:
                self.experts.train_models(x, label == POSITIVE_LABEL)
        with self._lock:
            self._process_row, self._is_buffering, runner = decline_row, True, self._get_runner()
            score = runner.process_row(row, label)
            self._process_row = cast(ExampleBuffer, runner.buffer).process_row
            return score

    def _flush_updates(self) -> None:
        if self._is_buffering:
            with self._lock:
                self._process_row = decline_row
                if self._runner and self._runner.buffer:
                    self._runner.buffer.learn_buffered_rows()
                self._is_buffering = False

    def _get_runner(self) -> KernelRunner:
        if self._runner is None:
            runner_class, kernel = self._select_runner()
            costs = self._costs.build_cost_function(self._schema), self._costs.fixed_costs
            self._runner = runner_class(kernel, self._state, self._counters, self._get_circuit, *costs)
        return self._runner

    def _select_runner(self) -> tuple[type[KernelRunner], Any]:
        """Return the runner class and the kernel for `_state`."""
        return self._runner_class, type(self)._kernel

    def _sync_state(self) -> None:
        """Apply all buffered and deferred updates. Call this before reading the arrays of `_state`."""
        with self._lock:
            self._flush_updates()
            if self._runner:
                self._runner.sync_state()

    def _reset_runner(self) -> None:
        """Call this before replacing the state or the circuit, to which the runner is bound."""
        self._sync_state()
        self._runner = None

    def _run_external_experts(self, batch: LearnerBatch) -> np.ndarray:
        """Return the external experts' votes, one row for each step. River experts learn after voting."""
        advisers = [expert for expert in self.experts.external_experts if isinstance(expert, Adviser)]
        if advisers:
            return np.column_stack([batch.adviser_votes[adviser.name] for adviser in advisers])
        votes = []
        for x, label in zip(batch.features, batch.labels, strict=True):
            votes.append(self.experts.collect_votes(x))
            if label != UNLABELLED:
                self.experts.train_models(x, bool(label))
        return np.frombuffer(b"".join(votes)).reshape(len(batch), -1)

    def _summarize_expert(self, index: int, weight: float, **loss: int) -> ExpertSummary:
        is_adviser = not isinstance(self.experts[index], str)
        return ExpertSummary(self.experts.get_name(index), float(weight), adviser=is_adviser, **loss)

    def _evaluate_experts(self, x: Features) -> np.ndarray:
        """Return each expert's vote on `x`, as booleans."""
        row = self._schema.encode_row(x) + self.experts.collect_votes(x)
        return self._get_circuit().evaluate_dense(np.frombuffer(row)[None]).ravel()

    def debug_one(self, x: Features, experts: int = 5) -> str:
        """Describe the prediction for `x`, with up to `experts` top-weighted experts on each side."""
        votes, weights = self._evaluate_experts(x), self._compute_weights()
        lines = [f"Prediction: {self.predict_one(x)}"]
        for vote in (True, False):
            indices = np.flatnonzero((votes == vote) & (weights > 0))
            lines.append(f"{weights[indices].sum():.1%} of the weight says {vote}")
            top_indices = indices[np.argsort(-weights[indices], kind="stable")[:experts]]
            lines += [f"  {weights[index]:6.1%}  {self.experts.get_name(index)}" for index in top_indices]
        return "\n".join(lines)

    def dump_state(self) -> SavedState:
        self._sync_state()
        return super().dump_state() | self._dump_pool() | {"experts": self.experts.expert_ids.tobytes()}

    def _dump_pool(self) -> SavedState:
        arrays = {key: attrgetter(name)(self._state).tobytes() for key, name in self._saved_arrays.items()}
        return arrays | {key: self._get_scalar(name) for key, name in self._saved_scalars.items()}

    def load_state(self, state: SavedState) -> None:
        state = upgrade_estimator_state(state, self.experts.expert_ids, self._costs.max_cost)
        index_map = ExpertIndexMap(self.experts.expert_ids, np.frombuffer(state["experts"], np.uint64))
        self._reset_runner()
        self._load_pool(state, index_map)
        super().load_state(state)

    def _load_pool(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        """Load `_state`. A learner that supports pool edits overrides this check."""
        if index_map.is_edited:
            raise StateError(f"{type(self).__name__} cannot load state that was learnt over other experts")
        self._load_fields(saved, index_map)

    def _load_fields(self, saved: SavedState, index_map: ExpertIndexMap, template_index: int = 0) -> None:
        for key, name in self._saved_arrays.items():
            index_map.load_array(attrgetter(name)(self._state), saved[key], template_index)
        for key, name in self._saved_scalars.items():
            self._state.scalars[name] = saved[key]

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return a copy that is untrained, as are its River experts, unless `include_attributes` is set."""
        sources: list[Any] = self.experts.sources
        copies = {
            id(model): model.clone(include_attributes=include_attributes) for model in self.experts.models
        }
        parameters = {"experts": [copies.get(id(source), source) for source in sources]} if copies else {}
        return super().clone(parameters | (new_params or {}), include_attributes)
