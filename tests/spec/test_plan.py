from stream_learner.spec.model import load_spec
from stream_learner.spec.plan import plan_spec_change
from tests.support.specs import ALWAYS_TRUE, make_spec


def plan_change(old, new):
    return plan_spec_change(load_spec(old), load_spec(new))


def test_plan_names_removed_voting_rules_but_not_reformatted_ones():
    old = make_spec([ALWAYS_TRUE | {"rules": ["a > 1", "b > 2"]}, ALWAYS_TRUE | {"name": "other"}])
    plan = plan_change(old, make_spec([ALWAYS_TRUE | {"rules": ["a>1"]}]))
    assert plan.removed_voting_rules == {"true": ["b > 2"], "other": ["True"]}
    assert (plan.kept, plan.removed, plan.removed_rules) == (["true"], ["other"], [])


def test_plan_names_removed_and_edited_decision_rules():
    rules = [{"name": name, "when": "a > 1", "then": "block"} for name in ("same", "edited", "removed")]
    new_rules = [rules[0] | {"when": "a>1"}, rules[1] | {"when": "a > 2"}]
    plan = plan_change(make_spec([ALWAYS_TRUE], rules=rules), make_spec([ALWAYS_TRUE], rules=new_rules))
    assert (plan.kept, plan.restarted, plan.removed_rules) == (["true", "same"], ["edited"], ["removed"])


def test_plan_names_removed_aggregates():
    profile = {"name": "card", "by": ["c"], "numbers": ["a", "b"], "half_lives": ["1h", "1d"]}
    new_profile = profile | {"numbers": ["b"], "half_lives": ["1d", "7d"]}
    plan = plan_change(make_spec(profiles=[profile]), make_spec(profiles=[new_profile]))
    assert plan.removed_aggregates == {"card": ["numbers: a", "half_lives: 1h"]}
