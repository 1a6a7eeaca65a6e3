"""What the join step gives to the later steps."""

import dataclasses

import numpy as np

from stream_learner.features.rows import FeatureRows, concat_rows
from stream_learner.pipeline.join_buffers import NO_INDEX
from stream_learner.state.records import StoredRecords


@dataclasses.dataclass(slots=True)
class JoinResult:
    """The effect of a batch's first `message_count` messages.

    It owns `headers` and `rows`, which later steps complete with each new event's features and decision.
    """

    message_count: int
    messages: np.ndarray  # a MESSAGE for each message of the batch
    records: StoredRecords
    headers: np.ndarray  # the records' new headers
    is_changed: np.ndarray  # by record index
    updates: np.ndarray
    rejections: np.ndarray
    new_indices: np.ndarray  # the records of the new events, in order
    event_count: int  # of the batch, each of which has a row
    rows: FeatureRows  # the features of the batch's events, then those loaded from records
    row_indices: np.ndarray  # by record index: the row in `rows`, or NO_INDEX

    def get_features(self, record_indices: np.ndarray) -> FeatureRows:
        """Return these events' features as they were served."""
        row_indices = self.load_rows(record_indices)
        return self.rows.take_rows(row_indices)

    def load_rows(self, record_indices: np.ndarray) -> np.ndarray:
        """Extend `rows` with those of these events that were stored earlier. Return their row indices."""
        row_indices: np.ndarray = self.row_indices[record_indices]
        if not len(missing := record_indices[row_indices == NO_INDEX]):
            return row_indices
        self.row_indices[missing] = positions = np.arange(len(missing))
        missing, first_row = (
            missing[self.row_indices[missing] == positions],
            len(self.rows),
        )  # distinct
        self.row_indices[missing] = np.arange(first_row, first_row + len(missing))
        self.rows = concat_rows([self.rows, self.records.get_features(missing, self.rows.numeric_names)])
        return self.row_indices.take(record_indices)
