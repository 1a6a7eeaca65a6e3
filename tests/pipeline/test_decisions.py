"""Decision rules and their statistics, amounts, holdout and enforced blocks."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

from stream_learner.state.store import Table
from tests.pipeline.scenarios import make_rule
from tests.reference.learners import evaluate_rule, generate_examples
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, make_spec
from tests.support.traffic import generate_delayed_labels, generate_irregular_entries, make_entry

LEARNER_RULE = "a > 0"
LEARNER = {"name": "learner", "kind": "weighted_majority", "rules": [LEARNER_RULE]}
LINEAR, BOOSTED = ({"name": kind, "kind": kind} for kind in ("linear", "boosted"))
ENABLED_RULES = [
    make_rule("trusted", "b < 0.1", "allow"),
    make_rule("ban", "c == 'y'", "block"),
    make_rule("suspicious", "b > 0.8", "review"),
]
RULES = [*ENABLED_RULES, make_rule("trial", "a < -1", "block", "shadow")]


def compute_decision(x, rules):
    """Apply the documented precedence: allow rules, block rules, the learner, review rules."""
    actions = {rule["then"] for rule in rules if evaluate_rule(rule["when"], x)}
    if "allow" in actions:
        return "allow"
    if "block" in actions or evaluate_rule(LEARNER_RULE, x):
        return "block"
    return "review" if actions else "allow"


def test_rules_follow_precedence_and_their_statistics_match_a_recount():
    messages = generate_delayed_labels(0, 600)
    events = {message["id"]: message["x"] for message in messages if "x" in message}
    labels = {message["id"]: message["y"] for message in messages if "y" in message}
    for index, x in events.items():
        x["amount"] = index / 4
    corrections = [{"id": index, "y": not labels[index], "revision": 1} for index in range(0, 600, 7)]
    labels |= {correction["id"]: correction["y"] for correction in corrections}
    harness = EngineHarness(make_spec([LEARNER], rules=RULES, amount="amount", mature=False))
    metrics = harness.send(*messages).send(*corrections).metrics
    decisions = {index: compute_decision(x, ENABLED_RULES) for index, x in events.items()}

    assert [line["decision"] for line in harness.predictions] == list(decisions.values())
    assert metrics["decisions"] == Counter(decisions.values())
    mistakes = [index for index in events if (decisions[index] == "block") != labels[index]]
    served = metrics["served"]
    assert served["mistakes"] == len(mistakes) <= served["bound"]
    assert served["overrides"] == sum(
        (decisions[index] == "block") != evaluate_rule(LEARNER_RULE, x) for index, x in events.items()
    )
    assert served["bound"] == metrics["learners"]["learner"]["bound"] + served["overrides"]
    reviewed = [index for index in events if decisions[index] == "review"]
    assert served["money"] == {
        "reviewed": sum(events[index]["amount"] for index in reviewed),
        "reviewed_positive": sum(events[index]["amount"] for index in reviewed if labels[index]),
        "missed": sum(events[index]["amount"] for index in {*mistakes} - {*reviewed} if labels[index]),
        "blocked": sum(events[index]["amount"] for index in mistakes if not labels[index]),
    }
    net_mistakes = Counter()
    for line in harness.mistakes:
        if line["served"]:
            net_mistakes[int(line["id"])] += -1 if line["taken_back"] else 1
    assert sorted(+net_mistakes) == mistakes
    assert {"rule:ban", "rule:trusted"} < {line["learner"] for line in harness.mistakes}
    assert metrics["review"]["positives"] == sum(labels[index] for index in reviewed)
    for rule in RULES:
        assert_rule_stats_match(metrics["rules"][rule["name"]], rule, events, labels)


def assert_rule_stats_match(stats, rule, events, labels):
    other_rules, allows = [other for other in ENABLED_RULES if other is not rule], rule["then"] == "allow"
    fired = {index for index, x in events.items() if evaluate_rule(rule["when"], x)}
    correct = {index for index in fired if labels[index] != allows}
    changed = {
        index
        for index in fired
        if compute_decision(events[index], [*other_rules, rule])
        != compute_decision(events[index], other_rules)
    }
    assert (stats["fired"], stats["right"], stats["wrong"]) == (
        len(fired),
        len(correct),
        len(fired - correct),
    )
    assert (stats["changed"], stats["changed_right"]) == (len(changed), len(correct & changed))
    allowed = [index for index in events if (index in fired) == allows]
    assert stats["money"]["missed"] == sum(events[index]["amount"] for index in allowed if labels[index])


def test_reasons_are_served_and_stored_until_the_record_is_deleted():
    harness = EngineHarness(make_spec([LEARNER], rules=RULES))
    events = [{"a": -2}, {"a": 1}, {"a": 1, "b": 0}, {"c": "y"}, {"b": 1}]
    harness.send(*({"id": index, "x": x, "y": False} for index, x in enumerate(events)))
    expected = [None, ["learner"], ["trusted"], ["ban"], ["suspicious"]]
    assert [line.get("reasons") for line in harness.predictions] == expected
    harness.change_spec(make_spec([ALWAYS_FALSE]))
    assert [harness.get_event_status(index)["reasons"] for index in range(5)] == expected
    assert harness.get_event_status(4)["x"] == {"b": 1}
    assert harness.send(after=10**12).store.tables[Table.DECISION_DETAILS] == {}


def test_earned_rule_is_enabled_while_it_beats_the_learner():
    harness = EngineHarness(make_spec([ALWAYS_FALSE], rules=[make_rule("r", "a > 0", "block", "earned")]))
    labels = [True] * 30 + [False] * 30
    harness.send(*({"id": index, "x": {"a": 1}, "y": y} for index, y in enumerate(labels)))
    assert [line["prediction"] for line in harness.predictions] == [False] + [True] * 39 + [False] * 20


def test_decisions_do_not_depend_on_batching_or_restarts():
    rules = [*RULES, make_rule("high_a", "a > 0.5", "allow", "earned")]
    timing = {"unlabelled": "negative", "label_window": "90ms", "settle": "30ms"}
    cost_learner = ALWAYS_TRUE | {"conjunctions": 1, "costs": {"false_negative": "b", "max": 3}}
    document = make_spec(
        [LINEAR, cost_learner], rules=rules, review=0.1, amount="b", enforced=True, holdout=0.3, **timing
    )
    entries, rng = generate_irregular_entries(0, 1500), random.Random(0)
    baseline, rebatched = EngineHarness(document).process_entries(entries), EngineHarness(document)
    for entry in entries:
        rebatched.process_entries([entry], crash=lambda: rng.random() < 0.05)
    assert rebatched.get_outputs() == baseline.get_outputs()
    assert rebatched.store.tables[Table.DECISION_DETAILS] == baseline.store.tables[Table.DECISION_DETAILS]
    assert baseline.metrics["held_out"] and baseline.metrics["corrected"]


@pytest.mark.parametrize("mature", [False, "auto"])
def test_held_out_label_weight_does_not_depend_on_batching(mature):
    document = make_spec([BOOSTED], holdout=0.3, mature=mature, label_window="900ms")
    entries = generate_irregular_entries(0, 800)
    baseline, rebatched = EngineHarness(document).process_entries(entries), EngineHarness(document)
    for entry in entries:
        rebatched.process_entries([entry])
    assert rebatched.get_outputs() == baseline.get_outputs()
    assert baseline.metrics["held_out"] > 20


def test_delayed_held_out_label_weight_does_not_depend_on_batching():
    events = [
        {"id": index, "x": x} | ({"y": True} if y else {})
        for index, (x, y) in enumerate(generate_examples(0, 1500))
    ]
    negatives = [{"id": event["id"], "y": False} for event in events if "y" not in event]
    messages = [*events[:300], *negatives[:100], *events[300:], *negatives[100:]]
    document = make_spec([BOOSTED], holdout=0.3, mature="auto")
    baseline, rebatched = EngineHarness(document).send(*messages), EngineHarness(document)
    for message in messages:
        rebatched.process_entries([make_entry(1, message)])
    assert rebatched.get_outputs() == baseline.get_outputs()
    assert baseline.metrics["held_out"] > 20


def simulate_enforced_blocks(**settings):
    """Label only the positives that were not blocked. Return the served metrics, true labels and flags."""
    timing = {"unlabelled": "negative", "label_window": "10ms", "settle": "2ms"}
    pool = {"name": "pool", "kind": "weighted_majority", "conjunctions": 2}
    harness = EngineHarness(make_spec([pool], **timing, **settings))
    rng, event_ids, true_labels = random.Random(0), itertools.count(), []
    for _ in range(80):
        events = [{"a": rng.gauss(0, 1), "c": rng.choice("xy")} for _ in range(500)]
        labels = [rng.random() < (0.85 if evaluate_rule("a > 1 and c == 'x'", x) else 0.02) for x in events]
        lines = harness.send(*({"id": next(event_ids), "x": x} for x in events)).predictions[-500:]
        missed = [line for line, y in zip(lines, labels, strict=True) if y and line["decision"] != "block"]
        harness.send(*({"id": line["id"], "y": True} for line in missed), after=0)
        true_labels += labels
    flags = np.array([line["prediction"] for line in harness.predictions])
    return harness.fire_timers(after=100).metrics["served"], np.array(true_labels), flags


def compute_min_recall(true_labels, flags):
    """Return the lowest recall among 40 consecutive windows, excluding the first four."""
    recalls = (true_labels & flags).reshape(40, -1).sum(axis=1) / true_labels.reshape(40, -1).sum(axis=1)
    return recalls[4:].min()


def test_enforced_keeps_recall_stable_and_holdout_estimates_true_precision_and_recall():
    _, true_labels, flags = simulate_enforced_blocks(enforced=False)
    assert compute_min_recall(true_labels, flags) < 0.3
    _, true_labels, flags = simulate_enforced_blocks()
    assert compute_min_recall(true_labels, flags) > 0.6
    served, true_labels, flags = simulate_enforced_blocks(enforced=True, holdout=0.1)
    assert compute_min_recall(true_labels, flags) > 0.6
    assert served["precision"] == pytest.approx(true_labels[flags].mean(), abs=0.05)
    assert served["recall"] == pytest.approx(flags[true_labels].mean(), abs=0.05)
