"""Gradient-boosted trees that are refitted as labels arrive."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learner.advisers.column_model import MAX_EXPLAINED_FEATURES, ColumnModel
from stream_learner.advisers.feature_encoding import FeaturePair, find_name_indices
from stream_learner.advisers.refit_schedule import RefitScheduler
from stream_learner.advisers.training_sample import EXAMPLE_DTYPE
from stream_learner.advisers.tree_calibration import LEADING_TREE_COUNT, calibrate_risks, create_filter
from stream_learner.advisers.tree_inference import TreeEnsemble
from stream_learner.experts.grid import Grid
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName, Features
from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.learners.labels import NO_LABEL, UNLABELLED
from stream_learner.learners.sample_weights import NO_WEIGHTS, get_weight
from stream_learner.learners.serialization import SavedState
from stream_learner.learners.step_batch import LearnerBatch

MAX_REASONS = 3
MIN_REASON_LOG_ODDS = 0.01
MAX_BUFFERED_ROWS = 256
_NO_IDS = np.empty(0, np.int64)


class Boosted(ColumnModel):
    """XGBoost, refitted in the background on a bounded sample whenever the label count has grown by 25%.

    Its predictions depend only on the sequence of inputs, and not on timing. It has no mistake bound. If a
    fit fails, the previous trees stay in use, and `last_error` has the cause.

    Parameters
    ----------
    grid
        The features. Numbers are read without their thresholds, and categories are one-hot encoded. If None,
        features are discovered from the training examples.
    same
        Pairs of features. Each adds a column that indicates whether the two are equal.
    calibrate
        Whether to correct the risk online, from labels that the trees have not been fitted on.
    bursts
        Whether positives come in correlated bursts, as on a stolen card. The trees are then smaller, and are
        refitted twice as often while there are few positives.

    Examples
    --------
    >>> model = Boosted()
    >>> for index in range(300):
    ...     x = {"amount": index % 97, "channel": ["web", "shop", "phone"][index % 3], "till": index % 5}
    ...     model.learn_one(x, x["amount"] > 60 and x["channel"] == "web")
    >>> [model.predict_one({"amount": 80, "channel": channel}) for channel in ("web", "shop")]
    [True, False]
    >>> sorted(model.reasons_one({"amount": 80, "channel": "web"})[:2])
    ['amount', 'channel']

    References
    ----------
    Chen and Guestrin (2016), XGBoost: a scalable tree boosting system.
    """

    accepts_sample_weights = True
    _compresses_outliers = False

    def __init__(
        self,
        grid: Grid | None = None,
        same: Sequence[FeaturePair] | None = None,
        calibrate: bool = False,
        bursts: bool = False,
    ) -> None:
        self.calibrate, self.bursts = calibrate, bursts
        self._scheduler, self._calibration = RefitScheduler(bursts), create_filter()
        # For each segment of the last batch: its end index, and the trees that predicted it.
        self._segments: list[tuple[int, TreeEnsemble]] = []
        self._buffered_steps: list[tuple[bytes, bytes]] = []  # the encoded rows and labels of `learn_one`
        super().__init__(grid, same)

    @property
    def labels_to_next_fit(self) -> int:
        """The number of labels after which the next fit will be in progress."""
        self._flush_updates()
        return self._scheduler.labels_to_next_fit

    def erase_examples(self, sequence_numbers: np.ndarray) -> None:
        """Remove a stream's events from the training sample. The active trees stay until the next fit."""
        self._scheduler.erase_examples(sequence_numbers.astype(np.uint64))

    def set_schema(self, schema: Schema) -> None:
        self._flush_updates()
        super().set_schema(schema)

    def _process_one(self, x: Features, label: bytes) -> float:
        """Without calibration, labels change no risk before the scheduler's next action, so they can wait."""
        if self.calibrate:
            return super()._process_one(x, label)
        if label == NO_LABEL:
            rows = np.ndarray((1, self._schema.width), float, self._encode_dict(x))
            return float(self._scheduler.ensemble.predict_risks(self._encode_rows(rows)).item())
        self._discover_features(x)
        self._buffered_steps.append((self._encode_dict(x), label))
        self._is_buffering = True
        if len(self._buffered_steps) >= min(self._scheduler.labels_to_next_action, MAX_BUFFERED_ROWS):
            self._flush_updates()
        return 0.0

    def _flush_updates(self) -> None:
        if steps := self._buffered_steps:
            self._buffered_steps, self._is_buffering = [], False
            rows, labels = map(b"".join, zip(*steps, strict=True))
            self.process_steps(
                LearnerBatch([], labels, np.ndarray((len(labels), self._schema.width), float, rows))
            )

    def _set_columns(self, column_names: list[FeatureName]) -> None:
        self._scheduler.set_columns(column_names)
        column_features = list(map(str, self._encoder.column_features))
        self._feature_names = list(dict.fromkeys(column_features))
        self._feature_indices = find_name_indices(column_features, self._feature_names)

    def _encode_rows(self, rows: np.ndarray) -> np.ndarray:
        """Encode `rows` as float32, which is XGBoost's precision."""
        encoded = np.empty((len(rows), len(self._encoder.column_names)), np.float32)
        for block, values in self._encoder.encode_blocks(rows):
            encoded[block] = values
        return encoded

    def _predict_and_learn(self, batch: LearnerBatch) -> np.ndarray:
        """Process `batch` in segments, each ending at a label after which the trees may change."""
        self._flush_updates()
        scheduler, rows, labels = self._scheduler, self._encode_rows(batch.rows), batch.labels
        weights = NO_WEIGHTS if batch.sample_weights is None else np.array(batch.sample_weights, np.float64)
        start, remaining_count, risks = 0, len(labels) - labels.count(UNLABELLED), np.empty(len(labels))
        self._segments = []
        while start < len(rows):
            end, label_count = len(rows), min(remaining_count, scheduler.labels_to_next_action)
            if label_count == scheduler.labels_to_next_action:
                is_labelled = np.frombuffer(labels, np.uint8)[start:] != UNLABELLED
                end = start + int(is_labelled.nonzero()[0][label_count - 1]) + 1
            segment = slice(start, end)
            steps = rows[segment], labels[segment], weights[segment]
            risks[segment] = self._predict_segment(*steps)
            self._segments.append((end, scheduler.ensemble))
            if label_count:
                ids = batch.sequence_numbers
                ids = _NO_IDS if ids is None else ids[segment].astype(np.int64)
                selected = (
                    np.empty((label_count, rows.shape[1]), np.float32),
                    np.empty(label_count, EXAMPLE_DTYPE),
                )
                arguments = *steps, risks[segment], ids, scheduler.label_count, *selected
                get_entry_point(_select_examples, *arguments)(*arguments)
                scheduler.add_examples(*selected)
            start, remaining_count = end, remaining_count - label_count
        self.error_count, self.last_error = scheduler.failure_count, scheduler.model.last_error
        return risks

    def _predict_segment(self, rows: np.ndarray, labels: bytes, weights: np.ndarray) -> np.ndarray:
        scheduler = self._scheduler
        if not self.calibrate or scheduler.model.model_json is None:
            return scheduler.ensemble.predict_risks(rows)
        margins = scheduler.ensemble.predict_margins(rows, LEADING_TREE_COUNT)
        return calibrate_risks(self._calibration, margins, labels, weights, scheduler.sampled_positive_count)

    def compute_reasons(self, rows: np.ndarray, step_indices: np.ndarray) -> list[list[str]]:
        """Return the features that raised each row's risk most.

        `rows` are the rows of the last batch at `step_indices`, which must be ascending.
        """
        rows = self._encode_rows(rows)
        reasons: list[list[str]] = []
        for end, ensemble in self._segments:
            segment_rows = rows[len(reasons) : step_indices.searchsorted(end)]
            contributions = ensemble.compute_contributions(segment_rows, self._feature_indices)
            top_features = (-contributions).argsort(axis=1, kind="stable")[:, :MAX_REASONS]
            reason_counts = (contributions > MIN_REASON_LOG_ODDS).sum(axis=1)
            for indices, count in zip(top_features.tolist(), reason_counts.tolist(), strict=True):
                reasons.append([self._feature_names[index] for index in indices[:count]])
        return reasons

    def reasons_one(self, x: Features) -> list[str]:
        """Return the features that raise the risk of `x` most."""
        batch = LearnerBatch.from_dicts([x], NO_LABEL, self._schema)
        self.process_steps(batch)
        return self.compute_reasons(batch.rows, np.array([0]))[0]

    def explain(self) -> dict[str, Any]:
        """Describe the model. `relies_on` has the top features' fractions of the total gain of all splits."""
        model = self._scheduler.model
        importances = self._scheduler.ensemble.get_feature_importances(self._feature_indices).tolist()
        nonzero = {name: value for name, value in zip(self._feature_names, importances, strict=True) if value}
        return {
            "relies_on": dict(Counter(nonzero).most_common(MAX_EXPLAINED_FEATURES)),
            "fitted_at": model.label_count,
            "rows": model.row_count,
            "error": model.last_error,
        }

    def dump_state(self) -> SavedState:
        calibration = {"calibration": self._calibration.tobytes()} if self.calibrate else {}
        return super().dump_state() | self._scheduler.dump_state() | calibration

    def load_state(self, state: SavedState) -> None:
        self._flush_updates()
        super().load_state(state)
        self._scheduler.load_state(state)
        if "calibration" in state:
            self._calibration.flat = np.frombuffer(state["calibration"])
        self.last_error = self._scheduler.model.last_error


@compile_kernel(allocates=False)
def _select_examples(
    rows: np.ndarray,
    labels: bytes,
    weights: np.ndarray,
    risks: np.ndarray,
    ids: np.ndarray,
    first_default_id: int,
    example_rows: np.ndarray,
    examples: np.ndarray,
) -> None:
    """Copy the labelled steps to `example_rows` and `examples`. If `ids` is empty, ids are consecutive."""
    count = 0
    for step in range(len(rows)):
        if labels[step] != UNLABELLED:
            example = examples[count]
            example.id = ids[step] if len(ids) else first_default_id + count
            example.label, example.risk, example.weight = labels[step], risks[step], get_weight(weights, step)
            for column in range(rows.shape[1]):
                example_rows[count, column] = rows[step, column]
            count += 1
