"""The base class of the advisers, which read their features as named columns."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from stream_learner.advisers.feature_encoding import FeatureEncoder, FeaturePair, format_pair_rule
from stream_learner.errors import InvalidInput
from stream_learner.experts.grid import Grid
from stream_learner.experts.grid_inference import MAX_CATEGORY_VALUES
from stream_learner.features.frame_reader import FrameReader
from stream_learner.features.schema import Schema
from stream_learner.features.values import FeatureName, Features, convert_to_category
from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.learners.base import Learner
from stream_learner.learners.labels import NO_LABEL, UNLABELLED
from stream_learner.learners.serialization import SavedState
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.rules.type_inference import FeatureTypeCollector

MAX_DISCOVERED_FEATURES = 1000
MAX_EXPLAINED_FEATURES = 10


class ColumnModel(Learner):
    """If `grid` is None, features are discovered in training: a string is a category, the rest numbers."""

    _compresses_outliers: ClassVar[bool] = True
    _encoder: FeatureEncoder

    def __init__(self, grid: Grid | None, same: Sequence[FeaturePair] | None) -> None:
        if not isinstance(grid, Grid | None):
            raise InvalidInput(f"`grid` must be a Grid or None, got {type(grid).__name__}")
        if any(isinstance(pair, str) or len(pair) != 2 for pair in same or ()):
            raise InvalidInput(f"`same` must be pairs of features, got {same!r}")
        if grid is not None and not (grid.cuts or any(grid.values.values()) or same):
            raise InvalidInput("the grid is empty: list features under [features], or add a profile")
        self.grid, self.same = grid, same or None  # River cannot clone an empty tuple
        self._active_grid = grid or Grid()
        super().__init__()
        self._set_own_schema()

    def _set_columns(self, column_names: list[FeatureName]) -> None:
        """Map the learnt state to `column_names`. A new column counts as missing in all earlier rows."""

    @abc.abstractmethod
    def _predict_and_learn(self, batch: LearnerBatch) -> np.ndarray:
        """Do the work of `process_steps`, without updating the counters."""

    def register_features(self, collector: FeatureTypeCollector) -> None:
        collector.add_grid(self._active_grid)
        for pair in self.same or ():
            collector.add_rule(format_pair_rule(pair))

    def set_schema(self, schema: Schema) -> None:
        super().set_schema(schema)
        self._encoder = FeatureEncoder(
            self._active_grid, schema, self.same or (), compress_outliers=self._compresses_outliers
        )
        self._set_columns(self._encoder.column_names)

    def process_steps(self, batch: LearnerBatch) -> np.ndarray:
        if not (labels := batch.labels):
            return np.empty(0)
        risks = self._predict_and_learn(batch)
        if labels.count(UNLABELLED) < len(labels):
            get_entry_point(_count_mistakes, self._counters, risks, b"")(self._counters, risks, labels)
        return risks

    def _process_one(self, x: Features, label: bytes) -> float:
        return self._process_dict(x, label, None)

    def _process_dict(self, x: Features, label: bytes, weights: np.ndarray | None) -> float:
        if label != NO_LABEL:
            self._discover_features(x)
        return super()._process_dict(x, label, weights)

    def _process_frame(
        self, frame: FrameReader, labels: bytes | None, weights: np.ndarray | None = None
    ) -> np.ndarray:
        is_discovering = self.grid is None and frame.column_indices.keys() - self._active_grid.cuts.keys()
        if not is_discovering or labels is None:
            return super()._process_frame(frame, labels, weights)
        # A row can be validated only after the earlier rows have determined the feature types.
        risks, initial_state = np.empty(len(frame)), self.dump_state()
        try:
            for index, x in enumerate(frame):
                row = slice(index, index + 1)
                risks[index] = self._process_dict(x, labels[row], None if weights is None else weights[row])
        except InvalidInput:
            self.load_state(initial_state)
            raise
        return risks

    def _discover_features(self, x: Features) -> None:
        numbers, categories = self._active_grid.cuts, self._active_grid.values
        if self.grid is not None or x.keys() <= numbers.keys():
            return
        new_numbers: dict[FeatureName, list[float]] = {}
        new_categories: dict[FeatureName, list[Any]] = {}
        for name in sorted(x.keys() - numbers.keys(), key=str):
            value, known_values = convert_to_category(name, x[name]), categories.get(name, [])
            if value is None or value in known_values or len(known_values) >= MAX_CATEGORY_VALUES:
                continue
            feature_count = len(numbers) + len(categories) + len(new_numbers) + len(new_categories)
            if not known_values and feature_count >= MAX_DISCOVERED_FEATURES:
                continue
            if known_values or isinstance(x[name], str):
                new_categories[name] = [*known_values, value]
            else:
                new_numbers[name] = []
        if new_numbers or new_categories:
            self._active_grid = Grid(numbers | new_numbers, categories | new_categories)
            self._set_own_schema()

    def dump_state(self) -> SavedState:
        state, grid = super().dump_state(), self._active_grid
        if self.grid is None:
            state |= {"numbers": list(grid.cuts), "categories": list(grid.values.items())}
        return state

    def load_state(self, state: SavedState) -> None:
        super().load_state(state)
        if self.grid is None:
            self._active_grid = Grid({name: [] for name in state["numbers"]}, dict(state["categories"]))
            self._set_own_schema()


@compile_kernel(allocates=False)
def _count_mistakes(counters: np.ndarray, risks: np.ndarray, labels: bytes) -> None:
    for step in range(len(risks)):
        if labels[step] != UNLABELLED:
            counters[0].labelled += 1
            counters[0].mistakes += (risks[step] > 0.5) != labels[step]
