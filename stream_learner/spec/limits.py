"""Rejects a spec that is too expensive to build or run, without building any learner."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stream_learner.errors import InvalidInput, RuleError
from stream_learner.experts.grid import Grid
from stream_learner.spec.model import PoolSpec, RiverSpec, Spec

MAX_TESTS = 100_000
MAX_RULES = 100_000
MAX_RULE_CHARACTERS = 5_000_000
MAX_EXPERTS = 4_000_000
MAX_FEATURES = 10_000
MAX_MODELS = 1000
MAX_SIZE = 100_000  # of a window or a table inside a River model
MAX_DEGREE, MAX_TERMS = 10, 100_000  # of polynomial features

# River parameters that multiply a model's work, each with the value that counts as one model.
_MULTIPLIERS = {"n_models": 1, "n_estimators": 1, "code_size": 1, "n_components": 100, "n_factors": 100}
_MULTIPLIERS |= {"lambda_value": 6, "lam": 6, "w": 6}
_DEFAULT_ENSEMBLE_SIZE = 10
_ENSEMBLE_KEYWORDS = ("Bagging", "Boost", "BOLE", "SRP", "ARF", "AMF")
_DEFAULT_DEGREES = {"PolynomialExtender": 2, "HOFMClassifier": 3}
_UNALLOCATED_SIZES = ("n_features", "max_size")  # upper bounds, for which River reserves no memory


def check_spec_limits(spec: Spec, grid: Grid) -> None:
    """Raise InvalidInput if a total over the whole stream exceeds its limit."""
    value_count = sum(map(len, grid.values.values()))
    check_limit(sum(map(len, grid.cuts.values())) + value_count, MAX_TESTS, "cuts and values")
    derived_count = len(spec.distances) + sum(
        (3 + 2 * len(profile.numbers) + len(profile.distinct)) * len(profile.half_lives)
        for profile in spec.profiles
    )
    check_limit(len(spec.features) + derived_count, MAX_FEATURES, "features")
    pools = [learner for learner in spec.learners if isinstance(learner, PoolSpec)]
    pool_rules = [rule for pool in pools for rule in pool.rules]
    check_limit(expert_count := len(pool_rules), MAX_RULES, "rules")
    character_count = sum(map(len, pool_rules)) + sum(len(rule.when) for rule in spec.rules)
    check_limit(character_count, MAX_RULE_CHARACTERS, "characters of rules")
    for length, pool_count in Counter(pool.conjunctions for pool in pools if pool.conjunctions).items():
        with contextlib.suppress(RuleError):  # building the learner raises it again, with the learner's name
            expert_count += pool_count * len(grid.conjunctions(length))
    check_limit(expert_count, MAX_EXPERTS, "experts")
    pipelines = [learner.steps for learner in spec.learners if isinstance(learner, RiverSpec)]
    try:
        check_limit(sum(map(_count_models, pipelines)), MAX_MODELS, "River models, counting ensemble members")
        for steps in pipelines:
            _check_model_sizes(steps, len(grid.cuts) + value_count)
    except RecursionError:
        raise InvalidInput("a River learner's `steps` are nested too deeply") from None


def check_limit(count: float, limit: int, unit: str) -> None:
    if count > limit:
        formatted_count = f"{math.ceil(count):,}" if count < 1e15 else "over 10^15"
        raise InvalidInput(f"the spec has {formatted_count} {unit}, and the limit is {limit:,}")


def _count_models(steps: Any) -> float:
    """Return the work of `steps` in models. A component such as a scaler or a drift detector counts 0.1."""
    model_count = 0.0
    for class_name, params in _find_components(steps):
        if any(keyword in class_name for keyword in _ENSEMBLE_KEYWORDS) and "n_estimators" not in params:
            params = {"n_models": _DEFAULT_ENSEMBLE_SIZE} | params
        factors = (_get_magnitude(params.get(key)) / unit for key, unit in _MULTIPLIERS.items())
        copies = math.prod(max(factor, 1) for factor in factors)
        if isinstance(fractions := params.get("desired_dist"), dict) and fractions:
            # A small fraction for one class makes the sampler repeat the other class.
            copies *= max(0.01 / max(min(map(_get_magnitude, fractions.values())), 1e-9), 1)
        weight = 1 if class_name.endswith(("Classifier", "Regression", "NB")) else 0.1
        model_count += copies * max(_count_models(list(params.values())), weight)
    return model_count


def _check_model_sizes(steps: Any, input_count: int) -> None:
    for class_name, params in _find_components(steps):
        for key, value in params.items():
            if (key.startswith("n_") or key.endswith("size")) and key not in _UNALLOCATED_SIZES:
                check_limit(_get_magnitude(value), MAX_SIZE, f"as {key[:80]} of {class_name[:80]}")
        if class_name in _DEFAULT_DEGREES:
            degree = int(_get_magnitude(params.get("degree", _DEFAULT_DEGREES[class_name])))
            check_limit(degree, MAX_DEGREE, f"as degree of {class_name}")
            input_count = math.comb(input_count + degree, degree)
            check_limit(input_count, MAX_TERMS, f"terms in {class_name}")
        _check_model_sizes(list(params.values()), input_count)


def _find_components(data: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the class name and the parameters of each outermost River component in `data`."""
    if isinstance(data, dict) and "class" in data:
        params = data.get("params")
        yield str(data["class"]).rpartition(".")[2], params if isinstance(params, dict) else {}
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _find_components(item)


def _get_magnitude(value: Any) -> float:
    """Return the absolute value of a number, or 0 for NaN and other types, which River validates."""
    return float(min(abs(value), 1e18)) if isinstance(value, int | float) and value == value else 0
