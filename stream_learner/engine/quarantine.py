"""A learner that fails is quarantined, so that the stream can continue without it."""

from typing import Any

import msgspec
import numpy as np

from stream_learner.errors import InvalidInput, StateError
from stream_learner.features.values import Features
from stream_learner.learners.base import Learner
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.pipeline.learner_errors import LearnerError
from stream_learner.spec.model import RISK_FEATURE, PoolSpec, Spec, load_spec
from stream_learner.spec.plan import find_kept_learners
from stream_learner.state.store import StateStore, Table


class QuarantinedLearner(Learner):
    """Replaces a failed learner. It votes False, learns nothing and has no bound."""

    def __init__(self, error: LearnerError) -> None:
        super().__init__()
        self.error = error
        remedy = "Remove the learner from the spec, and add it again to restart it"
        self.reason = f"{error.reason}. {remedy}" if error.is_permanent else error.reason

    def explain(self) -> dict[str, Any]:
        return {"set_aside": self.reason}

    def process_steps(self, batch: LearnerBatch) -> np.ndarray:
        return np.zeros(len(batch))

    def _process_one(self, x: Features, label: bytes) -> float:
        return 0


def find_recovery_spec(error: LearnerError, spec: Spec, store: StateStore) -> bytes | None:
    """Return None if `spec` can continue without the failed learner, or else the latest submitted spec.

    Raise StateError if the latest spec needs that learner too.
    """
    if not _is_required(error, spec):
        return None
    (submitted,) = store.get_values(Table.STATE, ["given"])
    if not submitted:  # a replay, whose spec cannot be changed
        raise StateError(f"{error}. The served prediction needs this learner")
    try:
        latest = load_spec(spec.inherit_mature_setting(msgspec.json.decode(submitted)))
    except InvalidInput:
        latest = spec
    if _is_required(error, latest) and error.learner_name in find_kept_learners(spec, latest):
        raise make_stop_error(error)
    return submitted


def make_stop_error(error: LearnerError) -> StateError:
    return StateError(
        f"{error}. The served prediction needs this learner. To continue, send a spec without it: that spec "
        "applies immediately, and keeps the pending events and the other learners"
    )


def strip_traceback(error: LearnerError) -> LearnerError:
    """Return a copy to keep. The original's traceback would keep the failed learners alive."""
    return LearnerError(error.learner_name, error.reason, is_permanent=error.is_permanent)


def _is_required(error: LearnerError, spec: Spec) -> bool:
    """A permanent failure stops only the served learner. A temporary one must not change any decision."""
    if error.is_permanent:
        return error.learner_name == spec.served_learner
    uses_risk = spec.risk or spec.review or any(RISK_FEATURE in rule.when for rule in spec.rules)
    required = {spec.served_learner, spec.risk_learner} if uses_risk else {spec.served_learner}
    for learner in reversed(spec.learners):
        if learner.name in required and isinstance(learner, PoolSpec):
            required.update(learner.advisers)
    return error.learner_name in required
