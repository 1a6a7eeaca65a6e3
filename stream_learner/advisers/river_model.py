"""A River classifier as one of a stream's learners."""

import contextlib
import math
import pickle
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from river import base
from river.__version__ import __version__ as RIVER_VERSION

from stream_learner.advisers.calibration import MIN_POSITIVE_RISK
from stream_learner.advisers.column_model import ColumnModel
from stream_learner.advisers.river_builder import build_classifier, get_final_step
from stream_learner.errors import InvalidInput, StateError
from stream_learner.experts.grid import Grid
from stream_learner.features.values import Features
from stream_learner.learners.labels import UNLABELLED
from stream_learner.learners.serialization import SavedState
from stream_learner.learners.step_batch import LearnerBatch


class RiverModel(ColumnModel):
    """A River classifier or pipeline, specified by class and parameters, trained on a grid's features.

    It has no mistake bound: make it an adviser of a learner that has one. If a prediction raises, the score
    is NaN, which votes False. An exception in training changes no score. `error_count` counts both, and
    `last_error` describes the latest.

    Parameters
    ----------
    steps
        Transformers and then a classifier, each as `{"class": ..., "params": {...}}`. A parameter may be
        such a dict too, or a list of them. A class that takes a `seed` gets a fixed one by default.
    grid
        The features. Missing and extremely large numbers are omitted, and categories are one-hot encoded.

    Examples
    --------
    >>> steps = [{"class": "preprocessing.StandardScaler"}, {"class": "linear_model.LogisticRegression"}]
    >>> model = RiverModel(steps, Grid(cuts={"amount": [10, 100]}))
    >>> for amount in [5, 200, 1e200, None] * 50:
    ...     model.learn_one({"amount": amount}, amount == 200)
    >>> model.predict_one({"amount": 300}), model.predict_one({"amount": 8})
    (True, False)
    """

    def __init__(self, steps: Sequence[Mapping[str, Any]], grid: Grid, *, validate: bool = True) -> None:
        if not isinstance(grid, Grid) or not (grid.cuts or any(grid.values.values())):
            raise InvalidInput("a River model needs a non-empty grid: list the features under [features]")
        super().__init__(grid, same=None)
        self.steps = steps
        self._model = build_classifier(steps)
        # Most classifiers predict their most probable label, which saves a call to `predict_one`.
        self._predicts_argmax = type(get_final_step(self._model)).predict_one is base.Classifier.predict_one
        self.validate = validate
        if validate:  # never for a stored spec, which must load even if training crashes the process
            self._validate_parameters()
        # Some models draw a feature's random weights when they first see it, even in a prediction.
        # Initialise every feature now, so that unlabelled steps do not change the state.
        with contextlib.suppress(Exception):
            self._model.predict_one(dict.fromkeys(self._encoder.column_names, 1.0))

    def explain(self) -> dict[str, Any]:
        return {"model": str(self._model)}

    def _predict_and_learn(self, batch: LearnerBatch) -> np.ndarray:
        return np.array(
            list(map(self._process_example, self._encoder.encode_dicts(batch.rows), batch.labels))
        )

    def _process_example(self, x: Features, label: int) -> float:
        try:
            score = self._compute_score(self._model, x)
        except Exception as error:
            self._record_error("predicting", error)
            score = math.nan
        if label != UNLABELLED:
            try:
                self._model.learn_one(x, label == 1)
            except Exception as error:
                self._record_error("learning", error)
        return score

    def _compute_score(self, model: Any, x: Features) -> float:
        try:
            probabilities = model.predict_proba_one(x)
        except NotImplementedError:
            return float(bool(model.predict_one(x)))
        risk = float(probabilities.get(True, 0))
        if math.isnan(risk):
            raise ArithmeticError("the predicted probability is NaN")
        if self._predicts_argmax:
            vote = probabilities and max(probabilities, key=probabilities.get)
        else:
            vote = model.predict_one(x)
        return max(risk, MIN_POSITIVE_RISK) if vote else min(risk, 0.5)

    def _record_error(self, operation: str, error: Exception) -> None:
        self.error_count += 1
        self.last_error = textwrap.shorten(f"{type(error).__name__} in {operation}: {error}", 200)

    def _validate_parameters(self) -> None:
        """River validates few parameters before it uses them, so train a separate model on two examples."""
        model = build_classifier(self.steps)
        rows = np.repeat([[0.0], [1.0]], self._schema.width, axis=1)
        try:
            for x, y in zip(self._encoder.encode_dicts(rows), (False, True), strict=True):
                model.learn_one(x, y)
                self._compute_score(model, x)
        except (TypeError, AttributeError) as error:
            raise InvalidInput(f"the parameters in {self.steps} are invalid: {error}") from None
        except Exception:
            return  # the synthetic examples may be the cause

    def dump_state(self) -> SavedState:
        return super().dump_state() | {"river": RIVER_VERSION, "model": pickle.dumps(self._model, protocol=5)}

    def load_state(self, state: SavedState) -> None:
        """Unpickling can execute arbitrary code, so the caller must authenticate `state` first."""
        saved_version = state["river"]
        remedy = f"Install river=={saved_version}. To upgrade River, first remove this learner from the spec"
        # An old pickle may load in a new release and then behave incorrectly, so only the patch may differ.
        if saved_version.split(".")[:2] != RIVER_VERSION.split(".")[:2]:
            raise StateError(
                f"the model was saved by River {saved_version}, but {RIVER_VERSION} is installed. {remedy}"
            )
        try:
            model = pickle.loads(state["model"])
        except Exception as error:
            raise StateError(f"the saved River model cannot be loaded ({error!r}). {remedy}") from None
        super().load_state(state)
        self._model = model

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        steps = [{"class": "preprocessing.StandardScaler"}, {"class": "linear_model.LogisticRegression"}]
        yield {"steps": steps, "grid": Grid({"empty_server_form_handler": [0.5]}, {"is_popular": [0, 1]})}
