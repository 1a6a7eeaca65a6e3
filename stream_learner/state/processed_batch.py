"""What one batch did to its messages and records, for consumers outside the pipeline."""

from typing import NamedTuple

import numpy as np

from stream_learner.features.rows import FeatureRows
from stream_learner.messages.batch import MessageBatch
from stream_learner.state.records import DecisionDetails
from stream_learner.state.spec_versions import SpecVersionState

EVENT_APPLIED, ACTION_APPLIED, LABEL_APPLIED = 1, 2, 4


class ProcessedBatch(NamedTuple):
    """It shares the pipeline's arrays, so it must not be changed. A record index selects from `ids`."""

    batch: MessageBatch
    outcomes: np.ndarray  # a MessageOutcome for each processed message, which are a prefix of `batch`
    effects: np.ndarray  # by processed message: EVENT_APPLIED, ACTION_APPLIED and LABEL_APPLIED bits
    message_records: np.ndarray  # by message: its record index, or -1
    ids: list[str]
    headers: np.ndarray  # by record index: the header after the batch
    changed_indices: np.ndarray  # the records that a message or a timer changed
    new_indices: np.ndarray  # the records of the new events, in order
    rows: FeatureRows  # the features as served
    row_indices: np.ndarray  # by record index: the row in `rows`, or -1
    details: dict[int, DecisionDetails]  # by record index
    version: SpecVersionState  # of the new events
