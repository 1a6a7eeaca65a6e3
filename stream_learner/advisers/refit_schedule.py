"""Refits boosted trees in a background thread, on a schedule that makes predictions independent of timing.

Every action happens at a fixed label count: buffered examples are flushed to the sample, a fit may start, and
some labels later its model is activated. The sample does not change during a fit, so a fit that a restart
interrupts runs again with the same result.
"""

import textwrap
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec
import numpy as np

from stream_learner.advisers import boosted_training
from stream_learner.advisers.feature_encoding import find_name_indices, reorder_columns
from stream_learner.advisers.training_sample import EXAMPLE_DTYPE, TrainingSample
from stream_learner.advisers.tree_inference import TreeEnsemble
from stream_learner.features.values import FeatureName
from stream_learner.learners.serialization import SavedState

FIRST_FIT_LABEL_COUNT = 16
FIRST_BURST_FIT_LABELS = 100  # with `bursts`, fewer labels can be dominated by one attack
MAX_LABELS_BETWEEN_FITS = 50_000
# With `bursts`, fits are twice as frequent from this many labels until this many positives.
FREQUENT_FIT_LABELS, FREQUENT_FIT_POSITIVES = 200, 400
MAX_BUFFERED_EXAMPLES = 10_000  # and so also the most labels during which a fit can run
_SAVED_MODEL_KEYS = ("risk", "model", "columns", "fitted_at", "rows", "error")  # in ActiveModel's field order


class ActiveModel(msgspec.Struct):
    """The model that predicts: XGBoost's trees, or `prior_risk` until both classes have been seen."""

    prior_risk: float = 0.01  # low, or events served before any label would outrank most true positives
    model_json: bytes | None = None
    column_names: list[FeatureName] = []
    label_count: int = 0  # when its fit started
    row_count: int = 0
    last_error: str | None = None  # of the latest fit


