import decimal
import math
import pickle
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from stream_learner import FixedShare, WeightedMajority
from stream_learner.errors import InvalidInput
from stream_learner.learners.step_batch import LearnerBatch

RULES = [f"v{index} > 0" for index in range(5)]
COSTS = {"false_negative": "amount", "false_positive": "max(5, 0.1 * amount)"}
VOTES = pytest.mark.parametrize("learner_class", [WeightedMajority, FixedShare])


def generate_event(rng, amounts=()):
    amount = rng.choice(amounts) if amounts and rng.random() < 0.1 else 10 * rng.paretovariate(0.8)
    bias = rng.choice([0, 0.2, 0.5, 1])
    return {f"v{index}": float(rng.random() < bias) for index in range(5)} | {"amount": amount}


def generate_examples(seed, count, amounts=()):
    rng = random.Random(seed)
    events = [generate_event(rng, amounts) for _ in range(count)]
    return [(x, bool(x["v1"]) != (rng.random() < 0.1)) for x in events]


def get_cost(x, label):
    return x["amount"] if label else max(5, 0.1 * x["amount"])


@pytest.mark.parametrize("seed", range(10))
def test_weighted_majority_matches_decimal_reference(seed):
    priors = [Decimal("0.6"), *[Decimal("0.1")] * 4]
    model = WeightedMajority(RULES, 0.8, COSTS | {"typical": 40}, {RULES[0]: 0.6})
    with decimal.localcontext(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX):
        eta, losses, dissent, cost = -Decimal("0.8").ln() / 40, [Decimal(0)] * 5, 0, 0
        for x, label in generate_examples(seed, 60):
            weights = [prior * (-eta * loss).exp() for prior, loss in zip(priors, losses, strict=True)]
            votes = [bool(x[f"v{index}"]) for index in range(5)]
            sides = [
                sum(w for w, vote in zip(weights, votes, strict=True) if vote == side) for side in (0, 1)
            ]
            prediction = sides[1] > sides[0]
            assert model.predict_one(x) == prediction
            growth = (eta * Decimal(get_cost(x, not prediction))).exp() - 1
            dissent += (1 + growth * min(sides) / sum(sides)).ln() / eta
            cost += get_cost(x, label) * (prediction != label)
            losses = [
                loss + Decimal(get_cost(x, label)) * (vote != label)
                for loss, vote in zip(losses, votes, strict=True)
            ]
            model.learn_one(x, label)
            bound = min(loss - prior.ln() / eta for loss, prior in zip(losses, priors, strict=True)) + dissent
            assert model.bound == pytest.approx(float(bound), rel=2e-6)
            assert model.cost == pytest.approx(cost)
    assert model.classical_bound is None
    assert model.best_expert.cost == pytest.approx(float(min(losses)))


@pytest.mark.parametrize("seed", range(10))
def test_fixed_share_matches_decimal_reference(seed):
    model = FixedShare(RULES, 0.8, 0.01, costs=COSTS | {"typical": 40})
    with decimal.localcontext(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX):
        eta, alpha, dissent = -Decimal("0.8").ln() / 40, Decimal("0.01"), 0
        weights, paths = [Decimal("0.2")] * 5, [Decimal(5).ln()] * 5
        for x, label in generate_examples(seed, 60):
            votes = [bool(x[f"v{index}"]) for index in range(5)]
            positive = sum(weight for weight, vote in zip(weights, votes, strict=True) if vote)
            assert model.predict_proba_one(x)[True] == pytest.approx(float(positive))
            minority = 0 if len(set(votes)) == 1 else min(positive, 1 - positive)
            dissent += (1 + ((eta * Decimal(get_cost(x, 2 * positive <= 1))).exp() - 1) * minority).ln()
            penalties = [eta * Decimal(get_cost(x, label)) * (vote != label) for vote in votes]
            weights = [weight * (-penalty).exp() for weight, penalty in zip(weights, penalties, strict=True)]
            weights = [(1 - alpha) * weight / sum(weights) + alpha / 5 for weight in weights]
            paths = [path + penalty for path, penalty in zip(paths, penalties, strict=True)]
            paths = [
                min(path - (1 - alpha + alpha / 5).ln(), min(paths) + (5 / alpha).ln()) for path in paths
            ]
            model.learn_one(x, label)
            assert model.bound == pytest.approx(float((min(paths) + dissent) / eta), rel=2e-6)


