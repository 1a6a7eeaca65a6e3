"""Mistake bounds of the learners. Each assumes that every label arrives before the next event."""

import math

# Integer weights change a bound by at most 2.3e-7 of itself, at a million experts.
ROUNDING_ALLOWANCE = 1 + 1e-6
MAX_EDIT_GROWTH = 1.25  # adding experts to a pool multiplies its total weight by at most this


def find_s_bound(attributes: int, restarts: int = 0) -> int:
    """Return `attributes` + 1 for each run, plus one for each false positive that caused a restart.

    >>> find_s_bound(6), find_s_bound(6, restarts=2)
    (7, 23)
    """
    return _add_restarts(attributes + 1, restarts)


def halving_bound(hypotheses: int, restarts: int = 0) -> int:
    """Return ⌊log₂ `hypotheses`⌋ for each run, plus one for each label that caused a restart.

    >>> halving_bound(973)
    9
    """
    return _add_restarts(hypotheses.bit_length() - 1, restarts)


def weighted_majority_bound(
    experts: float, best_loss: float, beta: float = 0.5, max_cost: int = 1, edits: int = 0
) -> float:
    """Return (k ln(1/β) + c_max ln n) / ln(2/(1+β)), where n is `experts` and k is `best_loss`.

    If the best expert had the prior p, pass 1/p as `experts`. `edits` counts the edits that added experts.

    >>> round(weighted_majority_bound(4, best_loss=5), 2)
    16.87
    """
    prior_term = math.log(experts) + edits * math.log(MAX_EDIT_GROWTH)
    potential = best_loss * -math.log(beta) + max_cost * prior_term
    return potential / math.log(2 / (1 + beta)) * ROUNDING_ALLOWANCE


def tight_bound(
    experts: float, best_loss: float, dissent: float, beta: float = 0.5, max_cost: int = 1, edits: int = 0
) -> float:
    """Return k + c_max (ln n / ln(1/β) + D), where D is `dissent`: `dissent_of` summed over the labels.

    >>> round(tight_bound(4, best_loss=5, dissent=1.5), 2)
    8.5
    """
    prior_loss = (math.log(experts) + edits * math.log(MAX_EDIT_GROWTH)) / -math.log(beta)
    return (best_loss + max_cost * (prior_loss + dissent)) * ROUNDING_ALLOWANCE


def dissent_of(against: float, beta: float = 0.5, stake: float = 1.0) -> float:
    """Return ln(1 + (β^-s − 1) d) / ln(1/β), where d is the weight fraction `against` the prediction.

    `stake` is s: the cost of the prediction if it is wrong, as a fraction of the maximum cost.

    >>> dissent_of(0), round(dissent_of(0.5), 3)
    (0.0, 0.585)
    """
    eta = -math.log(beta)
    return stake if stake * eta > 700 else math.log1p(math.expm1(stake * eta) * against) / eta


def compute_cost_dissent(log_against: float, cost: float, scale: float) -> float:
    """Return scale × ln(1 + (exp(cost / scale) − 1) d), where `log_against` is ln d. It is at most `cost`.

    This is `dissent_of` for a cost with no upper limit, where exp(cost / scale) can overflow.

    >>> round(compute_cost_dissent(math.log(0.5), cost=1e6, scale=100), 1)
    999930.7
    """
    penalty = cost / scale
    if log_against == -math.inf:
        return 0.0
    if penalty < 40:
        return scale * math.log1p(math.expm1(penalty) * math.exp(log_against))
    exponent = penalty + log_against  # exp(penalty) - 1 now rounds to exp(penalty)
    return cost + scale * log_against if exponent > 40 else scale * math.log1p(math.exp(exponent))


def newcomer_gap(newcomers: int, beta: float, max_cost: int = 1) -> int:
    """Return the loss above the leader's at which `newcomers` experts together have at most ¼ its weight.

    >>> newcomer_gap(1, 0.5), newcomer_gap(3, 0.5)
    (2, 4)
    """
    return math.ceil(max_cost * math.log2(newcomers / (MAX_EDIT_GROWTH - 1)) / -math.log2(beta))


def fixed_share_bound(experts: int, best_loss: float, labels: int, beta: float, alpha: float) -> float:
    """Return Weighted Majority's bound over sequences of experts. Each label adds about α to the potential.

    `best_loss` is the best sequence's mistakes, plus `switch_cost` for each of its switches.

    >>> round(fixed_share_bound(4, 5 + switch_cost(4, 0.5, 0.001), labels=1000, beta=0.5, alpha=0.001), 2)
    48.3
    """
    total_stay_cost = max(labels - 1, 0) * stay_cost(experts, beta, alpha)
    return weighted_majority_bound(experts, best_loss + total_stay_cost, beta)


def stay_cost(experts: int, beta: float, alpha: float) -> float:
    """Return the cost, in mistakes, of keeping the same expert for one label in Fixed Share's bound."""
    return math.log1p(alpha / experts - alpha) / math.log(beta)


def switch_cost(experts: int, beta: float, alpha: float) -> float:
    """Return the cost, in mistakes, of switching experts in Fixed Share's bound, beyond `stay_cost`."""
    return math.log(experts / alpha) / -math.log(beta) - stay_cost(experts, beta, alpha)


def winnow_bound(experts: int, rules: int, errors: int = 0) -> int:
    """Return 3 (r ⌈log₂ n⌉ + A) + 1, against a disjunction of r `rules` out of n `experts`.

    A is `errors`: the positives on which none of the r rules fires, plus each rule's false positives.

    >>> winnow_bound(1024, rules=3), winnow_bound(1024, rules=3, errors=10)
    (91, 121)
    """
    return 3 * (rules * (experts - 1).bit_length() + errors) + 1


def _add_restarts(bound_per_run: int, restarts: int) -> int:
    return restarts * (bound_per_run + 1) + bound_per_run
