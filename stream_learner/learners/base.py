"""The base class of all learners: River's classifier interface, on top of `process_steps`."""

import abc
import copy
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import Struct
from river import base
from river.utils import dataframe

from stream_learner.errors import InvalidInput
from stream_learner.features.dict_reader import build_dict_reader
from stream_learner.features.frame_reader import EncodedColumns, FrameReader
from stream_learner.features.schema import Schema
from stream_learner.features.tracked_features import TrackedFeatures
from stream_learner.features.values import Features
from stream_learner.learners.index_alignment import align_series
from stream_learner.learners.labels import (
    LABEL_ENCODINGS,
    NO_LABEL,
    POSITIVE_LABEL,
    UNLABELLED,
    encode_label,
    encode_labels,
    make_label_error,
)
from stream_learner.learners.sample_weights import UNIT_WEIGHT, convert_weights
from stream_learner.learners.serialization import SavedState
from stream_learner.learners.served_votes import ServedVotes
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.migrations.estimators import check_pickle_format, upgrade_estimator_state
from stream_learner.migrations.versions import FORMAT_VERSION
from stream_learner.rules.type_inference import FeatureTypeCollector

# Keys of the saved state. "last_mistake" is the value that "labelled" had at the latest mistake.
COUNTER_KEYS = ("labelled", "mistakes", "last_mistake", "cost")


def select_bound(classical: float | None, tight: float | None) -> float | None:
    """Return the minimum of the bounds that are not None."""
    return min((bound for bound in (classical, tight) if bound is not None), default=None)


class ExpertSummary(Struct, frozen=True, omit_defaults=True):
    """An expert's fraction of the total weight and, if the learner tracks it, its loss."""

    name: str
    weight: float
    mistakes: int | None = None
    cost: int | float | None = None
    adviser: bool = False


