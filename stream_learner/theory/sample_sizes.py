"""Sample sizes for a true error below ε with probability 1 − δ on i.i.d. examples, and their inverses."""

import math

from stream_learner.errors import InvalidInput
from stream_learner.theory.validation import ClassSize, check_counts, check_probabilities, compute_log_size


def sample_size(hypotheses: ClassSize, epsilon: float = 0.1, delta: float = 0.05) -> int:
    """Return (ln |H| + ln(1/δ)) / ε, which suffices for any consistent learner.

    >>> sample_size(3**10, epsilon=0.1, delta=0.05)
    140
    """
    check_probabilities(epsilon=epsilon)
    return _round_sample_size(_compute_log_union_bound(hypotheses, delta) / epsilon)


def error_bound(hypotheses: ClassSize, examples: int, delta: float = 0.05) -> float:
    """Return the ε at which `sample_size` equals `examples`. Like every inverse, it is at most 1."""
    check_counts(1, examples=examples)
    return min(1.0, _compute_log_union_bound(hypotheses, delta) / examples)


def failure_probability(hypotheses: ClassSize, examples: int, epsilon: float = 0.1) -> float:
    """Return min(1, |H| e^(−εm)), a bound on the probability that the version space is not ε-exhausted."""
    check_counts(0, examples=examples)
    check_probabilities(epsilon=epsilon)
    return math.exp(min(0.0, compute_log_size(hypotheses) - epsilon * examples))


def agnostic_sample_size(hypotheses: ClassSize, epsilon: float = 0.1, delta: float = 0.05) -> int:
    """Return (ln |H| + ln(1/δ)) / 2ε², which suffices for every true error ≤ training error + ε."""
    check_probabilities(epsilon=epsilon)
    return _round_sample_size(_compute_log_union_bound(hypotheses, delta) / (2 * epsilon) / epsilon)


def agnostic_error_bound(hypotheses: ClassSize, examples: int, delta: float = 0.05) -> float:
    """Return the ε at which `agnostic_sample_size` equals `examples`."""
    check_counts(1, examples=examples)
    return min(1.0, math.sqrt(_compute_log_union_bound(hypotheses, delta) / (2 * examples)))


def count_conjunctions(variables: int) -> ClassSize:
    """Return 3ⁿ + 1: each variable is required, negated or absent, and one conjunction is always false."""
    check_counts(1, variables=variables)
    return f"3^{variables}+1"


def count_boolean_functions(variables: int) -> ClassSize:
    """Return 2^(2ⁿ), the number of functions of n boolean variables."""
    check_counts(1, variables=variables)
    return f"2^2^{variables}"


def conjunction_sample_size(variables: int, epsilon: float = 0.1, delta: float = 0.05) -> int:
    """Return `sample_size` for conjunctions of n boolean variables."""
    return sample_size(count_conjunctions(variables), epsilon, delta)


def unbiased_sample_size(variables: int, epsilon: float = 0.1, delta: float = 0.05) -> int:
    """Return `sample_size` for every function of n boolean variables."""
    return sample_size(count_boolean_functions(variables), epsilon, delta)


def vc_sample_size(dimension: int, epsilon: float = 0.1, delta: float = 0.05) -> int:
    """Return (4 log₂(2/δ) + 8 VC(H) log₂(13/ε)) / ε, which suffices for a consistent learner on any H."""
    check_counts(0, dimension=dimension)
    check_probabilities(epsilon=epsilon, delta=delta)
    return _round_sample_size(_compute_vc_sample_size(dimension, epsilon, delta))


def vc_error_bound(dimension: int, examples: int, delta: float = 0.05) -> float:
    """Return the ε at which `vc_sample_size` equals `examples`, found by bisection."""
    check_counts(0, dimension=dimension)
    check_counts(1, examples=examples)
    check_probabilities(delta=delta)
    lower, upper = 0.0, 1.0
    while lower < (middle := (lower + upper) / 2) < upper:
        is_sufficient = _compute_vc_sample_size(dimension, middle, delta) <= examples
        lower, upper = (lower, middle) if is_sufficient else (middle, upper)
    return upper


def is_lower_bound_valid(dimension: int, delta: float, epsilon: float = 0.0) -> bool:
    return dimension >= 2 and epsilon < 1 / 8 and delta < 1 / 100


def necessary_sample_size(dimension: int, epsilon: float, delta: float) -> int:
    """Return max((1−ε) ln(1/δ), (VC(C) − 1)/32) / ε. With fewer, any learner fails on some distribution."""
    check_probabilities(epsilon=epsilon)
    _check_lower_bound_arguments(dimension, delta, epsilon)
    return _round_sample_size(max((1 - epsilon) * -math.log(delta), (dimension - 1) / 32) / epsilon)


def error_lower_bound(dimension: int, examples: int, delta: float) -> float:
    """Return a lower bound on the ε that any learner can guarantee. The theorem holds only up to 1/8."""
    check_counts(1, examples=examples)
    _check_lower_bound_arguments(dimension, delta)
    confidence_term = -math.log(delta) / (examples - math.log(delta))
    return min(1 / 8, max(confidence_term, (dimension - 1) / (32 * examples)))


def _compute_log_union_bound(hypotheses: ClassSize, delta: float) -> float:
    check_probabilities(delta=delta)
    return compute_log_size(hypotheses) - math.log(delta)


def _compute_vc_sample_size(dimension: int, epsilon: float, delta: float) -> float:
    return (4 * (1 - math.log2(delta)) + 8 * dimension * (math.log2(13) - math.log2(epsilon))) / epsilon


def _check_lower_bound_arguments(dimension: int, delta: float, epsilon: float = 0.0) -> None:
    check_counts(0, dimension=dimension)
    check_probabilities(delta=delta)
    if not is_lower_bound_valid(dimension, delta, epsilon):
        raise InvalidInput(
            "the lower bound needs dimension >= 2, epsilon < 1/8 and delta < 1/100, "
            f"got {dimension=}, {epsilon=}, {delta=}"
        )


def _round_sample_size(examples: float) -> int:
    if math.isinf(examples):
        raise InvalidInput("the sample size exceeds 10^308: increase epsilon, or use fewer hypotheses")
    return math.ceil(examples)
