import random

import pytest

from stream_learner.spec.model import load_spec
from stream_learner.spec.plan import plan_spec_change
from tests.reference.learners import ReferenceWeightedMajority
from tests.support.engine import EngineHarness
from tests.support.specs import ALL_LEARNERS, FEATURES, make_spec
from tests.support.traffic import generate_delayed_labels, generate_irregular_entries, make_spec_entry

POOL = {"name": "pool", "kind": "weighted_majority", "rules": ["a > 0", "c == 'x'", "False"]}
BLOCK_RULE = {"name": "ban", "when": "c == 'y'", "then": "block"}
CANDIDATE_RULES = ["True", "False", "a > 0", "a > 0 and c == 'x'", "c == 'x'", "b > 0.5", "z > 1"]
VOTING_KINDS = ("weighted_majority", "fixed_share")


@pytest.mark.parametrize(
    ("learner", "edit", "plan_field"),
    [
        ({"kind": "weighted_majority", "rules": ["a > 0"]}, {"rules": ["a > 1"], "conjunctions": 2}, "kept"),
        ({"kind": "weighted_majority", "rules": ["a > 0"]}, {"beta": 0.9}, "restarted"),
        ({"kind": "fixed_share", "conjunctions": 2}, {}, "kept"),
        ({"kind": "halving", "rules": ["a > 0"]}, {}, "kept"),
        ({"kind": "halving", "conjunctions": 1}, {}, "restarted"),
        ({"kind": "winnow", "rules": ["a > 0"]}, {"rules": ["a > 1"]}, "restarted"),
        ({"kind": "find_s"}, {}, "restarted"),
        ({"kind": "linear"}, {"C": 1}, "kept"),
        ({"kind": "boosted"}, {}, "kept"),
        ({"kind": "linear"}, {"kind": "boosted"}, "restarted"),
    ],
    ids=str,
)
def test_plan_predicts_whether_a_grid_change_restarts_a_learner(learner, edit, plan_field):
    old_spec = make_spec([learner | {"name": "main"}])
    new_features = FEATURES | {"z": {"cuts": [1]}, "b": {"cuts": [0.4]}}
    new_spec = make_spec([learner | edit | {"name": "main"}], features=new_features)
    assert getattr(plan_spec_change(load_spec(old_spec), load_spec(new_spec)), plan_field) == ["main"]
    harness = EngineHarness(old_spec).send(*generate_delayed_labels(0, 100))
    harness.change_spec(new_spec).send({"id": "new", "x": {"z": 2}, "y": True})
    assert harness.rejected == []
    assert harness.metrics["learners"]["main"]["labelled"] == (101 if plan_field == "kept" else 1)


def test_adding_and_removing_a_decision_rule_does_not_affect_the_learners():
    messages, document = generate_delayed_labels(0, 400), make_spec(ALL_LEARNERS)
    baseline, edited = EngineHarness(document).send(*messages), EngineHarness(document)
    rule_lists = [[], [BLOCK_RULE | {"mode": "shadow"}], [BLOCK_RULE], []]
    for start, rules in zip(range(0, 800, 200), rule_lists, strict=True):
        edited.change_spec(document | {"rules": rules}).send(*messages[start : start + 200])
    assert edited.metrics["learners"] == baseline.metrics["learners"]
    assert edited.engine.learner_set.explain_learners() == baseline.engine.learner_set.explain_learners()
    assert edited.metrics["served"]["overrides"] > 0


def replace_rules(model, rules):
    """New experts start with a loss at which their total weight is at most a quarter of the best one's."""
    kept_losses = {rule: loss for rule, loss in zip(model.rules, model.losses, strict=True) if rule in rules}
    initial_loss = min(kept_losses.values()) + (4 * (len(rules) - len(kept_losses)) - 1).bit_length()
    model.rules, model.losses = rules, [kept_losses.get(rule, initial_loss) for rule in rules]


def test_pool_edits_match_the_reference():
    model, rng = ReferenceWeightedMajority(POOL["rules"]), random.Random(0)
    harness, events, expected_predictions = EngineHarness(make_spec([POOL], mature=False)), {}, []
    for index, message in enumerate(generate_delayed_labels(0, 300)):
        if index % 50 == 49:
            kept_rule = model.rules[0]
            rules = [kept_rule, *rng.sample([rule for rule in CANDIDATE_RULES if rule != kept_rule], 3)]
            replace_rules(model, rules)
            harness.change_spec(make_spec([POOL | {"rules": rules}], mature=False))
        harness.send(message)
        if "x" in message:
            events[message["id"]] = message["x"]
            expected_predictions.append(model.predict_one(message["x"]))
        else:
            model.learn_one(events[message["id"]], message["y"])
    assert [line["prediction"] for line in harness.predictions] == expected_predictions


def generate_spec(rng):
    sampled = rng.sample(
        [learner for learner in ALL_LEARNERS if not learner.get("advisers")], rng.randint(0, 2)
    )
    voters = [
        {
            "name": kind,
            "kind": kind,
            "rules": rng.sample(CANDIDATE_RULES, rng.randint(1, 4)),
            "advisers": [
                learner["name"]
                for learner in sampled
                if rng.random() < 0.7 and learner["name"] not in VOTING_KINDS
            ],
        }
        for kind in VOTING_KINDS
    ]
    advisers = [learner for learner in sampled if learner["name"] not in VOTING_KINDS]
    return make_spec(
        [*advisers, *voters],
        serve=rng.choice(voters)["name"],
        features=FEATURES | {"a": {"cuts": rng.choice([[0], [-1, 0, 1]])}},
        rules=rng.choice(
            [[], [BLOCK_RULE], [BLOCK_RULE | {"mode": "earned"}], [BLOCK_RULE | {"then": "allow"}]]
        ),
        unlabelled=rng.choice(["drop", "negative"]),
        mature=rng.choice(["auto", True, False]),
        label_window=rng.choice(["60ms", "200ms"]),
        settle=rng.choice(["10ms", "60ms"]),
    )


@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_after_random_spec_changes_with_any_batching(seed):
    rng, entries = random.Random(seed), generate_irregular_entries(seed, 700)
    for index in sorted(rng.sample(range(len(entries)), 12), reverse=True):
        entries.insert(index, make_spec_entry(entries[index].arrival_time, generate_spec(rng)))
    initial_spec = generate_spec(rng)
    baseline, rebatched = EngineHarness(initial_spec).process_entries(entries), EngineHarness(initial_spec)
    for start in range(0, len(entries), 5):
        rebatched.process_entries(entries[start : start + 5], crash=lambda: rng.random() < 0.05)
        metrics = rebatched.metrics
        for totals in (metrics["served"], *metrics["learners"].values()):
            assert totals["bound"] is None or totals.get("cost", totals["mistakes"]) <= totals["bound"]
    assert rebatched.get_outputs() == baseline.get_outputs()
    assert metrics["served"]["bound"]
    assert not any("not applied" in line["reason"] for line in baseline.rejected)
