"""The five algorithms in plain Python and exact arithmetic. They share no code with the product."""

import math
import random
from fractions import Fraction

GRID_CUTS = {"a": [-1, 0, 1], "b": [0.5]}
GRID_VALUES = {"c": ["x", "y"]}
ROUNDING_ALLOWANCE = 1 + 1e-6


def evaluate_rule(rule, x):
    """Evaluate a conjunction of a grid's tests. A test of a missing feature is false."""
    return all(
        test == "True" or (test != "False" and x.get(test.split()[0]) is not None and eval(test, {}, x))
        for test in rule.split(" and ")
    )


def generate_examples(seed, count, noise=0.1):
    """Yield (x, y) pairs labelled by a conjunction. Each label is flipped with probability `noise`."""
    rng = random.Random(seed)
    for _ in range(count):
        x = {"a": round(rng.gauss(0, 1), 1), "b": rng.random(), "c": rng.choice("xxyz")}
        if rng.random() < 0.15:
            del x[rng.choice("abc")]
        yield x, evaluate_rule("a > 0 and c == 'x'", x) != (rng.random() < noise)


class WeightedVoteBounds:
    """The classical and tight bounds, from a subclass's `potential`.

    `potential` is ln(1 / prior) + η × loss for the best comparator, with the loss in units of `max_cost`.
    """

    dissent, max_cost = 0.0, 1

    def add_dissent(self, positive_weight, negative_weight, prediction_cost=1):
        minority_fraction = min(positive_weight, negative_weight) / (positive_weight + negative_weight)
        growth = self.beta ** (-prediction_cost / self.max_cost) - 1
        self.dissent += math.log1p(growth * minority_fraction) / -math.log(self.beta)

    @property
    def classical_bound(self):
        return self.max_cost * self.potential / math.log(2 / (1 + self.beta)) * ROUNDING_ALLOWANCE

    @property
    def tight_bound(self):
        return self.max_cost * (self.potential / -math.log(self.beta) + self.dissent) * ROUNDING_ALLOWANCE

    @property
    def bound(self):
        return min(self.classical_bound, self.tight_bound)


class ReferenceWeightedMajority(WeightedVoteBounds):
    def __init__(self, rules, beta=0.5, cost=lambda x, y: 1, max_cost=1):
        self.rules, self.beta, self.get_cost, self.max_cost = rules, beta, cost, max_cost
        self.losses = [0] * len(rules)
        self.precision = 62 - math.ceil(math.log2(len(rules)))
        self.weight_table = {}

    def compute_weight(self, distance):
        """Return the largest integer w with w ** max_cost <= 2 ** (P * max_cost) * beta ** distance."""
        if distance not in self.weight_table:
            limit = 2 ** (self.precision * self.max_cost) * Fraction(self.beta) ** distance
            weight = 0
            for bit in reversed(range(63)):
                if (weight | 1 << bit) ** self.max_cost <= limit:
                    weight |= 1 << bit
            self.weight_table[distance] = weight
        return self.weight_table[distance]

    def collect_votes(self, x):
        return [rule(x) if callable(rule) else evaluate_rule(rule, x) for rule in self.rules]

    def sum_weights(self, x):
        """Return the total weight that votes True and the total weight that votes False."""
        min_loss, totals = min(self.losses), {True: 0, False: 0}
        for vote, loss in zip(self.collect_votes(x), self.losses, strict=True):
            totals[vote] += self.compute_weight(loss - min_loss)
        return totals[True], totals[False]

    def predict_one(self, x):
        positive_weight, negative_weight = self.sum_weights(x)
        return positive_weight > negative_weight

    def learn_one(self, x, y):
        self.add_dissent(*self.sum_weights(x), self.get_cost(x, not self.predict_one(x)))
        for index, vote in enumerate(self.collect_votes(x)):
            self.losses[index] += self.get_cost(x, y) * (vote != y)

    @property
    def potential(self):
        return min(self.losses) * -math.log(self.beta) / self.max_cost + math.log(len(self.rules))


class ReferenceHalving:
    def __init__(self, rules):
        self.rules, self.survivors, self.restarts = rules, rules, 0

    def predict_one(self, x):
        return 2 * sum(evaluate_rule(rule, x) for rule in self.survivors) > len(self.survivors)

    def learn_one(self, x, y):
        self.survivors = [rule for rule in self.survivors if evaluate_rule(rule, x) == y]
        if not self.survivors:
            self.survivors, self.restarts = self.rules, self.restarts + 1

    @property
    def bound(self):
        bound_per_run = math.floor(math.log2(len(self.rules)))
        return self.restarts * (bound_per_run + 1) + bound_per_run


