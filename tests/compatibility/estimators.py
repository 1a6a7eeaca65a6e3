"""Observes unpickled objects through their documented members."""

from river import compose

from stream_learner import Grid, Profiles

ATTRIBUTES = [
    *("mistakes", "cost", "bound", "classical_bound", "tight_bound", "dissent", "best_loss"),
    *("hypothesis", "survivors", "disjunction", "weights"),
]


def describe_classifier(model, x):
    estimator = model[-1] if isinstance(model, compose.Pipeline) else model
    description = {name: getattr(estimator, name) for name in ATTRIBUTES if hasattr(estimator, name)}
    if "survivors" in description:
        description["survivors"] = list(description["survivors"])
    if hasattr(estimator, "leaders"):
        description["leaders"] = [[leader.name, leader.weight] for leader in estimator.leaders()]
    if hasattr(estimator, "contradiction"):
        description["has_contradiction"] = estimator.contradiction is not None
    if hasattr(model, "reasons_one"):
        description["reasons"] = model.reasons_one(x)
    return description


def run_classifier(model, examples):
    initial_state, predictions = describe_classifier(model, examples[0][0]), []
    for x, y in examples:
        predictions.append([model.predict_one(x), model.predict_proba_one(x)[True]])
        model.learn_one(x, y)
    final_state = describe_classifier(model, examples[0][0])
    return {"initial_state": initial_state, "predictions": predictions, "final_state": final_state}


def run_transformer(transformer, examples):
    rows = []
    for x, y in examples:
        rows.append(transformer.transform_one(x))
        transformer.learn_one(x, y)
    return rows


def collect_outputs(instance, examples):
    """Return the outputs of a classifier, transformer, grid or sequence of rules. Models are trained."""
    if isinstance(instance, Profiles):
        return run_transformer(instance, examples)
    if isinstance(instance, Grid):
        return {"rules": list(instance.conjunctions(2)), "left_out": sorted(instance.left_out)}
    if hasattr(instance, "predict_one"):
        return run_classifier(instance, examples)
    return list(instance)
