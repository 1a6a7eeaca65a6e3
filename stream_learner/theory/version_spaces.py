"""The hypotheses of a pool that fit some examples, and their true errors under a finite distribution."""

import math
from collections.abc import Iterable

lazy import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.theory.validation import check_probabilities
from stream_learner.theory.vote_tables import collect_instances, tabulate_examples, tabulate_votes
lazy from stream_learner.experts.pool import Expert, Experts
lazy from stream_learner.features.values import Features


def version_space(experts: Experts, examples: Iterable[tuple[Features, object]]) -> list[Expert]:
    """Return the experts that classify every (x, y) in `examples` correctly.

    >>> version_space(["a > 1", "a > 2", "a > 3"], [({"a": 3}, True)])
    ['a > 1', 'a > 2']
    """
    pool, votes, labels = tabulate_examples(experts, examples)
    return [pool[index] for index in (labels == votes.T).all(axis=1).nonzero()[0]]


def true_errors(
    experts: Experts, target: Expert, instances: Iterable[Features], weights: Iterable[float] | None = None
) -> list[float]:
    """Return each expert's probability of disagreeing with `target`. `weights` defaults to uniform."""
    xs = collect_instances(instances)
    masses = np.array([1] * len(xs) if weights is None else collect_instances(weights))
    if masses.shape != (len(xs),) or masses.dtype.kind not in "biuf" or not (masses >= 0).all():
        raise InvalidInput(f"weights must be {len(xs)} non-negative numbers, one an instance, got {masses}")
    if not 0 < (total_mass := sum(map(float, masses))) < math.inf:
        raise InvalidInput(f"weights must have a positive, finite sum over the instances, got {total_mass}")
    is_wrong = tabulate_votes(experts, xs)[1] != tabulate_votes([target], xs)[1]
    return [float(mass) / total_mass for mass in np.einsum("x,xh->h", masses.astype(float), is_wrong)]


def is_exhausted(
    space: Experts,
    target: Expert,
    instances: Iterable[Features],
    epsilon: float,
    weights: Iterable[float] | None = None,
) -> bool:
    """Return whether every member of `space` has a true error below `epsilon`, beyond rounding error."""
    check_probabilities(epsilon=epsilon)
    max_error = max(true_errors(space, target, instances, weights), default=0)
    return max_error < epsilon and not math.isclose(max_error, epsilon)
