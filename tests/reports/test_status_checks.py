import itertools
import re

from stream_learner.reports.bound_descriptions import describe_bound, find_best_rule
from stream_learner.reports.served_loss import get_served_loss
from stream_learner.reports.status_checks import check_challengers, check_performance
from stream_learner.spec.model import load_spec
from stream_learner_cli import terminal
from tests.reports.scenarios import (
    POOL,
    check_harness,
    make_labels,
    make_payments,
    run_delayed_positives,
    run_payments,
)
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, LOGISTIC, make_spec


def test_checks_report_learner_worse_than_baseline():
    metrics = run_payments(make_spec([LOGISTIC, ALWAYS_FALSE, ALWAYS_TRUE]), range(10)).metrics
    assert check_performance(metrics)[:2] == ("warning", "Worse than the baseline")
    assert check_challengers(metrics).title.endswith("is ahead by 8")
    assert "baseline has 1, so the bound alone does not prove" in describe_bound(metrics, "true")
    assert "no bound" in describe_bound(metrics, "logistic")
    assert check_performance(metrics | {"served": metrics["served"] | {"bound": 8.5}}).severity == "error"


def test_performance_check_reports_high_regret():
    harness = EngineHarness(make_spec([POOL])).send(*make_payments(range(500), labelled=False))
    harness.send(*make_payments(range(1000)))
    assert check_performance(harness.metrics).title == "Far behind its best expert"


def test_best_expert_loss_ignores_head_start():
    vote = {"name": "vote", "kind": "weighted_majority", "advisers": ["false", "pool"], "beta": 0.99}
    spec = make_spec([ALWAYS_FALSE, POOL, vote | {"head_start": {"false": 0.9}}])
    metrics = run_payments(spec, range(500)).metrics
    assert metrics["learners"]["vote"]["best_expert"]["name"] == "false"
    assert "baseline: 50. Its adviser pool is ahead by 49." in check_performance(metrics).detail


def test_terminal_prints_same_checks_as_dashboard(capsys):
    rules = [{"name": "large", "when": "a > 5", "then": "block", "mode": "shadow"}]
    spec = make_spec([ALWAYS_FALSE, POOL], features={}, amount="a", rules=rules)
    harness = run_delayed_positives().change_spec(spec)
    harness.send(*make_payments([-10], labelled=False), {"id": "unmatched", "y": True})
    checks = check_harness(harness)
    terminal.print_stream_summary(checks, harness.metrics, {}, load_spec(spec), [])
    output = capsys.readouterr().out
    assert all(f"{check.title}. {check.detail}" in output for check in checks)
    for text in ("Positive: 10.0% of labels", "not yet learnt: 100", "mature = false", "1 label matched no"):
        assert text in output
    assert re.search(r"large +block +shadow +1 ", output)


def test_comparisons_use_served_learner_unit():
    spec = make_spec([ALWAYS_FALSE, ALWAYS_TRUE | {"costs": {"false_negative": 50}}])
    metrics = run_payments(spec, range(100)).metrics
    expected_detail = "On the 100 labels scored for both, false has a cost of 500 and true has 90."
    assert check_challengers(metrics) == ("ok", "No challenger is ahead", expected_detail)
    assert get_served_loss(metrics) == ("cost", 90, metrics["learners"]["true"]["bound"], 500)
    assert find_best_rule(metrics, load_spec(spec)) == ("True", 90)


def test_best_rule_ignores_pool_with_different_costs():
    spec = make_spec([ALWAYS_FALSE | {"costs": {"false_negative": 2}}, ALWAYS_TRUE])
    assert find_best_rule(run_payments(spec, range(100)).metrics, load_spec(spec)) == ("False", 10)


def test_added_challenger_is_compared_on_later_labels_only():
    harness = run_payments(make_spec([ALWAYS_FALSE]), range(10)).change_spec(make_spec([POOL, ALWAYS_FALSE]))
    assert check_challengers(harness.metrics).title == "Nothing to compare"
    check = check_challengers(harness.send(*make_payments(range(10, 510))).metrics)
    assert check.title == "pool is ahead by 49"
    assert check.detail == "On the 500 labels scored for both, pool has 1 mistake and false has 50."


def check_enforced_stream(holdout):
    """Run a stream in which only allowed positives get a label."""
    spec = make_spec([POOL], unlabelled="negative", settle="1s", enforced=True, holdout=holdout)
    harness = EngineHarness(spec)
    for start, stop in itertools.pairwise([0, 10, *range(200, 20_000, 200)]):
        harness.send(*make_payments(range(start, stop), labelled=False), after=2000)
        allowed_ids = [item["id"] for item in harness.predictions[start:] if item["decision"] == "allow"]
        harness.send(*make_labels([id for id in allowed_ids if int(id) % 10 == 0], True))
    return check_harness(harness)


def test_enforced_blocks_are_evaluated_only_with_holdout():
    assert [check.severity for check in check_enforced_stream(holdout=0.05)[:2]] == ["ok", "ok"]
    assert check_enforced_stream(holdout=0).performance[:2] == ("unknown", "Precision of blocks is unknown")


def test_challenger_lead_is_unknown_while_blocks_are_enforced():
    learners = [ALWAYS_TRUE, POOL | {"rules": ["a > 5"]}]
    harness = EngineHarness(make_spec(learners, unlabelled="negative", settle="1s", enforced=True))
    harness.send(*({"id": id, "x": {"a": id % 10}} for id in range(50)))
    harness.send(*make_labels((id for id in range(50) if id % 10 < 6), True)).send(
        {"id": "last", "x": {}}, after=2000
    )
    assert check_challengers(harness.metrics)[:2] == ("unknown", "Not comparable while blocks are enforced")
    assert check_challengers(harness.metrics | {"blocks_enforced": False}).title == "true is ahead by 30"


def test_stream_that_flags_nothing_names_symptom_and_cause():
    few, many = (
        check_performance(run_payments(make_spec([ALWAYS_FALSE]), range(count)).metrics)
        for count in (150, 1500)
    )
    assert few[:2] == many[:2] == ("warning", "Flagging nothing")
    assert "No event was flagged. It has learnt only 15 positives, which may be too few." in few.detail
    assert "too few" not in many.detail


def test_best_expert_loss_equals_the_one_in_the_expert_list():
    vote = {"name": "vote", "kind": "weighted_majority", "advisers": ["false", "pool"]}
    harness = EngineHarness(make_spec([ALWAYS_FALSE, POOL, vote]))
    harness.send(*make_payments(range(1000)))
    for revision in (1, 2):
        harness.send(*({"id": id, "y": revision == 2, "revision": revision} for id in range(500, 530, 10)))
    leader = harness.metrics["learners"]["vote"]["best_expert"]
    assert leader["mistakes"] != harness.metrics["learners"][leader["name"]]["mistakes"]
    assert f"Best expert: {leader['mistakes']}, including" in check_performance(harness.metrics).detail
    assert f"{leader['mistakes']} for its leading expert" in describe_bound(harness.metrics, "vote")
