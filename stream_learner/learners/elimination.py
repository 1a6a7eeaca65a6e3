"""The base of Find-S and Halving, which eliminate members of a pool and restart after a contradiction."""

from collections import deque
from typing import Any, ClassVar

import msgspec
import numpy as np

from stream_learner.experts.pool import Experts
from stream_learner.features.tracked_features import TrackedFeatures
from stream_learner.features.values import Features
from stream_learner.jit import inline_function
from stream_learner.learners.kernel_loop import LabelledStep
from stream_learner.learners.labels import LABEL_ENCODINGS, UNLABELLED, make_label_error
from stream_learner.learners.pool_learner import PoolLearner
from stream_learner.learners.sample_weights import UNIT_WEIGHT
from stream_learner.learners.serialization import ExpertIndexMap, SavedState, decode_expert_indices
from stream_learner.learners.step_batch import Example, LearnerBatch
from stream_learner.rules.circuit import SMALL_BLOCK_ROWS


@inline_function
def eliminate_hypotheses(state: Any, votes: np.ndarray, positive_mask: int, step_mask: int) -> None:
    """Remove every survivor whose vote is wrong on any step in `step_mask`."""
    survivors, kept_count = state.survivors, 0
    for index in range(state.scalars[0].survivor_count):
        survivors[np.uint64(kept_count)] = expert = survivors[index]
        kept_count += not (votes[expert] ^ positive_mask) & step_mask
    state.scalars[0].survivor_count = kept_count


@inline_function
def record_contradiction(state: Any, step: LabelledStep) -> None:
    """Record that no hypothesis fits `step`. A restart restores every expert, and does not relearn `step`."""
    scalars = state.scalars[0]
    if scalars.restart or not scalars.contradictions:
        scalars.contradictions += 1
        scalars.contradicted_at = step.label_count
    if scalars.restart:
        scalars.survivor_count = len(state.survivors)
        for expert in range(len(state.survivors)):
            state.survivors[expert] = expert


class EliminationLearner(PoolLearner):
    """The first `scalars.survivor_count` entries of `_state.survivors` are the remaining experts' indices."""

    _saved_scalars: ClassVar = {"contradictions": "contradictions", "last_contradiction": "contradicted_at"}

    def __init__(self, experts: Experts, restart: bool) -> None:
        super().__init__(experts)
        self.restart = restart
        self._contradiction: Example | None = None
        # Updates are buffered, so `learn_one` cannot yet tell whether its example is a contradiction.
        self._recent_examples = deque[tuple[dict[Any, Any], bytes]](maxlen=SMALL_BLOCK_ROWS)
        self._checked_contradiction = 0  # the value of `contradicted_at` when they were last checked

    @property
    def contradiction(self) -> Example | None:
        """The latest example that no hypothesis fitted, if any."""
        self._check_recent_examples()
        return self._contradiction

    @property
    def restarts(self) -> int:
        """The number of restarts. The best hypothesis has made at least this many mistakes."""
        return int(self._get_scalar("contradictions")) if self.restart else 0

    def explain(self) -> dict[str, Any]:
        return {"contradiction": self.contradiction}

    def learn_one(self, x: Features, y: Any, w: float = UNIT_WEIGHT) -> None:
        if w != UNIT_WEIGHT or type(x) is TrackedFeatures:
            self._learn_weighted_or_tracked(x, y, w)
            return
        try:
            label = LABEL_ENCODINGS[y]
        except KeyError, TypeError:
            raise make_label_error(y) from None
        self._process_one(x, label)
        self._recent_examples.append((x.copy() if type(x) is dict else dict(x), label))
        if self._get_contradicted_at() != self._checked_contradiction:
            self._check_recent_examples()

    def process_steps(self, batch: LearnerBatch) -> np.ndarray:
        self._check_recent_examples()
        scores = super().process_steps(batch)
        self._capture_contradiction(batch)
        return scores

    def process_votes(self, batch: LearnerBatch, votes: np.ndarray) -> np.ndarray:
        self._check_recent_examples()
        scores = super().process_votes(batch, votes)
        self._capture_contradiction(batch)
        return scores

    def _check_recent_examples(self) -> None:
        if self._recent_examples:
            features, labels = zip(*self._recent_examples, strict=True)
            self._recent_examples.clear()
            self._capture_contradiction(LearnerBatch(features, b"".join(labels), np.empty((len(labels), 0))))
            self._checked_contradiction = self._get_contradicted_at()

    def _capture_contradiction(self, batch: LearnerBatch) -> None:
        """Store the example of the latest contradiction if it is in `batch`, the latest batch learnt."""
        label_count = len(batch.labels) - batch.labels.count(UNLABELLED)
        contradicted_at = label_count and self._get_scalar("contradicted_at")
        if contradicted_at and (later_label_count := self.labelled - contradicted_at) < label_count:
            labelled_indices = np.flatnonzero(np.frombuffer(batch.labels, np.uint8) != UNLABELLED)
            self._contradiction = batch.get_example(int(labelled_indices[-1 - later_label_count]))

    def _make_survivor_scalars(self, **values: int) -> np.ndarray:
        values |= {"survivor_count": len(self.experts), "restart": int(bool(self.restart))}
        scalars = self._make_scalars(contradictions=0, contradicted_at=0, **values)
        self._get_contradicted_at = scalars["contradicted_at"].item  # without learning the buffered examples
        return scalars

    @property
    def _is_refuted(self) -> bool:
        return not self.restart and bool(self._get_scalar("contradictions"))

    @property
    def _survivor_indices(self) -> np.ndarray:
        return np.asarray(self._state.survivors[: self._get_scalar("survivor_count")])

    def _set_survivors(self, indices: np.ndarray | list[int]) -> None:
        self._state.survivors[: len(indices)], self._state.scalars["survivor_count"] = indices, len(indices)

    def _compute_weights(self) -> np.ndarray:
        survivors = self._survivor_indices
        return np.bincount(survivors, minlength=len(self.experts)) / max(len(survivors), 1)

    def dump_state(self) -> SavedState:
        example = self.contradiction and msgspec.structs.asdict(self.contradiction)
        survivors = self._survivor_indices  # without a grid, Find-S also has literals outside the pool
        survivor_ids = self.experts.expert_ids[survivors[survivors < len(self.experts)]]
        return super().dump_state() | {"alive": survivor_ids.tobytes(), "contradiction": example}

    def _load_pool(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        super()._load_pool(saved, index_map)
        self._set_survivors(np.sort(decode_expert_indices(saved["alive"], self.experts.expert_ids)))
        self._contradiction = saved["contradiction"] and Example(**saved["contradiction"])
        self._recent_examples.clear()
