"""After `Profiles` in a pipeline, a learner reports the mistakes of the predictions that it served."""

import pickle
import random

import pytest
from river import evaluate, metrics, stream

from stream_learner import (
    Boosted,
    FindS,
    FixedShare,
    Grid,
    Halving,
    Linear,
    Profiles,
    WeightedMajority,
    Winnow,
)

CARD = {"name": "card", "by": ["card"], "numbers": ["amount"], "half_lives": ["1h"]}
RULES = ["False", "amount > 30", "amount > 70", "card.count_1h > 2", "card.streak >= 1"]
MODELS = [
    *(model_class(RULES) for model_class in (Halving, WeightedMajority, FixedShare, Winnow)),
    FindS(Grid({"amount": [30, 70]})),
    Linear(),
    Boosted(),
]


def generate_examples(count=240):
    rng = random.Random(0)
    events = [
        {"t": 300 * index, "card": rng.randrange(9), "amount": rng.randrange(99)} for index in range(count)
    ]
    return [(x, (x["amount"] > 70) != (rng.random() < 0.1)) for x in events]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("metric_class", [metrics.Accuracy, metrics.LogLoss])
def test_mistakes_are_those_of_the_served_predictions(model, metric_class):
    pipeline, examples = Profiles([CARD], time="t") | model.clone(), generate_examples()
    steps = evaluate.iter_progressive_val_score(
        examples, pipeline, metric_class(), delay=40, yield_predictions=True
    )
    mistake_count = 0
    for step, (_, y) in zip(steps, examples, strict=True):
        prediction = step["Prediction"]
        mistake_count += (prediction[True] > 0.5 if isinstance(prediction, dict) else prediction) != y
        assert pipeline[-1].mistakes == mistake_count
        assert pipeline[-1].bound is None or mistake_count <= pipeline[-1].bound
    assert pipeline[-1].late_flips > 0


@pytest.mark.parametrize("costs", [{"false_negative": 9}, {"false_negative": "amount", "max": 99}])
def test_cost_is_that_of_the_served_predictions_across_copies(costs):
    pipeline = Profiles([CARD], time="t") | WeightedMajority(["True", *RULES], beta=0.1, costs=costs)
    votes, expected_cost = {}, 0
    for index, x, y in stream.simulate_qa(generate_examples(), None, 40):
        if y is None:
            votes[index] = pipeline.predict_one(x)
            continue
        pipeline.learn_one(x, y)
        false_negative_cost = max(x["amount"], 1) if "max" in costs else 9
        expected_cost += (votes[index] != y) * (false_negative_cost if y else 1)
        assert pipeline[-1].cost == expected_cost <= pipeline[-1].bound
        if index % 50 == 0:
            pipeline = pickle.loads(pickle.dumps(pipeline)).clone(include_attributes=True)
    assert pipeline[-1].late_flips > 0


@pytest.mark.parametrize("model_class", [WeightedMajority, FixedShare])
def test_unbounded_weighted_cost_is_that_of_the_served_predictions(model_class):
    model = model_class(["True", *RULES], costs={"false_negative": "amount", "false_positive": "fee"})
    pipeline, votes, fees, expected_cost = Profiles([CARD], time="t") | model, {}, [], 0
    for index, x, y in stream.simulate_qa(generate_examples(), None, 40):
        x = x | {"fee": None if index % 4 == 3 else index % 30 + 0.5}
        if y is None:
            votes[index] = pipeline.predict_one(x)
            continue
        w = [1, 0.5, 3][index % 3]
        pipeline.learn_one(x, y, w=w)
        fees += [x["fee"]] if x["fee"] else []
        expected_cost += w * (votes[index] != y) * (x["amount"] if y else x["fee"] or sum(fees) / len(fees))
        assert model.cost == pytest.approx(expected_cost)
        assert model.cost <= model.bound
    assert model.late_flips > 0


def test_identical_events_each_count_their_mistake():
    examples = [example for example in generate_examples(100) for _ in range(2)]
    pipeline = Profiles([CARD], time="t") | WeightedMajority(["True", *RULES])
    accuracy = evaluate.progressive_val_score(
        examples, pipeline, metrics.Accuracy(), moment="t", delay=6000
    ).get()
    assert pipeline[-1].mistakes == round((1 - accuracy) * len(examples))


def test_immediate_labels_give_no_flips_and_retain_no_votes():
    pipeline = Profiles([CARD], time="t") | FixedShare(RULES)
    evaluate.progressive_val_score(generate_examples(), pipeline, metrics.Accuracy())
    assert pipeline[-1].dump_state().keys() == FixedShare(RULES).dump_state().keys()


def test_retained_votes_are_bounded():
    pipeline = Profiles([CARD], time="t", max_pending=10) | FixedShare(RULES)
    for x, _ in generate_examples():
        pipeline.predict_one(x)
    assert len(pipeline[-1].dump_state()["served_votes"]) == 10
