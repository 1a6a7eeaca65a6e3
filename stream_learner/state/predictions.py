"""Builds Prediction documents from record headers."""

import itertools
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from stream_learner.messages.outputs import Action, Prediction
from stream_learner.state.records import RISK_UNITS, Decision, DecisionDetails
from stream_learner.state.spec_versions import SpecVersionState

ACTIONS: list[Action] = ["allow", "review", "block", "block", "allow"]  # by Decision


class Predictions(Struct, frozen=True):
    """The predictions for some events of one spec version. The documents are built only on iteration."""

    ids: list[str]
    headers: np.ndarray
    version: SpecVersionState
    details: dict[int, DecisionDetails]  # by index in `ids`

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Prediction]:
        headers, version = self.headers, self.version
        votes, decisions = headers["votes"].tolist(), headers["decision"].tolist()
        decoded_votes = {bits: version.decode_votes(bits) for bits in set(votes)}
        predictions = list(
            map(
                Prediction,
                self.ids,
                headers["prediction"].tolist(),
                headers["score"].tolist(),
                map(decoded_votes.__getitem__, votes),
                map(ACTIONS.__getitem__, decisions),
                [risk / RISK_UNITS for risk in headers["risk"].tolist()],
            )
        )
        for prediction, decision in itertools.compress(zip(predictions, decisions, strict=True), decisions):
            learner = None if prediction.prediction else version.risk_learner
            prediction.reasons, prediction.holdout = (
                [learner or version.served_learner],
                decision == Decision.HELD_OUT,
            )
        for index, details in self.details.items():
            predictions[index].reasons = details.reasons or predictions[index].reasons
        return iter(predictions)


def build_prediction(
    event_id: str, header: np.ndarray, version: SpecVersionState, details: DecisionDetails | None
) -> Prediction:
    """Build one event's prediction. `header` is an array of one header."""
    return next(iter(Predictions([event_id], header, version, {0: details} if details else {})))
