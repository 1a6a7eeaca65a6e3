"""Computational learning theory: mistake bounds, sample sizes, dimensions and version spaces."""

# The formulas must not load numba or River, so this package imports pools and learners lazily.
from stream_learner.bounds import (
    compute_cost_dissent,
    dissent_of,
    find_s_bound,
    fixed_share_bound,
    halving_bound,
    newcomer_gap,
    stay_cost,
    switch_cost,
    tight_bound,
    weighted_majority_bound,
    winnow_bound,
)
from stream_learner.learners.pac import PacStatement
from stream_learner.theory.adversaries import find_s_adversary, force_mistakes
from stream_learner.theory.boundaries import Boundaries, candidate_elimination
from stream_learner.theory.concept_class import ConceptClass, Dimensions
from stream_learner.theory.plans import Plan, find_s_hypotheses, plan, stream_plan
from stream_learner.theory.sample_sizes import (
    agnostic_error_bound,
    agnostic_sample_size,
    conjunction_sample_size,
    error_bound,
    error_lower_bound,
    failure_probability,
    necessary_sample_size,
    sample_size,
    unbiased_sample_size,
    vc_error_bound,
    vc_sample_size,
)
from stream_learner.theory.vc_dimensions import (
    network_vc_bound,
    vc_of_conjunctions,
    vc_of_half_spaces,
    vc_of_intervals,
    vc_of_power_set,
)
from stream_learner.theory.version_spaces import is_exhausted, true_errors, version_space

__all__ = [
    "Boundaries",
    "ConceptClass",
    "Dimensions",
    "PacStatement",
    "Plan",
    "agnostic_error_bound",
    "agnostic_sample_size",
    "candidate_elimination",
    "compute_cost_dissent",
    "conjunction_sample_size",
    "dissent_of",
    "error_bound",
    "error_lower_bound",
    "failure_probability",
    "find_s_adversary",
    "find_s_bound",
    "find_s_hypotheses",
    "fixed_share_bound",
    "force_mistakes",
    "halving_bound",
    "is_exhausted",
    "necessary_sample_size",
    "network_vc_bound",
    "newcomer_gap",
    "plan",
    "sample_size",
    "stay_cost",
    "stream_plan",
    "switch_cost",
    "tight_bound",
    "true_errors",
    "unbiased_sample_size",
    "vc_error_bound",
    "vc_of_conjunctions",
    "vc_of_half_spaces",
    "vc_of_intervals",
    "vc_of_power_set",
    "vc_sample_size",
    "version_space",
    "weighted_majority_bound",
    "winnow_bound",
]
