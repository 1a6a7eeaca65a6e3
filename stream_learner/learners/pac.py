"""PAC statements about a learner that is still running. Each holds at all times with probability 1 − δ.

The i-th run or hypothesis is allocated the fraction 1/(i(i+1)) of δ, and those fractions sum to 1.
"""

import math
import numbers

from msgspec import Struct

from stream_learner.errors import InvalidInput

IID_ASSUMPTION = (
    "The labelled examples are independent and identically distributed. "
    "Drift breaks this, and so does a delay that depends on the label."
)


class PacStatement(Struct, frozen=True):
    """With probability 1 − delta, `subject`, which fits `examples` examples, has true error ≤ epsilon."""

    epsilon: float
    delta: float
    examples: int
    subject: str
    assumption: str


def compute_pac_bound(subject: str, union_size: int, example_count: int, delta: float) -> PacStatement | None:
    """Return the union bound ε = ln(union_size / delta) / example_count, or None unless ε < 1."""
    if not (isinstance(delta, numbers.Real) and 0 < delta < 1):
        raise InvalidInput(f"delta must be a number above 0 and below 1, got {delta!r}")
    epsilon = (math.log(union_size) - math.log(delta)) / example_count if example_count else 1
    return PacStatement(epsilon, delta, example_count, subject, IID_ASSUMPTION) if epsilon < 1 else None
