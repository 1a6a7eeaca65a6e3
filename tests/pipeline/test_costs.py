import math
import random
from fractions import Fraction

import numpy as np
import pytest

from stream_learner.errors import SpecError
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import load_spec
from stream_learner.spec.plan import find_kept_learners
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, LOGISTIC, make_spec
from tests.support.traffic import generate_delayed_labels, generate_irregular_messages, make_entry

COSTS = {"false_negative": "amount", "false_positive": "max(5, 0.1 * amount)"}
LINEAR = {"name": "linear", "kind": "linear"}
LEARNERS = [
    LINEAR,
    {"name": "winnow", "kind": "winnow", "conjunctions": 1},
    {"name": "share", "kind": "fixed_share", "conjunctions": 1},
    {
        "name": "vote",
        "kind": "weighted_majority",
        "advisers": ["linear", "winnow", "share"],
        "rules": ["False"],
    },
]
RULES = [
    {"name": "large", "when": "amount > 400", "then": "block"},
    {"name": "small", "when": "amount < 11", "then": "allow"},
]


def add_amounts(messages, seed, special_amounts=(None, -20)):
    """Give each id a Pareto amount, or sometimes one of `special_amounts`."""
    for message in messages:
        if isinstance(message, dict) and "x" in message:
            rng = random.Random(f"{seed} {message['id']}")
            is_special = special_amounts and rng.random() < 0.1
            message["x"]["amount"] = (
                rng.choice(special_amounts) if is_special else 10 * rng.paretovariate(0.8)
            )
    return messages


def send_events(harness, examples, first_id=0):
    return harness.send(*({"id": first_id + index, "x": x, "y": y} for index, (x, y) in enumerate(examples)))


def generate_spec_change(rng, document):
    vote = LEARNERS[-1] | {"rules": rng.sample(["False", "True", "a > 2", "amount > 50"], 2)}
    changes = [
        {"learners": [*LEARNERS[:-1], vote]},
        {"serve": rng.choice(["vote", "share"])},
        {"rules": rng.sample(RULES, rng.randint(0, 2))},
        {"costs": COSTS | {"typical": rng.choice([3, 300])}},
    ]
    return document | rng.choice(changes)


@pytest.mark.parametrize("seed", range(6))
def test_served_cost_is_exact_and_bounded_with_late_labels_corrections_overrides_and_edits(seed):
    rng, document = random.Random(seed), make_spec(LEARNERS, costs=COSTS, rules=RULES, mature=False)
    harness, event_costs, known_costs = EngineHarness(document), {}, ([], [])
    messages = add_amounts(
        generate_irregular_messages(seed, 150, spread=10), seed, (None, -20, 1e19, 1e300)[: 2 + seed % 3]
    )
    current_labels = {}
    for message in messages:
        harness.send(message)
        if rng.random() < 0.03 * (seed % 2):
            harness.change_spec(document := generate_spec_change(rng, document))
        for prediction in harness.predictions[len(event_costs) :]:
            amount = message["x"].get("amount")
            costs = (
                [None, None] if amount is None else [max(5, 0.1 * amount), amount if amount >= 0 else None]
            )
            for label, known in enumerate(known_costs):
                if costs[label] is None:
                    costs[label] = math.fsum(known) / len(known) if known else 1
                else:
                    known.append(costs[label])
            event_costs[prediction["id"]] = costs, prediction["prediction"]
        if isinstance(message, dict) and str(message["id"]) in event_costs:
            current_labels[str(message["id"])] = harness.get_event_status(message["id"])["label"]
        labelled = [(*event_costs[key], label) for key, label in current_labels.items() if label is not None]
        cost = sum(Fraction(costs[label]) for costs, prediction, label in labelled if prediction != label)
        metrics = harness.metrics
        served = metrics["served"]
        assert served["cost"] == pytest.approx(float(cost), rel=1e-12)
        assert served["always_negative"] == pytest.approx(
            sum(costs[1] for costs, _, label in labelled if label)
        )
        assert served["bound_on"] == "cost"
        assert cost <= served["bound"]
        assert all(
            metrics["learners"][name]["cost"] <= metrics["learners"][name]["bound"]
            for name in ("vote", "share")
        )
    assert metrics["corrected"] and served["overrides"]


