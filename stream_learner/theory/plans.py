"""The mistake bound and sample sizes of each learner in a spec or a live stream."""

import dataclasses
import math

from stream_learner.learners.pac import IID_ASSUMPTION
from stream_learner.theory.sample_sizes import agnostic_sample_size, sample_size
from stream_learner.theory.validation import check_probabilities
lazy from stream_learner.client.sync_client import Client
lazy from stream_learner.experts.grid import Grid
lazy from stream_learner.learners.base import Learner
lazy from stream_learner.learners.find_s import FindS
lazy from stream_learner.learners.pool_learner import PoolLearner
lazy from stream_learner.spec.builder import LearnerSet
lazy from stream_learner.spec.model import SpecSource, load_spec


@dataclasses.dataclass
class LearnerPlan:
    """`consistent` and `agnostic` are sample sizes, or None unless the class is finite and fixed."""

    kind: str
    experts: int | None
    bound: float | None
    bound_on: str
    labelled: int = 0
    consistent: int | None = None
    agnostic: int | None = None


@dataclasses.dataclass
class Plan:
    epsilon: float
    delta: float
    assumption: str
    learners: dict[str, LearnerPlan]


def plan(spec: SpecSource, epsilon: float = 0.1, delta: float = 0.05) -> Plan:
    """Return each learner's pool size, initial bound, and sample sizes for `epsilon` and `delta`."""
    check_probabilities(epsilon=epsilon, delta=delta)
    learner_set, learner_plans = LearnerSet(load_spec(spec)), {}
    for learner_spec in learner_set.spec.learners:
        learner = learner_set.learners[learner_spec.name]
        bound_on = "cost" if getattr(learner, "costs", None) else "mistakes"
        learner_plan = LearnerPlan(learner_spec.kind, learner.expert_count, learner.bound, bound_on)
        if hypothesis_count := _count_fixed_hypotheses(learner):
            learner_plan.consistent = sample_size(hypothesis_count, epsilon, delta)
            learner_plan.agnostic = agnostic_sample_size(hypothesis_count, epsilon, delta)
        learner_plans[learner_spec.name] = learner_plan
    return Plan(epsilon, delta, IID_ASSUMPTION, learner_plans)


def stream_plan(client: Client, name: str, epsilon: float = 0.1, delta: float = 0.05) -> Plan:
    """Return the plan for the spec of stream `name`, with each learner's current bound and label count."""
    result, learner_metrics = plan(client.spec(name), epsilon, delta), client.metrics(name)["learners"]
    for learner_name in result.learners.keys() & learner_metrics.keys():
        result.learners[learner_name].bound = learner_metrics[learner_name]["bound"]
        result.learners[learner_name].labelled = learner_metrics[learner_name]["labelled"]
    return result


def find_s_hypotheses(grid: Grid) -> int:
    """Return the number of hypotheses that Find-S can represent on `grid`, including "always false".

    A number is constrained to a contiguous range of bins, to missing, or not at all. A category is
    constrained to a listed value, to any unlisted value, to missing, or not at all.
    """
    numeric_count = math.prod(math.comb(len(thresholds) + 2, 2) + 2 for thresholds in grid.cuts.values())
    return numeric_count * math.prod(len(values) + 3 for values in grid.values.values()) + 1


def _count_fixed_hypotheses(learner: Learner) -> int | None:
    if isinstance(learner, FindS):
        return None if learner.grid is None else find_s_hypotheses(learner.grid)
    return learner.expert_count if isinstance(learner, PoolLearner) and learner.experts.is_fixed else None
