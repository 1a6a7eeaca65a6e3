"""Validates the arguments of the formulas, and limits the work of exact searches."""

import math
import numbers
import re
import reprlib

from stream_learner.errors import InvalidInput

type ClassSize = int | str  # a hypothesis count, or an expression for a huge one: "3^10+1", "2^2^100"

MAX_COUNT = 10**18
MAX_STEPS = 1_000_000
_POWER_PATTERN = re.compile(r"([1-9][0-9]{0,299}(?:\^[0-9]{1,300}){0,3})(?:\+([0-9]{1,300}))?")


def check_probabilities(**values: float) -> None:
    for name, value in values.items():
        if not (isinstance(value, numbers.Real) and 0 < value < 1):
            raise InvalidInput(f"{name} must be a number above 0 and below 1, got {reprlib.repr(value)}")


def check_counts(minimum: int, /, **values: int) -> None:
    for name, value in values.items():
        if not (isinstance(value, numbers.Integral) and minimum <= value <= MAX_COUNT):
            raise InvalidInput(
                f"{name} must be an integer from {minimum} to 10^18, got {reprlib.repr(value)}"
            )


def compute_log_size(hypotheses: ClassSize) -> float:
    """Return ln |H|. If `hypotheses` is an expression, |H| itself is never computed.

    >>> [f"{compute_log_size(size):.5g}" for size in (973, "3^10+1", "2^2^100")]
    ['6.8804', '10.986', '8.7867e+29']
    """
    if isinstance(hypotheses, numbers.Integral) and int(hypotheses) > 0:
        return math.log(hypotheses)
    match = isinstance(hypotheses, str) and _POWER_PATTERN.fullmatch(hypotheses.replace("**", "^"))
    if not match:
        raise InvalidInput(
            "hypotheses must be a positive integer or a power such as 3^10 or 2^2^100, "
            f"got {reprlib.repr(hypotheses)}"
        )
    base, *exponents = map(float, match[1].split("^"))
    try:
        exponent = 1.0
        for level in reversed(exponents):
            exponent = level**exponent
        logarithm = exponent * math.log(base)
    except OverflowError:
        logarithm = math.inf
    if logarithm > 1e305:
        raise InvalidInput(f"too many hypotheses: ln({hypotheses}) exceeds the limit of 10^305")
    return logarithm + math.log1p(float(match[2] or 0) * math.exp(-logarithm))


class StepBudget:
    """Limits an exponential search by steps and not by time, so that every machine rejects the same input."""

    def __init__(self, search_goal: str, max_steps: int) -> None:
        check_counts(1, max_steps=max_steps)
        self._search_goal, self._max_steps, self._step_count = search_goal, max_steps, 0

    def consume_steps(self, step_count: int) -> None:
        self._step_count += step_count
        if self._step_count > self._max_steps:
            raise InvalidInput(
                f"the exact search for {self._search_goal} exceeds the limit of {self._max_steps:,} steps: "
                "use fewer hypotheses or instances"
            )
