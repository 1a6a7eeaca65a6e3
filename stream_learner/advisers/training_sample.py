"""A bounded, weighted sample of the labelled rows, which favours surprising and recent rows.

This is priority sampling (Duffield, Lund and Thorup, 2007). A row's size is its surprise times its weight,
and its priority is its size divided by a uniform number. The highest priorities are kept. If τ is the highest
discarded priority, a row represents max(1, τ / size) similar rows.
"""

import dataclasses
from typing import Self

import numpy as np

from stream_learner.learners.serialization import SavedState

MIN_CAPACITY, MAX_CAPACITY = 6000, 20_000  # in rows
ROWS_PER_MINORITY_LABEL = 16  # more rows of the majority class only slow a fit
MAX_SAMPLE_VALUES = 2_000_000  # bounds the state size and fit time of a stream with many columns
HALF_LIFE = 2000  # of a row's weight, in labels of the minority class
GOLDEN_RATIO_CONJUGATE = 0.6180339887498949  # its multiples modulo 1 are a low-discrepancy sequence

# Saved state has these byte layouts. Logarithms are to base 2.
EXAMPLE_DTYPE = np.dtype([("id", "<u8"), ("label", "u1"), ("risk", "<f4"), ("weight", "<f4")])
METADATA_DTYPE = np.dtype(
    [("id", "<u8"), ("label", "u1"), ("surprise", "<f4"), ("log_weight", "<f8"), ("log_priority", "<f8")]
)
_OPAQUE = np.dtype((np.void, METADATA_DTYPE.itemsize))


@dataclasses.dataclass
class TrainingSample:
    """`add_examples` replaces the arrays and never mutates them, so a running fit can keep reading them."""

    rows: np.ndarray
    metadata: np.ndarray  # a row's `log_weight` includes the sample's `age` when the row was added
    log_threshold: float = -np.inf  # log τ
    age: float = 0.0  # in half-lives
    label_count: int = 0
    positive_count: int = 0

    @classmethod
    def create_empty(cls, column_count: int) -> Self:
        return cls(np.empty((0, column_count), np.float32), np.empty(0, METADATA_DTYPE))

    @classmethod
    def from_state(cls, state: SavedState, column_count: int) -> Self:
        metadata = np.frombuffer(state["notes"], METADATA_DTYPE)
        rows = np.frombuffer(state["rows"], "<f4").reshape(len(metadata), column_count)
        return cls(rows, metadata, state["threshold"], state["age"], state["labelled"], state["positives"])

    def dump_state(self) -> SavedState:
        return {
            "rows": self.rows.tobytes(),
            "notes": self.metadata.tobytes(),
            "threshold": self.log_threshold,
            "age": self.age,
            "labelled": self.label_count,
            "positives": self.positive_count,
        }

    @property
    def max_rows(self) -> int:
        return min(MAX_CAPACITY, max(MAX_SAMPLE_VALUES // max(self.rows.shape[1], 1), 500))

    def add_examples(self, rows: np.ndarray, examples: np.ndarray) -> None:
        """Sample from `rows`, which `examples` (EXAMPLE_DTYPE) describes. A repeated id replaces its row."""
        labels = examples["label"]
        label_counts = self.label_count + np.arange(1, len(rows) + 1)
        positive_counts = self.positive_count + np.cumsum(labels, dtype=np.int64)
        positive_rates = (positive_counts + 0.5) / (label_counts + 1)
        ages = self.age + np.cumsum(np.minimum(positive_rates, 1 - positive_rates)) / HALF_LIFE
        self.age, self.label_count = float(ages[-1]), int(label_counts[-1])
        self.positive_count = int(positive_counts[-1])

        added = np.empty(len(rows), METADATA_DTYPE)
        added["id"], added["label"] = examples["id"], labels
        class_rarity = np.where(labels, 1 - positive_rates, positive_rates)
        added["surprise"] = np.abs(labels - examples["risk"]) + class_rarity
        with np.errstate(divide="ignore"):  # an erased example has weight 0, and so is never kept
            added["log_weight"] = ages + np.log2(examples["weight"])
        uniform = 1 - label_counts * GOLDEN_RATIO_CONJUGATE % 1
        added["log_priority"] = added["log_weight"] + np.log2(added["surprise"] / uniform)

        # NumPy copies opaque items much faster than records, which it copies field by field.
        metadata = np.concatenate([self.metadata.view(_OPAQUE), added.view(_OPAQUE)]).view(METADATA_DTYPE)
        kept_indices = self._select_highest_priorities(metadata)
        old_indices, new_indices = np.split(kept_indices, [np.searchsorted(kept_indices, len(self.rows))])
        self.rows = np.concatenate(
            [self.rows.take(old_indices, 0), rows.take(new_indices - len(self.rows), 0)]
        )
        self.metadata = metadata.take(kept_indices)

    def remove_rows(self, ids: np.ndarray) -> bool:
        """Return whether the sample had a row with one of `ids`. The label counts do not change."""
        is_kept = ~np.isin(self.metadata["id"], ids)
        self.rows, self.metadata = self.rows[is_kept], self.metadata[is_kept]
        return not is_kept.all()

    def _select_highest_priorities(self, metadata: np.ndarray) -> np.ndarray:
        """Raise the threshold until the latest rows of each id fit the capacity. Return the kept indices."""
        minority_count = min(self.positive_count, self.label_count - self.positive_count)
        capacity = min(max(MIN_CAPACITY, ROWS_PER_MINORITY_LABEL * minority_count), self.max_rows)
        _, offsets_from_end = np.unique(metadata["id"][::-1], return_index=True)
        latest_indices = np.sort(len(metadata) - 1 - offsets_from_end)
        priorities = metadata["log_priority"][latest_indices]
        if len(latest_indices) > capacity:
            highest_discarded = np.partition(priorities, -capacity - 1)[-capacity - 1]
            self.log_threshold = max(self.log_threshold, float(highest_discarded))
        kept_indices: np.ndarray = latest_indices[priorities > self.log_threshold]
        return kept_indices

    def compute_weights(self) -> np.ndarray:
        """Return each row's training weight. A new row that represents only itself has weight 1."""
        min_log_weights = self.log_threshold - np.log2(self.metadata["surprise"])
        weights: np.ndarray = np.exp2(np.maximum(self.metadata["log_weight"], min_log_weights) - self.age)
        return weights