def test_outputs_do_not_depend_on_batching_or_reloads():
    document = make_spec(
        LEARNERS,
        costs=COSTS,
        review=0.1,
        rules=[*RULES, {"name": "risky", "when": "risk > 0.6", "then": "review"}],
    )
    messages = add_amounts(generate_irregular_messages(3, 300), 3, (None, -20, 1e19))
    single, batched, rng = EngineHarness(document), EngineHarness(document), random.Random(0)
    for message in messages:
        single.process_entries([make_entry(1, message)], crash=lambda: rng.random() < 0.02)
    assert single.get_outputs() == batched.process_entries([make_entry(1, *messages)]).get_outputs()


def test_model_blocks_when_that_has_the_lower_expected_cost():
    messages = add_amounts(generate_delayed_labels(0, 400), 0, ())
    harness = EngineHarness(make_spec([LINEAR], costs=COSTS)).send(*messages)
    amounts = np.array([message["x"]["amount"] for message in messages if "x" in message])
    risks, flags = (np.array([line[key] for line in harness.predictions]) for key in ("score", "prediction"))
    assert flags.tolist() == (risks * amounts > (1 - risks) * np.maximum(5, 0.1 * amounts)).tolist()
    assert flags.tolist() != (risks > 0.5).tolist()
    assert harness.metrics["served"]["bound"] is None


def test_untrained_model_blocks_nothing():
    harness = EngineHarness(make_spec([LINEAR, LOGISTIC], costs=COSTS)).send(
        {"id": 0, "x": {"a": 1, "amount": 90}}
    )
    assert harness.predictions[0]["learners"] == {"linear": False, "logistic": False}


def test_correction_retracts_a_huge_cost_exactly_under_the_costs_that_were_served():
    document = make_spec([ALWAYS_FALSE], costs=COSTS, mature=False)
    harness = send_events(
        EngineHarness(document), [({"amount": 0.25}, True), ({"amount": 1e300}, True), ({"amount": 7}, False)]
    )
    assert harness.metrics["served"]["cost"] == 1e300
    harness.change_spec(document | {"costs": {"false_negative": 1000}})
    harness.send({"id": 1, "y": False, "revision": 1}, {"id": 2, "y": True, "revision": 1})
    assert harness.metrics["served"]["cost"] == harness.metrics["learners"]["false"]["cost"] == 7.25
    assert send_events(harness, [({}, True)], first_id=3).metrics["served"]["cost"] == 1007.25


def test_adding_and_removing_costs_on_a_live_stream():
    document = make_spec([LINEAR, ALWAYS_FALSE], mature=False)
    harness = EngineHarness(document).send({"id": "old", "x": {"amount": 500}})
    harness.change_spec(document | {"costs": COSTS})
    harness.send({"id": "old", "y": True}, {"id": "new", "x": {"amount": 40}, "y": True})
    served = harness.metrics["served"]
    assert (served["mistakes"], served["cost"], served["bound"]) == (2, 40, pytest.approx(40, rel=1e-5))
    harness.send({"id": "pending", "x": {"amount": 2}}).change_spec(document)
    assert "cost" not in harness.send({"id": "pending", "y": True}).metrics["served"]
    served = harness.change_spec(document | {"costs": COSTS}).metrics["served"]
    assert (served["cost"], served["bound"]) == (42, pytest.approx(42, rel=1e-5))


@pytest.mark.parametrize(
    ("costs", "kept"),
    [
        (COSTS | {"false_positive": 9}, {"linear", "winnow", "share", "vote"}),
        (COSTS | {"typical": 9}, {"linear", "winnow"}),
        (None, {"linear", "winnow"}),
    ],
)
def test_only_a_change_of_unit_restarts_the_votes(costs, kept):
    old, new = (load_spec(make_spec(LEARNERS, costs=value)) for value in (COSTS, costs))
    assert find_kept_learners(old, new) == kept


def test_challenger_is_compared_in_money_on_the_labels_that_both_had():
    document = make_spec([ALWAYS_FALSE], costs=COSTS, serve="false", mature=False)
    harness = send_events(EngineHarness(document), [({"amount": 1000}, True)])
    harness.change_spec(
        document | {"learners": [ALWAYS_FALSE, ALWAYS_FALSE | {"name": "new", "rules": ["True"]}]}
    )
    send_events(harness, [({"amount": 30}, True), ({"amount": 200}, False)], first_id=1)
    assert harness.metrics["challengers"]["new"] == {
        "labelled": 2,
        "loss": 20,
        "served_loss": 30,
        "advises": False,
    }


def test_served_cost_under_a_learners_own_costs_includes_rules():
    document = make_spec(
        [ALWAYS_FALSE | {"costs": {"false_negative": 20, "false_positive": 3}}], rules=RULES, mature=False
    )
    examples = [({"amount": 50}, True), ({"amount": 900}, True), ({"amount": 900}, False)]
    served = send_events(EngineHarness(document), examples).metrics["served"]
    assert (served["cost"], served["always_negative"]) == (23, 40)