@VOTES
@pytest.mark.parametrize("amounts", [(), (0, 1e-300, 1e19, 1e150, 1e300)])
def test_bound_holds_with_adversarial_labels_and_pool_edits(learner_class, amounts):
    for seed in range(30):
        rng = random.Random(seed)
        parameters = {
            "beta": rng.choice([0.01, 0.5, 0.98]),
            "costs": COSTS | rng.choice([{}, {"typical": 1e-12}]),
        }
        model, cost = learner_class(RULES[:3], **parameters), 0
        for _ in range(120):
            x = generate_event(rng, amounts)
            label = model.predict_one(x) != (rng.random() < 0.8)
            cost += get_cost(x, label) * (model.predict_one(x) != label)
            model.learn_one(x, label)
            assert cost <= model.bound < math.inf
            if rng.random() < 0.03:
                old, model = model, learner_class(rng.sample(RULES, rng.randint(1, 5)), **parameters)
                model.inherit(old)


@VOTES
def test_unanimous_huge_cost_changes_no_weight_ratio(learner_class):
    model, x = learner_class(RULES[:2], costs=COSTS | {"typical": 10}), {"v0": 1, "v1": 0, "amount": 10}
    model.learn_one(x, True)
    score, dissent = model.predict_proba_one(x)[True], model.dissent
    model.learn_one({"amount": 1e300}, True)
    assert model.predict_proba_one(x)[True] == pytest.approx(score, rel=1e-5)
    assert (model.cost, model.dissent) == (1e300, dissent)


@VOTES
def test_predictions_do_not_depend_on_the_currency_unit(learner_class):
    models = [
        learner_class(RULES, costs={"false_negative": f"{unit} * amount", "false_positive": 7.5 * unit})
        for unit in (1, 1024)
    ]
    for x, label in generate_examples(0, 200):
        assert models[0].predict_proba_one(x) == models[1].predict_proba_one(x)
        for model in models:
            model.learn_one(x, label)
    assert models[1].bound == pytest.approx(1024 * models[0].bound)


@VOTES
def test_state_is_independent_of_batching_and_pickling(learner_class):
    examples = generate_examples(1, 300, amounts=(math.nan, -3, math.inf))
    single, batched = learner_class(RULES, costs=COSTS), learner_class(RULES, costs=COSTS)
    for index, (x, label) in enumerate(examples):
        single.predict_one(x)
        single.learn_one(x, label)
        single = single if index % 70 else pickle.loads(pickle.dumps(single))
    batched.learn_many(pd.DataFrame([x for x, _ in examples]), [label for _, label in examples])
    assert single.dump_state() == batched.dump_state()


def test_missing_and_negative_costs_count_as_the_mean():
    model = WeightedMajority(["False"], costs={"false_negative": "amount"})
    for amount in [None, 10, 30, None, -5, math.inf, 80]:
        model.learn_one({"amount": amount}, True)
    assert model.cost == 1 + 10 + 30 + 3 * 20 + 80


@VOTES
@pytest.mark.parametrize("costs", [None, {"false_negative": 3}, COSTS])
def test_sample_weights_scale_the_cost_and_keep_the_bound(learner_class, costs):
    rng, examples = random.Random(0), generate_examples(2, 150)
    weights = np.array([1 if index < 40 else rng.choice([0, 0.3, 1, 25]) for index in range(150)], float)
    single, batched, cost = learner_class(RULES, costs=costs), learner_class(RULES, costs=costs), 0

    def learn_examples(model, start, stop):
        features, labels = zip(*examples[start:stop], strict=True)
        batch = LearnerBatch.from_dicts(features, bytes(labels), model._schema)
        batch.sample_weights = weights[start:stop]
        return model.process_steps(batch)

    for index, (x, label) in enumerate(examples):
        unit_cost = get_cost(x, label) if costs is COSTS else 3 if costs and label else 1
        cost += weights[index] * unit_cost * ((learn_examples(single, index, index + 1)[0] > 0.5) != label)
        assert single.cost == pytest.approx(cost)
        assert cost <= single.bound
    learn_examples(batched, 0, 150)
    assert pickle.loads(pickle.dumps(single)).dump_state() == batched.dump_state()


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"false_negative": "amount +"}, "costs: false_negative: expression 'amount \\+': invalid syntax"),
        ({"false_negative": "amount > 5"}, "expected a number or arithmetic"),
        ({"false_negative": "log(amount)"}, "not part of the rule language"),
        ({"false_positive": "5 / 0"}, "false_positive: expected a finite cost .* which is nan"),
        ({"false_positive": "2 - 3"}, "at least 0, got '2 - 3', which is -1"),
        ({"false_positive": -0.5}, "at least 0, got -0.5"),
        ({"false_positive": math.inf}, "finite"),
        ({"false_positive": 0.0, "false_negative": "0"}, "got 0 for both"),
        ({"typical": 0}, "typical"),
    ],
)
@VOTES
def test_invalid_costs_are_rejected_with_their_cause(learner_class, costs, message):
    with pytest.raises(InvalidInput, match=message):
        learner_class(RULES, costs=costs)
