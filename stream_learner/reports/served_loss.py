"""The loss of the served predictions, rules included, and the values that it can be compared with."""

from typing import NamedTuple

from stream_learner.messages.outputs import Document


class ServedLoss(NamedTuple):
    """All values are in `unit`, on the same labels. `baseline_loss` is the loss of never blocking."""

    unit: str
    loss: float
    bound: float | None
    baseline_loss: float


def get_served_loss(metrics: Document) -> ServedLoss:
    learner, served = metrics["learners"][metrics["serve"]], metrics["served"]
    if served["bound_on"] == "mistakes":
        return ServedLoss("mistakes", served["mistakes"], served["bound"], metrics["positives"])
    bound = served["bound"]
    if bound is None and learner["bound_on"] == "cost" and learner["cost"] == served["cost"]:
        bound = learner["bound"]  # a learner with its own `costs`, to which no rule has added a cost
    return ServedLoss("cost", served["cost"], bound, served["always_negative"])


def uses_stream_costs(metrics: Document) -> bool:
    """Return whether the spec has `[costs]`, which gives every learner a `cost` in the same unit."""
    return "override_cost" in metrics["served"]