def test_reviews_go_to_the_highest_expected_savings():
    rng = random.Random(0)
    learner = ALWAYS_FALSE | {"rules": ["False", "a > 0", "a > 1", "a > 9", "a > 10"]}  # the risk is a / 5
    events = [{"a": rng.randint(1, 2), "amount": rng.uniform(0, 1000) ** 2} for _ in range(2000)]
    harness = EngineHarness(make_spec([learner], costs=COSTS, review=0.05))
    harness.send(*({"id": index, "x": x} for index, x in enumerate(events)))
    savings = np.array([x["a"] * x["amount"] for x in events])
    reviewed = savings[[line["decision"] == "review" for line in harness.predictions]]
    assert 90 <= len(reviewed) <= 113
    assert reviewed.sum() >= 0.95 * np.sort(savings)[-len(reviewed) :].sum()


def test_history_has_calibration_and_cost_by_threshold():
    messages = add_amounts(generate_delayed_labels(1, 400), 1, ())
    harness = EngineHarness(make_spec(LEARNERS, costs=COSTS, mature=False)).send(*messages)
    amounts = np.array([message["x"]["amount"] for message in messages if "x" in message])
    labels = np.array([y for _, y in sorted((line["id"], line["y"]) for line in messages if "y" in line)])
    risks, history = np.array([line["risk"] for line in harness.predictions]), harness.history
    for threshold, cost in zip(
        *(history["threshold_costs"][key][:-1] for key in ("risk", "cost")), strict=True
    ):
        is_wrong = (risks >= threshold) != labels
        assert cost == pytest.approx(np.where(labels, amounts, np.maximum(5, 0.1 * amounts))[is_wrong].sum())
    calibration = history["calibration"]
    assert np.dot(calibration["rate"], calibration["labelled"]) == pytest.approx(labels.sum())
    assert np.dot(calibration["risk"], calibration["labelled"]) == pytest.approx(risks.sum(), rel=0.03)
    served = history["served"]
    assert served["cost"][-1] == harness.metrics["served"]["cost"]
    assert all(cost <= bound for cost, bound in zip(served["cost"], served["bound"], strict=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"costs": {"false_negative": "amount *"}},
            "^costs: false_negative: expression 'amount \\*': invalid syntax",
        ),
        ({"costs": {"false_positive": -1}}, "^costs: false_positive: expected a finite cost of at least 0"),
        ({"costs": {"false_negative": "2 * c"}}, "^costs: '2 \\* c' uses 'c' as a number, but the grid"),
        ({"costs": {"false_negative": "costs.false_positive"}}, "holds its result"),
        ({"learners": [ALWAYS_FALSE | {"costs": {"false_negative": "amount"}}]}, "needs `max`.*\\[costs\\]"),
    ],
)
def test_invalid_costs_are_rejected_with_their_cause(settings, message):
    with pytest.raises(SpecError, match=message):
        LearnerSet(load_spec(make_spec(LEARNERS) | settings))


RISK_RULE = {"name": "risky", "when": "risk > 0.4 and a > 0", "then": "review"}


def test_decision_rule_reads_the_models_risk():
    messages = generate_delayed_labels(0, 300)
    harness = EngineHarness(make_spec([LINEAR, ALWAYS_FALSE], rules=[RISK_RULE])).send(*messages)
    events = [message["x"] for message in messages if "x" in message]
    expected = [
        line["risk"] > 0.4 and (x.get("a") or 0) > 0
        for line, x in zip(harness.predictions, events, strict=True)
    ]
    assert [line["decision"] == "review" for line in harness.predictions] == expected
    assert any(expected) and harness.metrics["risk_source"] == "model"
    assert "risk" not in harness.metrics["missing_features"]


@pytest.mark.parametrize("is_declared", [False, True])
def test_producers_risk_feature_keeps_its_meaning_even_where_it_is_missing(is_declared):
    learner = ALWAYS_FALSE | {"rules": ["False", "True"]}  # the risk is 0.5
    document = make_spec([learner], rules=[RISK_RULE])
    document["features"] = {"risk": {"cuts": [1]}} if is_declared else {}
    risks = [None] * is_declared + [0.1, None, 0.9]
    harness = EngineHarness(document).send(
        *({"id": index, "x": {"a": 1, "risk": risk}} for index, risk in enumerate(risks))
    )
    assert [line["decision"] == "review" for line in harness.predictions] == [risk == 0.9 for risk in risks]