class Learner(base.Classifier):
    """A binary classifier that counts its mistakes and reports a bound on them."""

    accepts_sample_weights: ClassVar[bool] = False
    _schema: Schema
    _is_buffering = False  # whether `_flush_updates` may have examples to learn
    error_count = 0  # exceptions raised by a wrapped model since this object was created
    last_error: str | None = None

    def __init__(self) -> None:
        self._scalar_getters: dict[str, Callable[[], Any]] = {}
        self._counters = self._make_scalars(**dict.fromkeys(COUNTER_KEYS, 0))
        self._served_votes = ServedVotes()

    @property
    def labelled(self) -> int:
        """The number of examples learnt."""
        return int(self._get_scalar("labelled"))

    @property
    def mistakes(self) -> int:
        """The number of examples that were predicted wrongly.

        Directly after `Profiles` in a pipeline, this counts the predictions that were served. Otherwise, it
        counts the prediction made just before each example was learnt.
        """
        return int(self._get_scalar("mistakes")) + self._served_votes.extra_mistakes

    @property
    def late_flips(self) -> float:
        """The served predictions that had changed when their labels arrived, in the unit of `bound`."""
        return self._served_votes.late_flips

    @property
    def bound(self) -> float | None:
        """The proved upper bound on `mistakes`, or None if no bound applies."""
        bound = select_bound(self.classical_bound, self.tight_bound)
        return None if bound is None else bound + self._served_votes.late_flips

    @property
    def classical_bound(self) -> float | None:
        """The textbook bound."""
        return None

    @property
    def tight_bound(self) -> float | None:
        """The bound that uses `dissent`, where `classical_bound` assumes an even split at every mistake."""
        return None

    @property
    def dissent(self) -> float | None:
        """The cumulative weight that voted against the predictions, measured without the labels."""
        return None

    @property
    def best_loss(self) -> float | None:
        """The term of `tight_bound` that is the loss of the best expert, or sequence of experts."""
        return None

    @property
    def restarts(self) -> int:
        return 0

    @property
    def expert_count(self) -> int | None:
        return None

    @property
    def best_expert(self) -> ExpertSummary | None:
        """The expert with the lowest loss, if the learner tracks losses."""
        return None

    @property
    def best_expert_loss(self) -> tuple[str, float] | None:
        """The name and loss of `best_expert`, which are faster to compute than its weight."""
        return None

    def explain(self) -> dict[str, Any]:
        """Return a JSON-serializable description of the learnt model."""
        return {}

    def compute_costs(self, batch: LearnerBatch) -> np.ndarray | None:
        """Return the cost of a wrong prediction on each step, or None if `bound` is on the mistake count."""
        return None

    @abc.abstractmethod
    def process_steps(self, batch: LearnerBatch) -> np.ndarray:
        """Score each step and then learn its label, in order. A score above 0.5 predicts True."""

    @abc.abstractmethod
    def _process_one(self, x: Features, label: bytes) -> float:
        """Process one step. Callers use the returned score only if `label` is NO_LABEL."""

    def register_features(self, collector: FeatureTypeCollector) -> None:
        """Add the features that this learner reads to `collector`."""

    def set_schema(self, schema: Schema) -> None:
        """Set the schema that encodes this learner's rows. All the learners of a stream share one schema."""
        self._schema = schema
        self._read_dict: Callable[[Features], bytes] | None = None  # built from the first dict

    def _set_own_schema(self) -> None:
        collector = FeatureTypeCollector()
        self.register_features(collector)
        self.set_schema(collector.build_schema())

    def predict_one(self, x: Features, **kwargs: Any) -> bool:
        vote = self._process_one(x, NO_LABEL) > 0.5
        if type(x) is TrackedFeatures:
            self._served_votes.add_vote(x, vote)
        return vote

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        score = self._process_one(x, NO_LABEL)
        if type(x) is TrackedFeatures:
            self._served_votes.add_vote(x, score > 0.5)
        return {False: 1 - score, True: score}

    def learn_one(self, x: Features, y: Any, w: float = UNIT_WEIGHT) -> None:
        """Learn an example with the sample weight `w`. A weight of 0 skips it."""
        if w != UNIT_WEIGHT or type(x) is TrackedFeatures:
            self._learn_weighted_or_tracked(x, y, w)
            return
        try:  # inlining `encode_label` saves the time that the test above takes
            label = LABEL_ENCODINGS[y]
        except KeyError, TypeError:
            raise make_label_error(y) from None
        self._process_one(x, label)

    def _learn_weighted_or_tracked(self, x: Features, y: Any, w: float) -> None:
        label, weights = encode_label(y), self._convert_weights(w, 1)
        served_vote = self._served_votes.take_vote(x) if type(x) is TrackedFeatures else None
        if weights is not None and not weights[0]:
            return
        mistake_count = 0 if served_vote is None else self._get_scalar("mistakes")
        self._process_dict(x, label, weights)
        if served_vote is not None:
            is_positive, is_mistake = label == POSITIVE_LABEL, self._get_scalar("mistakes") > mistake_count
            if (served_vote != is_positive) != is_mistake:
                weight = 1 if weights is None else weights.item()
                costs = [weight * cost for cost in self._compute_mistake_costs(x)]
                self._served_votes.add_flip(served_vote, is_positive, costs)

    def _process_dict(self, x: Features, label: bytes, weights: np.ndarray | None) -> float:
        """Process one step as a batch."""
        rows = np.ndarray((1, self._schema.width), float, self._encode_dict(x))
        return float(self.process_steps(LearnerBatch([x], label, rows, sample_weights=weights)).item())

    def _encode_dict(self, x: Features, prefix: bytes = b"") -> bytes:
        """Return `Schema.encode_row(x, prefix)`, by the compiled reader where possible."""
        if type(x) is dict and not prefix:
            self._read_dict = self._read_dict or build_dict_reader(self._schema, x)
            prefix = self._read_dict(x)
        return self._schema.encode_row(x, prefix) if len(prefix) < 8 * self._schema.width else prefix

    def _compute_mistake_costs(self, x: Features) -> list[float]:
        """Return the cost of a false positive on `x`, then of a false negative, in the unit of `bound`."""
        return [1, 1]

    def _convert_weights(self, w: Any, row_count: int) -> np.ndarray | None:
        weights = None if w is UNIT_WEIGHT else convert_weights(w, row_count)
        if weights is not None and not self.accepts_sample_weights:
            raise InvalidInput(
                f"{type(self).__name__} treats all examples equally, so w must be 1, got "
                f"{weights[weights != 1][0]:g}. The weighted votes, Linear and Boosted accept weights"
            )
        return weights

    def predict_many(self, X: Any) -> Any:
        frame = FrameReader(X)
        return frame.build_series(self._process_frame(frame, None) > 0.5)

    def predict_proba_many(self, X: Any) -> Any:
        frame = FrameReader(X)
        scores = self._process_frame(frame, None)
        return dataframe.to_native_frame({False: 1 - scores, True: scores}, like=frame.narwhals_frame)

    def learn_many(self, X: Any, y: Any, w: Any = UNIT_WEIGHT) -> None:
        """Learn the rows in order, exactly as `learn_one` would. If any row is invalid, none is learnt.

        `w` is one weight, or one for each row. A pandas Series in `y` or `w` is aligned with `X` by index.
        """
        frame, labels = FrameReader(X), encode_labels(align_series("y", y, X))
        if len(labels) != len(frame):
            raise InvalidInput(f"y must have one label for each of X's {len(frame)} rows, got {len(labels)}")
        weights = self._convert_weights(align_series("w", w, X), len(frame))
        if weights is not None:
            labels = np.where(weights > 0, np.frombuffer(labels, np.uint8), UNLABELLED).tobytes()
            weights[weights == 0] = 1  # so that a skipped row has no effect at all
        self._process_frame(frame, labels, weights)

    def _process_frame(
        self, frame: FrameReader, labels: bytes | None, weights: np.ndarray | None = None
    ) -> np.ndarray:
        if not len(frame):
            return np.empty(0)
        (rows, columns), labels = self._encode_frame(frame), labels or NO_LABEL * len(frame)
        return self.process_steps(LearnerBatch(frame, labels, rows, sample_weights=weights, columns=columns))

    def _encode_frame(self, frame: FrameReader) -> EncodedColumns:
        """Return the `rows` and `columns` of a LearnerBatch."""
        return frame.encode_rows(self._schema), None

    def _flush_updates(self) -> None:
        """Learn any examples that `learn_one` has buffered."""

    def _make_scalars(self, **values: float) -> np.ndarray:
        """Return one record that kernels access as `scalars[0].name`, and Python through `_get_scalar`."""
        scalars = np.array([tuple(values.values())], [(name, type(value)) for name, value in values.items()])
        self._scalar_getters |= {name: scalars[name].item for name in values}  # faster than indexing by name
        return scalars

    def _get_scalar(self, name: str) -> Any:
        if self._is_buffering:
            self._flush_updates()
        return self._scalar_getters[name]()

    def dump_state(self) -> SavedState:
        """Return all learnt state, for `load_state` on a learner with the same parameters."""
        return {key: self._get_scalar(key) for key in COUNTER_KEYS} | self._served_votes.dump_state()

    def load_state(self, state: SavedState) -> None:
        """Replace the learnt state with the result of `dump_state`, from this or an earlier release."""
        state = upgrade_estimator_state(state)
        self._counters[0] = tuple(state[key] for key in COUNTER_KEYS)
        self._served_votes.load_state(state)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return a copy that shares no mutable state. It is untrained unless `include_attributes` is set."""
        clone = super().clone(new_params)
        if include_attributes:
            clone.load_state(copy.deepcopy(self.dump_state()))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        return {"format": FORMAT_VERSION, "parameters": parameters, "state": self.dump_state()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        check_pickle_format(pickled["format"])
        self.__init__(**pickled["parameters"])  # type: ignore[misc]
        self.load_state(pickled["state"])
