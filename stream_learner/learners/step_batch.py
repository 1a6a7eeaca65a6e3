"""A learner's input: a batch of steps. Each step is predicted and then, if it has a label, learnt."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct

from stream_learner.features.frame_reader import FrameReader
from stream_learner.features.rows import FeatureRows
from stream_learner.features.schema import Schema
from stream_learner.features.values import Features


class Example(Struct, frozen=True):
    """A labelled example. On a stream, `id` is the id of its event."""

    x: dict[Any, Any]
    y: bool
    id: str | None = None


@dataclasses.dataclass(slots=True)
class LearnerBatch:
    features: Sequence[Features] | FrameReader | FeatureRows
    labels: bytes
    rows: np.ndarray  # `features`, encoded by the learner's schema. The caller owns the array: copy to retain
    event_ids: Sequence[str] | None = None
    adviser_votes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # as served, by name
    sample_weights: np.ndarray | None = None  # the number of events that each label represents, under holdout
    sequence_numbers: np.ndarray | None = None  # of a stream's events, in the order of prediction
    columns: np.ndarray | None = None  # if set, the encoded rows are `rows[:, columns]`; see `_encode_frame`

    @classmethod
    def from_dicts(cls, features: Sequence[Features], labels: bytes, schema: Schema) -> Self:
        rows = np.frombuffer(b"".join(map(schema.encode_row, features)))
        return cls(features, labels, rows.reshape(len(features), schema.width))

    def __len__(self) -> int:
        return len(self.labels)

    def get_example(self, index: int) -> Example:
        event_id = self.event_ids[index] if self.event_ids else None
        return Example(dict(self.features[index]), bool(self.labels[index]), event_id)
