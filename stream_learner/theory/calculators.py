"""The calculators of the CLI and the HTTP API. Both derive their parameters from these signatures."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

from stream_learner import bounds
from stream_learner.errors import InvalidInput
from stream_learner.theory import sample_sizes, vc_dimensions
from stream_learner.theory.concept_class import ConceptClass, Dimensions
from stream_learner.theory.validation import MAX_COUNT, ClassSize, check_counts

Epsilon = Annotated[float, "The maximum true error."]
Delta = Annotated[float, "The probability of exceeding the maximum true error."]
Examples = Annotated[int, "The number of labelled examples."]
Hypotheses = Annotated[str | None, "The size of the class: a number, or a power such as 3^10 or 2^2^100."]
Conjunctions = Annotated[int | None, "Or: the class is the conjunctions of this many boolean variables."]
Unbiased = Annotated[int | None, "Or: the class is every function of this many boolean variables."]
Dimension = Annotated[int | None, "The VC dimension of the class, instead of its size or as well."]
LearnerKind = Literal["find_s", "halving", "weighted_majority", "fixed_share", "winnow"]

VC_FAMILIES: dict[str, Callable[[int], int]] = {
    "intervals": vc_dimensions.vc_of_intervals,
    "half-spaces": vc_dimensions.vc_of_half_spaces,
    "conjunctions": vc_dimensions.vc_of_conjunctions,
    "power-set": vc_dimensions.vc_of_power_set,
}


@dataclasses.dataclass
class SampleSizes:
    """`consistent` and `agnostic` need the size of the class. The other fields need its VC dimension."""

    consistent: int | None = None
    agnostic: int | None = None
    vc_sufficient: int | None = None
    vc_necessary: int | None = None


@dataclasses.dataclass
class Errors:
    """The epsilon that each sample size formula gives. A value of 1 is a vacuous bound."""

    consistent: float | None = None
    agnostic: float | None = None
    vc_sufficient: float | None = None
    vc_necessary: float | None = None


@dataclasses.dataclass
class Failure:
    probability: float


@dataclasses.dataclass
class VcDimension:
    dimension: int
    exact: bool


@dataclasses.dataclass
class MistakeBound:
    bound: int | float


def calculate_sample_size(
    hypotheses: Hypotheses = None,
    conjunctions: Conjunctions = None,
    unbiased: Unbiased = None,
    vc_dimension: Dimension = None,
    epsilon: Epsilon = 0.1,
    delta: Delta = 0.05,
) -> SampleSizes:
    """The number of labels needed for a true error below epsilon, with probability 1 - delta."""
    result = SampleSizes()
    if vc_dimension is None or (hypotheses, conjunctions, unbiased) != (None, None, None):
        size = _get_class_size(hypotheses, conjunctions, unbiased)
        result.consistent = sample_sizes.sample_size(size, epsilon, delta)
        result.agnostic = sample_sizes.agnostic_sample_size(size, epsilon, delta)
    if vc_dimension is not None:
        result.vc_sufficient = sample_sizes.vc_sample_size(vc_dimension, epsilon, delta)
        if sample_sizes.is_lower_bound_valid(vc_dimension, delta, epsilon):
            result.vc_necessary = sample_sizes.necessary_sample_size(vc_dimension, epsilon, delta)
    return result


def calculate_error(
    examples: Examples,
    hypotheses: Hypotheses = None,
    conjunctions: Conjunctions = None,
    unbiased: Unbiased = None,
    vc_dimension: Dimension = None,
    delta: Delta = 0.05,
) -> Errors:
    """The bound on the true error after a given number of labels, with probability 1 - delta."""
    result = Errors()
    if vc_dimension is None or (hypotheses, conjunctions, unbiased) != (None, None, None):
        size = _get_class_size(hypotheses, conjunctions, unbiased)
        result.consistent = sample_sizes.error_bound(size, examples, delta)
        result.agnostic = sample_sizes.agnostic_error_bound(size, examples, delta)
    if vc_dimension is not None:
        result.vc_sufficient = sample_sizes.vc_error_bound(vc_dimension, examples, delta)
        if sample_sizes.is_lower_bound_valid(vc_dimension, delta):
            result.vc_necessary = sample_sizes.error_lower_bound(vc_dimension, examples, delta)
    return result


def calculate_failure_probability(
    examples: Examples,
    hypotheses: Hypotheses = None,
    conjunctions: Conjunctions = None,
    unbiased: Unbiased = None,
    epsilon: Epsilon = 0.1,
) -> Failure:
    """A bound on the probability that the version space is not epsilon-exhausted."""
    size = _get_class_size(hypotheses, conjunctions, unbiased)
    return Failure(sample_sizes.failure_probability(size, examples, epsilon))


def calculate_vc_dimension(
    family: Annotated[Literal["intervals", "half-spaces", "conjunctions", "power-set"], "The class."],
    n: Annotated[int, "The number of intervals, inputs, variables or instances."],
    units: Annotated[int | None, "Give a bound for a layered network of this many units."] = None,
) -> VcDimension:
    """The VC dimension of a well-known class, or a bound for a network of them."""
    dimension = VC_FAMILIES[family](n)
    if units is None:
        return VcDimension(dimension, exact=True)
    return VcDimension(vc_dimensions.network_vc_bound(units, dimension), exact=False)


def calculate_dimensions(
    concept: Annotated[list[str], "A concept's label for each instance, such as 0110. One for each concept."],
) -> Dimensions:
    """The exact VC dimension, optimal mistake bound and Halving's worst case of a small class."""
    return ConceptClass.from_table(concept).dimensions()


