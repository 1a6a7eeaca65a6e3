"""A passive-aggressive linear classifier on standardised features."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learner.advisers.calibration import compute_risk, create_calibration, update_calibration
from stream_learner.advisers.column_model import MAX_EXPLAINED_FEATURES, ColumnModel
from stream_learner.advisers.feature_encoding import FeaturePair, reorder_columns
from stream_learner.errors import InvalidInput
from stream_learner.experts.grid import Grid
from stream_learner.features.values import FeatureName
from stream_learner.jit import compile_kernel, get_entry_point, inline_function
from stream_learner.jit_tuples import STRIDED_VECTOR
from stream_learner.learners.labels import UNLABELLED
from stream_learner.learners.sample_weights import NO_WEIGHTS, get_weight
from stream_learner.learners.serialization import SavedState
from stream_learner.learners.step_batch import LearnerBatch

TABLE_ROWS = ("count", "mean", "variance", "scale", "weight")  # saved in this order


class Linear(ColumnModel):
    """On each label, takes the smallest step that gives a correct margin of 1, with a step size up to `C`.

    Its predictions equal those of River's `StandardScaler() | PAClassifier(C)`. Its probability is a logistic
    function of the margin, fitted online. It has no mistake bound.

    Parameters
    ----------
    grid
        The features. Categories are one-hot encoded, and numbers far outside their thresholds are compressed.
        If None, features are discovered from the training examples.
    same
        Pairs of features. Each adds a column that indicates whether the two are equal.
    C
        The maximum step size. An example's sample weight multiplies it.

    Examples
    --------
    >>> model = Linear(Grid(cuts={"amount": [10, 100]}))
    >>> for amount in [5, 200, 1e200, None] * 50:
    ...     model.learn_one({"amount": amount}, amount == 200)
    >>> model.predict_one({"amount": 300}), model.predict_one({"amount": 8})
    (True, False)

    References
    ----------
    Crammer, Dekel, Keshet, Shalev-Shwartz and Singer (2006), Online passive-aggressive algorithms.
    """

    accepts_sample_weights = True

    def __init__(
        self, grid: Grid | None = None, same: Sequence[FeaturePair] | None = None, C: float = 0.01
    ) -> None:
        if not 0 < C < math.inf:
            raise InvalidInput(f"`C` must be a finite number above 0, got {C!r}")
        self.C = C
        self._column_names: list[FeatureName] = []
        self._table = np.zeros((len(TABLE_ROWS), 0))  # has one column for each of `_column_names`
        self._intercept, self._calibration = np.zeros(1), create_calibration()
        super().__init__(grid, same)

    @property
    def weights(self) -> dict[FeatureName, float]:
        """The change in the margin for one standard deviation of each column."""
        return dict(zip(self._column_names, self._table[TABLE_ROWS.index("weight")].tolist(), strict=True))

    def explain(self) -> dict[str, Any]:
        largest = sorted(self.weights.items(), key=lambda item: -abs(item[1]))[:MAX_EXPLAINED_FEATURES]
        return {"weights": {str(name): weight for name, weight in largest if weight}}

    def _set_columns(self, column_names: list[FeatureName]) -> None:
        self._table = reorder_columns(self._table, self._column_names, column_names, 0)
        self._column_names, self._scaled_row = column_names, np.empty(len(column_names))

    def _predict_and_learn(self, batch: LearnerBatch) -> np.ndarray:
        risks, weights = np.empty(len(batch.labels)), batch.sample_weights
        if weights is None or batch.sequence_numbers is not None:  # a stream's holdout weights are unused
            weights = NO_WEIGHTS
        state = self._table, self._intercept, self._calibration, self._scaled_row, float(self.C)
        for block, rows in self._encoder.encode_blocks(batch.rows):
            process_rows = get_entry_point(_process_rows, rows, b"", STRIDED_VECTOR, risks, *state)
            process_rows(
                rows, batch.labels[block], np.asarray(weights[block], np.float64), risks[block], *state
            )
        return risks

    def dump_state(self) -> SavedState:
        return super().dump_state() | {
            "columns": self._column_names,
            "table": self._table.tobytes(),
            "intercept": self._intercept.tobytes(),
            "curve": self._calibration.tobytes(),
        }

    def load_state(self, state: SavedState) -> None:
        super().load_state(state)
        self._intercept[:] = np.frombuffer(state["intercept"])
        self._calibration[:] = np.frombuffer(state["curve"], self._calibration.dtype)
        table = np.frombuffer(state["table"]).reshape(len(TABLE_ROWS), len(state["columns"]))
        self._table = reorder_columns(table, state["columns"], self._column_names, 0)


@compile_kernel(allocates=False)
def _process_rows(
    rows: np.ndarray,
    labels: bytes,
    sample_weights: np.ndarray,
    risks: np.ndarray,
    table: np.ndarray,
    intercept: np.ndarray,
    calibration: np.ndarray,
    scaled: np.ndarray,
    C: float,
) -> None:
    """Write each row's risk, and then learn its label if it has one. `scaled` is scratch space."""
    counts, means, variances, scales, weights = table[0], table[1], table[2], table[3], table[4]
    for row in range(len(rows)):
        x, label = rows[row], labels[row]
        margin = intercept[0] + _standardise_row(x, means, scales, weights, scaled)[0]
        risks[row] = compute_risk(calibration[0], margin)
        if label == UNLABELLED:
            continue
        sample_weight = get_weight(sample_weights, row)
        update_calibration(calibration[0], margin, label, sample_weight)
        for column in range(len(x)):  # Welford's algorithm, with no branch, so that it vectorises
            value, old_mean, old_variance, old_scale = (
                x[column],
                means[column],
                variances[column],
                scales[column],
            )
            is_present = not math.isnan(value)
            counts[column] = count = counts[column] + (1.0 if is_present else 0.0)
            mean = old_mean + (value - old_mean) / count
            variance = old_variance + ((value - old_mean) * (value - mean) - old_variance) / count
            scale = 1 / math.sqrt(variance) if variance > 0 else 0.0
            means[column] = mean if is_present else old_mean
            variances[column] = variance if is_present else old_variance
            scales[column] = scale if is_present else old_scale
        dot_product, squared_norm = _standardise_row(x, means, scales, weights, scaled)
        sign = 1.0 if label else -1.0
        loss = 1 - sign * (intercept[0] + dot_product)
        if loss > 0 and squared_norm > 0:
            step = sign * min(C * sample_weight, loss / squared_norm)
            intercept[0] += step
            for column in range(len(x)):
                weights[column] += step * scaled[column]


@inline_function
def _standardise_row(
    x: np.ndarray, means: np.ndarray, scales: np.ndarray, weights: np.ndarray, scaled: np.ndarray
) -> tuple[float, float]:
    """Fill `scaled`, with 0 where missing. Return its dot product with `weights`, and its squared norm."""
    dot_product = squared_norm = 0.0
    for column in range(len(x)):
        scaled[column] = 0.0 if math.isnan(x[column]) else (x[column] - means[column]) * scales[column]
        dot_product += weights[column] * scaled[column]
        squared_norm += scaled[column] ** 2
    return dot_product, squared_norm