class ReferenceFindS:
    """The bounding box of the positives. With a grid, each value is first replaced by its bin."""

    def __init__(self, cuts=None, values=None):
        self.cuts, self.values = cuts, values
        self.positives, self.restarts, self.feature_names = [], 0, set()

    def get_bin(self, name, x):
        value = x.get(name)
        if value is None or self.cuts is None:
            return value
        if name in self.cuts:
            return sum(value > threshold for threshold in self.cuts[name])
        return value if value in self.values[name] else "other"

    def is_covered(self, name, x):
        x_bin = self.get_bin(name, x)
        positive_bins = {self.get_bin(name, positive) for positive in self.positives}
        if name in (self.cuts or {}) and None not in positive_bins:
            return x_bin is not None and min(positive_bins) <= x_bin <= max(positive_bins)
        return len(positive_bins) > 1 or x_bin in positive_bins

    def predict_one(self, x):
        names = self.feature_names | set(x) if self.cuts is None else [*self.cuts, *self.values]
        return bool(self.positives) and all(self.is_covered(name, x) for name in names)

    def learn_one(self, x, y):
        prediction = self.predict_one(x)
        self.feature_names |= set(x)
        if y and not prediction:
            self.positives.append(x)
        elif prediction and not y:
            self.positives, self.restarts = [], self.restarts + 1

    @property
    def bound(self):
        if self.cuts is None:
            bound_per_run = len(self.feature_names) + 1
        else:
            bound_per_run = sum(len(cuts) + 1 for cuts in self.cuts.values()) + len(self.values) + 1
        return self.restarts * (bound_per_run + 1) + bound_per_run


class ReferenceFixedShare(WeightedVoteBounds):
    """Weights are rounded to 60 digits, because exact fractions double in length with every label."""

    def __init__(self, rules, beta=0.5, alpha=1e-6):
        self.rules, self.beta, self.alpha = rules, beta, alpha
        self.weights, self.path_costs = [Fraction(1, len(rules))] * len(rules), None

    def predict_one(self, x):
        weighted_rules = zip(self.rules, self.weights, strict=True)
        return sum(weight if evaluate_rule(rule, x) else -weight for rule, weight in weighted_rules) > 0

    def learn_one(self, x, y):
        expert_count, beta, alpha = len(self.rules), Fraction(self.beta), Fraction(self.alpha)
        losses = [evaluate_rule(rule, x) != y for rule in self.rules]
        correct_weight = sum(weight for weight, loss in zip(self.weights, losses, strict=True) if not loss)
        self.add_dissent(correct_weight, sum(self.weights) - correct_weight)
        weights = [weight * beta**loss for weight, loss in zip(self.weights, losses, strict=True)]
        scale, increment = (1 - alpha) / sum(weights), alpha / expert_count
        self.weights = [Fraction(round((weight * scale + increment) * 10**60), 10**60) for weight in weights]
        if self.path_costs is None:
            costs = [math.log(expert_count)] * expert_count
        else:
            cost_after_switch = min(self.path_costs) + math.log(expert_count / alpha)
            stay_cost = -math.log(1 - alpha + increment)
            costs = [min(cost + stay_cost, cost_after_switch) for cost in self.path_costs]
        self.path_costs = [cost - math.log(beta) * loss for cost, loss in zip(costs, losses, strict=True)]

    @property
    def potential(self):
        """The product rounds the cost of a switch up to 2**-24 of a mistake: compare with rel=1e-7."""
        return min(self.path_costs or [math.log(len(self.rules))])


class ReferenceWinnow:
    """Stores every positive, so the bound equals the product's only until the product's ring buffer wraps."""

    def __init__(self, rules):
        self.rules, self.weights = rules, [Fraction(1)] * len(rules)
        self.cost_per_rule = math.ceil(math.log2(len(rules)))
        self.false_positives, self.covered_positives = [0] * len(rules), [set() for _ in rules]
        self.positive_count = self.label_count = self.selection_gap = 0
        self.selected, self.next_selection = [], 1

    def find_firing_rules(self, x):
        return [index for index, rule in enumerate(self.rules) if evaluate_rule(rule, x)]

    def predict_one(self, x):
        return sum(self.weights[index] for index in self.find_firing_rules(x)) >= len(self.rules)

    def learn_one(self, x, y):
        is_mistake = self.predict_one(x) != y
        for index in self.find_firing_rules(x):
            if is_mistake:
                self.weights[index] *= 2 if y else Fraction(1, 2)
            if y:
                self.covered_positives[index].add(self.positive_count)
            else:
                self.false_positives[index] += 1
        self.positive_count += y
        self.label_count += 1
        if self.label_count == self.next_selection:
            candidates = [], self.extend_greedily(self.selected), self.extend_greedily(self.add_best_rule([]))
            self.selected = min(candidates, key=self.compute_cost)
            self.selection_gap = min(self.selection_gap + 1 + self.selection_gap // 8, 16_383)
            self.next_selection += self.selection_gap + 1

    def compute_cost(self, selected):
        covered = set().union(*(self.covered_positives[index] for index in selected))
        rule_costs = sum(self.cost_per_rule + self.false_positives[index] for index in selected)
        return self.positive_count - len(covered) + rule_costs

    def add_best_rule(self, selected):
        return min(([*selected, index] for index in range(len(self.rules))), key=self.compute_cost)

    def extend_greedily(self, selected):
        extended = self.add_best_rule(selected)
        is_cheaper = self.compute_cost(extended) < self.compute_cost(selected)
        return self.extend_greedily(extended) if is_cheaper else selected

    @property
    def bound(self):
        return 3 * self.compute_cost(self.selected) + 1
