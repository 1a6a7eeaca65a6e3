"""Builds a River classifier from plain data, using only an allowlist of River's own classes."""

import importlib
import inspect
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from river import base, compose

from stream_learner.errors import InvalidInput
from stream_learner.learners.labels import POSITIVE_LABEL, encode_label

DEFAULT_SEED = 42
DEFAULT_TREE_DEPTH = 50  # a tree with some hundreds of levels cannot be pickled
MAX_NESTING_DEPTH = 16
# No class in these modules reads a file or downloads data.
ALLOWED_MODULES = {
    *("compose", "drift", "drift.binary", "dummy", "ensemble", "facto", "feature_extraction"),
    *("feature_selection", "forest", "imblearn", "linear_model", "metrics", "model_selection", "multiclass"),
    *("naive_bayes", "neighbors", "optim", "optim.initializers", "optim.losses", "optim.schedulers"),
    *("preprocessing", "stats", "tree", "tree.splitter"),
}
_NOT_REPRODUCIBLE = "a prediction changes its state, so its predictions cannot be reproduced after a crash"
REJECTION_REASONS = {
    "compose.FuncTransformer": "it runs a function",
    "compose.Select": "the order of its output differs between processes; use compose.Discard",
    "feature_extraction.RandomTreesEmbedding": _NOT_REPRODUCIBLE,
    "feature_selection.PoissonInclusion": _NOT_REPRODUCIBLE,
    "neighbors.SWINN": f"{_NOT_REPRODUCIBLE}; use neighbors.LazySearch",
    "preprocessing.LDA": _NOT_REPRODUCIBLE,
}


class ComponentSpec(msgspec.Struct, forbid_unknown_fields=True):
    class_path: str = msgspec.field(name="class")
    params: dict[str, Any] = {}


def build_classifier(steps: Sequence[Mapping[str, Any]]) -> Any:
    """Return the classifier of the last step, in a pipeline if transformers precede it."""
    if not isinstance(steps, list | tuple) or not steps:
        raise InvalidInput(
            'steps must be a list such as [{"class": "linear_model.LogisticRegression"}], '
            f"got {reprlib.repr(steps)}"
        )
    *transformers, classifier = components = [_build_component(step, depth=0) for step in steps]
    for step, transformer in zip(steps, transformers, strict=False):
        if not hasattr(transformer, "transform_one"):
            raise InvalidInput(f"every step but the last must be a transformer, got {step['class']}")
    if not isinstance(get_final_step(classifier), base.Classifier):
        raise InvalidInput(f"the last step must be a classifier, got {steps[-1]['class']}")
    try:
        return compose.Pipeline(*components) if transformers else classifier
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"steps do not form a valid pipeline: {error}") from None


def get_final_step(model: Any) -> Any:
    return get_final_step(model[-1]) if isinstance(model, compose.Pipeline) and len(model) else model


def _build_component(raw_spec: Any, depth: int) -> Any:
    try:
        spec = msgspec.convert(raw_spec, ComponentSpec)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"step {reprlib.repr(raw_spec)}: {error}") from None
    river_class = _resolve_class(spec.class_path)
    parameters = inspect.signature(river_class).parameters
    arguments = {
        name: _build_argument(value, f"{name} of {spec.class_path}", depth + 1)
        for name, value in spec.params.items()
    }
    if "seed" in parameters and arguments.get("seed") is None:
        arguments["seed"] = DEFAULT_SEED
    is_depth_unlimited = "max_depth" in parameters and parameters["max_depth"].default is None
    if is_depth_unlimited and arguments.get("max_depth") is None:
        arguments["max_depth"] = DEFAULT_TREE_DEPTH
    if "engine" in parameters and arguments.get("engine") is None:
        reason = REJECTION_REASONS["neighbors.SWINN"]
        raise InvalidInput(
            f"{spec.class_path} needs an `engine`. The default, SWINN, cannot be used: {reason}"
        )
    # A variadic parameter, such as Pipeline's *steps, is specified as a list under its name.
    variadic_name = next((name for name, item in parameters.items() if item.kind is item.VAR_POSITIONAL), "")
    positional_arguments = arguments.pop(variadic_name, []) if variadic_name else []
    try:
        if "desired_dist" in arguments:  # its keys are labels, but TOML and JSON keys are strings
            distribution = arguments["desired_dist"].items()
            arguments["desired_dist"] = {encode_label(y) == POSITIVE_LABEL: rate for y, rate in distribution}
        if not isinstance(positional_arguments, list):
            raise TypeError(f"expected a list for {variadic_name}, got {positional_arguments!r}")
        return river_class(*positional_arguments, **arguments)
    except Exception as error:
        raise InvalidInput(f"{spec.class_path} rejects params {reprlib.repr(spec.params)}: {error}") from None


def _resolve_class(class_path: str) -> Any:
    relative_path = class_path.removeprefix("river.")
    if relative_path in REJECTION_REASONS:
        raise InvalidInput(f"{relative_path} cannot be used: {REJECTION_REASONS[relative_path]}")
    module_name, _, class_name = relative_path.rpartition(".")
    if module_name in ALLOWED_MODULES:
        river_class = getattr(importlib.import_module(f"river.{module_name}"), class_name, None)
        if inspect.isclass(river_class) and issubclass(river_class, base.Base):
            return river_class
    raise InvalidInput(
        f"{class_path[:100]!r} is not a supported River class. "
        f"Use a class from one of: {', '.join(sorted(ALLOWED_MODULES))}"
    )


def _build_argument(value: Any, location: str, depth: int) -> Any:
    if depth > MAX_NESTING_DEPTH:
        raise InvalidInput(f"{location} is nested more than {MAX_NESTING_DEPTH} levels deep")
    match value:
        case dict() if "class" in value:
            return _build_component(value, depth)
        case dict():
            return {key: _build_argument(item, location, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [_build_argument(item, location, depth + 1) for item in value]
        case str() | int() | float() | None:
            return value
    raise InvalidInput(f"{location} must be plain data or a class and its params, got {reprlib.repr(value)}")
