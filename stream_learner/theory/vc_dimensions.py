"""VC dimensions in closed form. `ConceptClass` computes the VC dimension of any small finite class."""

import math

from stream_learner.theory.validation import check_counts


def vc_of_intervals(intervals: int = 1) -> int:
    """Return 2 for an interval of the real line, and 2n for a union of up to n of them."""
    check_counts(1, intervals=intervals)
    return 2 * intervals


def vc_of_half_spaces(inputs: int) -> int:
    """Return r + 1, for a perceptron with r inputs."""
    check_counts(1, inputs=inputs)
    return inputs + 1


def vc_of_conjunctions(variables: int) -> int:
    """Return n, for n boolean variables. With "always false", one variable shatters both of its values."""
    check_counts(1, variables=variables)
    return max(variables, 2)


def vc_of_power_set(instances: int) -> int:
    """Return |X|, for the class of all subsets of X."""
    check_counts(0, instances=instances)
    return instances


def network_vc_bound(units: int, unit_dimension: int) -> int:
    """Return ⌊2ds log₂(es)⌋, an upper bound for a layered network of s threshold units of VC dimension d.

    >>> network_vc_bound(10, vc_of_half_spaces(4))
    476
    """
    check_counts(2, units=units)
    check_counts(1, unit_dimension=unit_dimension)
    return math.floor(2 * unit_dimension * units * math.log2(math.e * units))
