"""Online Platt scaling: converts a margin to a probability, with a logistic curve fitted to the labels."""

import math
from typing import Any

import numpy as np

from stream_learner.jit import inline_function

# The last three fields are the accumulated Hessian of the log loss. Saved state has this byte layout.
CALIBRATION_DTYPE = np.dtype(
    [(name, "<f8") for name in ("slope", "offset", "hessian_slope", "hessian_mixed", "hessian_offset")]
)
MAX_HESSIAN = 200  # beyond this, old labels are discounted, so that the curve tracks the changing margins
MAX_WEIGHT = 20.0  # a sample weight near MAX_HESSIAN would make the Newton steps diverge
MAX_MARGIN = 3  # margins are clipped to this in an update
MIN_POSITIVE_RISK = math.nextafter(0.5, 1)


def create_calibration() -> np.ndarray:
    return np.array([(1, 0, 0, 0, 0)], CALIBRATION_DTYPE)


@inline_function
def _evaluate_logistic(curve: Any, margin: float) -> float:
    return 1 / (1 + math.exp(-curve.slope * margin - curve.offset))


@inline_function
def compute_risk(curve: Any, margin: float) -> float:
    """Return a probability that exceeds 0.5 exactly if `margin` > 0, so calibration changes no prediction."""
    risk = _evaluate_logistic(curve, margin)
    return max(risk, MIN_POSITIVE_RISK) if margin > 0 else min(risk, 0.5)


@inline_function
def update_calibration(curve: Any, margin: float, label: int, weight: float) -> None:
    """Take one Newton step on the log loss."""
    margin = min(max(margin, -MAX_MARGIN), MAX_MARGIN)
    risk = _evaluate_logistic(curve, margin)
    weight = min(weight, MAX_WEIGHT)
    variance = weight * risk * (1 - risk)
    decay = min(1.0, MAX_HESSIAN / (curve.hessian_offset + variance))
    curve.hessian_slope = decay * (curve.hessian_slope + variance * margin**2)
    curve.hessian_mixed = decay * (curve.hessian_mixed + variance * margin)
    curve.hessian_offset = decay * (curve.hessian_offset + variance)
    # Damping the diagonal keeps the steps short while there are few labels.
    damped_slope, damped_offset = curve.hessian_slope + 1, curve.hessian_offset + 1
    step = weight * (label - risk) / (damped_slope * damped_offset - curve.hessian_mixed**2)
    curve.slope = max(curve.slope + step * (damped_offset * margin - curve.hessian_mixed), 0.01)
    curve.offset += step * (damped_slope - curve.hessian_mixed * margin)
