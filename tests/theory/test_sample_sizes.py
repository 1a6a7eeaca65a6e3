import itertools
import math
import subprocess
import sys
from decimal import Decimal

import pytest

from stream_learner import theory
from stream_learner.errors import InvalidInput


def test_known_results():
    assert theory.sample_size(3**10, epsilon=0.1, delta=0.05) == 140
    assert theory.sample_size(973, 0.1, 0.05) == 99
    assert theory.conjunction_sample_size(10) == 140
    assert (theory.vc_of_intervals(), theory.vc_of_half_spaces(2), theory.vc_of_conjunctions(3)) == (2, 3, 3)


@pytest.mark.parametrize("size", [2, 7])
@pytest.mark.parametrize(("epsilon", "delta"), [(0.12, 0.009), (0.003, 1e-9)])
def test_formulas_match_decimal_arithmetic(size, epsilon, delta):
    exact_epsilon, exact_delta = Decimal(epsilon), Decimal(delta)

    def log2(value):
        return Decimal(value).ln() / Decimal(2).ln()

    expected = {
        theory.sample_size: (size / exact_delta).ln() / exact_epsilon,
        theory.agnostic_sample_size: (size / exact_delta).ln() / (2 * exact_epsilon * exact_epsilon),
        theory.conjunction_sample_size: ((3**size + 1) / exact_delta).ln() / exact_epsilon,
        theory.unbiased_sample_size: (2**2**size / exact_delta).ln() / exact_epsilon,
        theory.vc_sample_size: (4 * log2(2 / exact_delta) + 8 * size * log2(13 / exact_epsilon))
        / exact_epsilon,
        theory.necessary_sample_size: (1 - exact_epsilon) / exact_epsilon * (1 / exact_delta).ln(),
    }
    for formula, examples in expected.items():
        assert formula(size, epsilon, delta) == math.ceil(examples), formula
    assert theory.necessary_sample_size(3201, epsilon, delta) == math.ceil(100 / exact_epsilon)
    assert theory.network_vc_bound(size, 3) == int(6 * size * log2(Decimal(1).exp() * size))


@pytest.mark.parametrize("size", [2, 973, 10**6])
@pytest.mark.parametrize(
    ("compute_sample_size", "compute_error"),
    [
        (theory.sample_size, theory.error_bound),
        (theory.agnostic_sample_size, theory.agnostic_error_bound),
        (theory.vc_sample_size, theory.vc_error_bound),
        (theory.necessary_sample_size, theory.error_lower_bound),
    ],
)
def test_each_inverse_crosses_epsilon_at_the_sample_size(compute_sample_size, compute_error, size):
    examples = compute_sample_size(size, 0.07, 0.003)
    assert compute_error(size, examples, 0.003) <= 0.07 < compute_error(size, examples - 1, 0.003)


def test_failure_probability_crosses_delta_at_the_sample_size():
    assert theory.failure_probability(973, 99) <= 0.05 < theory.failure_probability(973, 98)
    assert theory.failure_probability("2^2^100", 10**6) == theory.error_bound("2^2^100", 10**6) == 1


def test_size_expressions_match_integers():
    for text, size in {"1": 1, "3^1+1": 4, "2**3**2": 512, "2^2^16": 2**2**16}.items():
        assert theory.sample_size(text, 1e-4) == theory.sample_size(size, 1e-4)


def test_sample_size_of_a_doubly_exponential_class():
    assert theory.unbiased_sample_size(1000) == pytest.approx(2**1000 * math.log(2) / 0.1)


def test_lower_bound_holds_on_two_points_where_the_lecture_formula_fails():
    """A learner that memorises fails only if it has not seen a point whose mass is over ε."""
    epsilon, delta = 0.12, 0.009
    sufficient_count = next(
        count for count in itertools.count() if (1 - epsilon) ** count + epsilon**count < delta
    )
    assert theory.necessary_sample_size(2, epsilon, delta) <= sufficient_count < math.log(1 / delta) / epsilon


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        *(
            (theory.sample_size, [size], "hypotheses")
            for size in (0, -1, 2.5, None, "", "0^2", "9^9^9^9", "1e3")
        ),
        *((theory.sample_size, [2, epsilon], "epsilon") for epsilon in (0, 1, math.nan, "0.1", 5e-324)),
        (theory.agnostic_sample_size, [2, 1e-200], "10\\^308"),
        (theory.sample_size, [2, 0.1, math.inf], "delta"),
        (theory.error_bound, [2, 0], "examples"),
        (theory.unbiased_sample_size, [10**18], "too many"),
        (theory.vc_sample_size, [10**400], "dimension"),
        (theory.necessary_sample_size, [1, 0.1, 0.001], "lower bound"),
        (theory.necessary_sample_size, [2, 0.125, 0.001], "lower bound"),
        (theory.error_lower_bound, [2, 10, 0.05], "lower bound"),
        (theory.network_vc_bound, [1, 3], "units"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_invalid_arguments_are_named_in_the_error(formula, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        formula(*arguments)


def test_calculators_do_not_import_numba_numpy_or_river():
    program = (
        "import sys, stream_learner.theory.calculators; print({'numba', 'numpy', 'river'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