class RefitScheduler:
    """Owns the training sample, the running fit, and the `ensemble` that predicts until the next one."""

    _buffered_rows: np.ndarray
    _buffered_examples: np.ndarray

    def __init__(self, bursts: bool = False) -> None:
        self._bursts = bursts
        self.model = ActiveModel()
        self.ensemble = TreeEnsemble.create_constant(self.model.prior_risk)
        self.label_count = self.failure_count = 0
        self._column_names: list[FeatureName] = []
        self._sample = TrainingSample.create_empty(0)
        self._flush_at = self._fit_at = FIRST_FIT_LABEL_COUNT  # these three are values of `label_count`
        self._activate_at: int | None = None
        self._running_fit: Future[bytes] | None = None
        self._allocate_buffers()

    @property
    def labels_to_next_action(self) -> int:
        """The most examples that `add_examples` accepts now. After that many, `ensemble` may change."""
        return (self._activate_at or self._flush_at) - self.label_count

    @property
    def labels_to_next_fit(self) -> int:
        """The number of labels until the next fit is halfway between its start and its activation."""
        return self._fit_at + self._get_activation_delay(self._fit_at) // 2 - self.label_count

    @property
    def sampled_positive_count(self) -> int:
        """The positives among the labels up to the last flush."""
        return self._sample.positive_count

    @property
    def _buffered_count(self) -> int:
        return self.label_count - self._sample.label_count

    @property
    def _max_buffered_count(self) -> int:
        return min(MAX_BUFFERED_EXAMPLES, self._sample.max_rows // 2)

    def add_examples(self, rows: np.ndarray, examples: np.ndarray) -> None:
        self._append_to_buffers(rows, examples)
        if self.label_count == self._activate_at:
            self._activate_model()
        if self.label_count == self._flush_at:
            self._flush_buffers()
        if self._activate_at:
            self._ensure_fit_started()

    def erase_examples(self, ids: np.ndarray) -> None:
        """Remove these examples from the sample and the buffers. A running fit starts again without them."""
        is_erased = np.isin(self._buffered_examples["id"], ids)
        self._buffered_rows[is_erased], self._buffered_examples["weight"][is_erased] = np.nan, 0
        if self._sample.remove_rows(ids):
            self._running_fit = None
            if not 0 < self._sample.metadata["label"].sum() < len(self._sample.rows):
                self._activate_at = None

    def set_columns(self, column_names: list[FeatureName]) -> None:
        if column_names != (old_names := self._column_names):
            self._buffered_rows = reorder_columns(self._buffered_rows, old_names, column_names, np.nan)
            self._sample.rows = reorder_columns(self._sample.rows, old_names, column_names, np.nan)
            self._column_names, self._running_fit = column_names, None
        self.ensemble = self._build_ensemble(self.model)

    def _get_fit_interval(self, label_count: int) -> int:
        is_early = label_count >= FREQUENT_FIT_LABELS and self.sampled_positive_count < FREQUENT_FIT_POSITIVES
        return label_count // (8 if self._bursts and is_early else 4)

    def _get_activation_delay(self, label_count: int) -> int:
        return min(self._get_fit_interval(label_count) // 2, self._max_buffered_count)

    def _allocate_buffers(self) -> None:
        capacity = self._flush_at - self._sample.label_count
        self._buffered_rows = np.zeros((capacity, len(self._column_names)), np.float32)
        self._buffered_examples = np.zeros(capacity, EXAMPLE_DTYPE)

    def _append_to_buffers(self, rows: np.ndarray, examples: np.ndarray) -> None:
        start = self._buffered_count
        self._buffered_rows[start : start + len(rows)] = rows
        self._buffered_examples[start : start + len(rows)] = examples
        self.label_count += len(rows)

    def _flush_buffers(self) -> None:
        """Move the buffered examples to the sample, and schedule a fit if one is due."""
        sample, label_count = self._sample, self.label_count
        sample.add_examples(self._buffered_rows, self._buffered_examples)
        if label_count == self._fit_at:
            self._fit_at += min(self._get_fit_interval(label_count), MAX_LABELS_BETWEEN_FITS)
            has_both_classes = 0 < sample.metadata["label"].sum() < len(sample.rows)
            is_too_early = self._bursts and label_count < FIRST_BURST_FIT_LABELS
            if has_both_classes and self._column_names and not is_too_early:
                self._activate_at = label_count + self._get_activation_delay(label_count)
            else:
                self.model = ActiveModel(prior_risk=(sample.positive_count + 0.5) / (label_count + 1))
                self.ensemble = self._build_ensemble(self.model)
        self._flush_at = min(self._fit_at, label_count + self._max_buffered_count)
        self._allocate_buffers()

    def _ensure_fit_started(self) -> Future[bytes]:
        if self._running_fit is None:
            boosted_training.preload_xgboost()  # in this thread, so that no other sees a partial import
            sample, executor = self._sample, ThreadPoolExecutor(1, "fit")
            self._running_fit = executor.submit(
                boosted_training.train_model,
                sample.rows,
                sample.metadata["label"],
                sample.compute_weights(),
                self._bursts,
            )
            executor.shutdown(wait=False)
        return self._running_fit

    def _activate_model(self) -> None:
        """Wait for the fit, and predict with its model. If it failed, keep the previous model."""
        sample = self._sample
        try:
            model_json = self._ensure_fit_started().result()
            model = ActiveModel(
                self.model.prior_risk, model_json, self._column_names, sample.label_count, len(sample.rows)
            )
            self.model, self.ensemble = model, self._build_ensemble(model)
        except Exception as error:
            self.model.last_error = textwrap.shorten(f"{type(error).__name__} in fitting: {error}", 200)
            self.failure_count += 1
        self._running_fit = self._activate_at = None

    def _build_ensemble(self, model: ActiveModel) -> TreeEnsemble:
        if model.model_json is None:
            return TreeEnsemble.create_constant(model.prior_risk)
        column_indices = find_name_indices(model.column_names, self._column_names)
        return TreeEnsemble.parse_model(model.model_json, column_indices)

    def dump_state(self) -> SavedState:
        """Return the state, without waiting for a running fit."""
        return {
            "columns": self._column_names,
            "schedule": {"add_at": self._flush_at, "fit_at": self._fit_at, "switch_at": self._activate_at},
            "trees": dict(zip(_SAVED_MODEL_KEYS, msgspec.structs.astuple(self.model), strict=True)),
            "sample": self._sample.dump_state(),
            "rows": self._buffered_rows[: self._buffered_count].tobytes(),
            "lessons": self._buffered_examples[: self._buffered_count].tobytes(),
        }

    def load_state(self, state: SavedState) -> None:
        """Load `state`, and then map its columns to the current ones."""
        current_columns, self._column_names = self._column_names, list(state["columns"])
        schedule, column_count = state["schedule"], len(self._column_names)
        self._flush_at, self._fit_at = schedule["add_at"], schedule["fit_at"]
        self._activate_at, self._running_fit = schedule["switch_at"], None
        self.model = ActiveModel(*(state["trees"][key] for key in _SAVED_MODEL_KEYS))
        self._sample = TrainingSample.from_state(state["sample"], column_count)
        self.label_count = self._sample.label_count
        self._allocate_buffers()
        examples = np.frombuffer(state["lessons"], EXAMPLE_DTYPE)
        rows = np.frombuffer(state["rows"], "<f4").reshape(len(examples), column_count)
        self._append_to_buffers(rows, examples)
        self.set_columns(current_columns)