def calculate_mistake_bound(
    learner: Annotated[LearnerKind, "The algorithm."],
    n: Annotated[int, "Attributes for find_s; otherwise the size of the pool."],
    k: Annotated[int, "Restarts for find_s and halving; otherwise the best comparator's errors."] = 0,
    beta: Annotated[float, "The factor applied to the weight of a wrong expert."] = 0.5,
    alpha: Annotated[float, "For fixed_share: the weight redistributed after each label."] = 1e-6,
    switches: Annotated[int, "For fixed_share: the comparator sequence's number of switches."] = 0,
    labels: Annotated[int | None, "Required for fixed_share: the number of labels."] = None,
    rules: Annotated[int, "For winnow: the number of rules in the comparator disjunction."] = 1,
    dissent: Annotated[
        float | None, "For weighted_majority and fixed_share: use the tight bound too."
    ] = None,
) -> MistakeBound:
    """A learner's maximum number of mistakes when each label arrives before the next event."""
    check_counts(1, n=n)
    check_counts(0, k=k, switches=switches, rules=rules)
    if not 1e-100 <= alpha < 1:
        raise InvalidInput(f"alpha must be at least 1e-100 and below 1, got {alpha!r}")
    if not 0 < beta <= 0.9999:
        raise InvalidInput(f"beta must be above 0 and at most 0.9999, got {beta!r}")
    if dissent is not None and not 0 <= dissent <= MAX_COUNT:
        raise InvalidInput(f"dissent must be a number from 0 to 10^18, got {dissent!r}")
    if dissent is not None and learner not in ("weighted_majority", "fixed_share"):
        raise InvalidInput(f"dissent applies only to weighted_majority and fixed_share, got {learner=}")
    match learner:
        case "find_s":
            return MistakeBound(bounds.find_s_bound(n, k))
        case "halving":
            return MistakeBound(bounds.halving_bound(n, k))
        case "weighted_majority":
            return _tighten_bound(bounds.weighted_majority_bound(n, k, beta), n, k, dissent, beta)
        case "fixed_share":
            if labels is None:
                raise InvalidInput("fixed_share needs labels, because its bound grows with their number")
            check_counts(0, labels=labels)
            loss = k + switches * bounds.switch_cost(n, beta, alpha)
            total_loss = loss + max(labels - 1, 0) * bounds.stay_cost(n, beta, alpha)
            classical_bound = bounds.fixed_share_bound(n, loss, labels, beta, alpha)
            return _tighten_bound(classical_bound, n, total_loss, dissent, beta)
        case "winnow":
            return MistakeBound(bounds.winnow_bound(n, rules, k))


def _tighten_bound(
    bound: float, expert_count: int, loss: float, dissent: float | None, beta: float
) -> MistakeBound:
    if dissent is not None:
        bound = min(bound, bounds.tight_bound(expert_count, loss, dissent, beta))
    return MistakeBound(bound)


def _get_class_size(hypotheses: str | None, conjunctions: int | None, unbiased: int | None) -> ClassSize:
    match hypotheses, conjunctions, unbiased:
        case str(size), None, None:
            return size
        case None, int(variables), None:
            return sample_sizes.count_conjunctions(variables)
        case None, None, int(variables):
            return sample_sizes.count_boolean_functions(variables)
    raise InvalidInput("set exactly one of hypotheses, conjunctions and unbiased")


CALCULATORS: dict[str, Callable[..., Any]] = {
    "sample-size": calculate_sample_size,
    "error": calculate_error,
    "failure-probability": calculate_failure_probability,
    "vc-dimension": calculate_vc_dimension,
    "dimensions": calculate_dimensions,
    "mistake-bound": calculate_mistake_bound,
}


def wrap_calculator(
    calculator: Callable[..., Any],
    annotate_help: Callable[[str], object],
    handle_result: Callable[[Any], object] = lambda result: result,
) -> Callable[..., Any]:
    """Adapt `calculator` to Typer or FastAPI: `annotate_help(text)` replaces each parameter's help text."""

    def wrapper(**arguments: Any) -> object:
        return handle_result(calculator(**arguments))

    signature = inspect.signature(calculator)
    parameters = []
    for parameter in signature.parameters.values():
        value_type, help_text = get_args(parameter.annotation)
        parameters.append(parameter.replace(annotation=Annotated[value_type, annotate_help(help_text)]))
    wrapper.__name__, wrapper.__doc__ = calculator.__name__.removeprefix("calculate_"), calculator.__doc__
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return wrapper
