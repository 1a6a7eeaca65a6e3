"""Checks the sentences and charts of generated streams against totals computed from their predictions."""

import json
import random
import re

import pytest

from stream_learner.reports.formatting import format_amount
from stream_learner.reports.status_checks import check_performance, check_replay
from stream_learner.reports.views import TABS, StreamView
from stream_learner.spec.model import load_spec
from stream_learner_cli.terminal import print_stream_summary
from tests.reports.scenarios import POOL, make_payments, run_payments
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec

COSTS = {"false_negative": "amount + 15", "false_positive": "max(5, 0.25 * amount)"}
RULES = [
    {"name": "large", "when": "amount > 60", "then": "block"},
    {"name": "trusted", "when": "amount < 30", "then": "allow"},
    {"name": "unusual", "when": "a == 3", "then": "review"},
]


class GeneratedStream:
    """A random stream with rules, reviews, verdicts, late labels and corrections, with or without costs."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.has_costs, self.amounts, self.labels = seed % 4 != 0, {}, {}
        vote = {"name": "vote", "kind": rng.choice(["weighted_majority", "fixed_share"])}
        learners = [ALWAYS_FALSE, POOL, {"name": "halving", "kind": "halving", "rules": ["False", "a > 7"]}]
        document = make_spec(
            [*learners, vote | {"advisers": ["false", "pool", "halving"]}],
            serve=rng.choice(["vote", "vote", "pool", "halving", "false"]),
            rules=rng.sample(RULES, rng.randrange(3)),
            **{"features": {}, "mature": False, "amount": "amount", "review": rng.choice([0, 0.1])},
            **({"costs": COSTS} if self.has_costs else {}),
        )
        messages, noise = [], rng.choice([0, 0.05, 0.4])
        for index in range(rng.choice([5, 60, 300])):
            event_id, a, amount = str(index), rng.randrange(8), round(rng.paretovariate(1.2) * 20, 2)
            label = (a > 5) != (rng.random() < noise)
            self.amounts[event_id], self.labels[event_id] = amount, label
            messages.append((index, {"id": event_id, "x": {"a": a, "amount": amount}}))
            if rng.random() < 0.1:
                first_label = {"id": event_id, "y": rng.random() < 0.5} | rng.choice(
                    [{}, {"source": "review"}]
                )
                messages.append((index + 0.5, first_label))
            messages.append((index + rng.uniform(1, 20), {"id": event_id, "y": label, "revision": 1}))
        messages.sort(key=lambda item: item[0])
        self.spec, self.harness = load_spec(document), EngineHarness(document)
        self.harness.send(*(message for _, message in messages))

    def compute_loss(self, get_flag):
        """Sum the losses of flagging by `get_flag(prediction)`, against the final labels."""
        total = 0
        for prediction in self.harness.predictions:
            amount, label = self.amounts[prediction["id"]], self.labels[prediction["id"]]
            if get_flag(prediction) != label:
                total += (amount + 15 if label else max(5, 0.25 * amount)) if self.has_costs else 1
        return total

    def compute_learner_loss(self, name):
        return self.compute_loss(lambda prediction: prediction["learners"][name])


def find_number(pattern, text):
    """Return the number at `#` in `pattern`, as an approximation that allows for its rounding."""
    if match := re.search(pattern.replace("#", r"(\d[\d,]*(?:\.\d+)?)"), text):
        number = float(match[1].replace(",", ""))
        return pytest.approx(number, abs=0.501 if number >= 100 else 0.0051)
    return None


@pytest.mark.parametrize("seed", range(40))
def test_status_checks_are_true_of_their_numbers(seed):
    stream = GeneratedStream(seed)
    metrics, served_name = stream.harness.metrics, stream.spec.served_learner
    loss, baseline = (
        stream.compute_loss(lambda item: item["prediction"]),
        stream.compute_loss(lambda _: False),
    )
    learner_loss = stream.compute_learner_loss(served_name)
    _, (severity, title, detail), challengers = check_replay(metrics)

    assert loss == find_number("^A cost of #" if stream.has_costs else "^# mistake", detail)
    assert baseline == find_number("never blocking: #" if stream.has_costs else "baseline: #", detail)
    assert (bound := find_number("a bound of #", detail)) is None or loss <= bound.expected + bound.tolerance
    assert find_number("Served learner alone: #", detail) in (None, learner_loss)
    if adviser := re.search(r"Its adviser (\w+)", detail):
        assert learner_loss - stream.compute_learner_loss(adviser[1]) == find_number("ahead by #", detail)
    is_title_true = {
        "Worse than the baseline": loss > baseline,
        "No better than the baseline": loss == pytest.approx(baseline),
        "Flagging nothing": not any(item["prediction"] for item in stream.harness.predictions),
        "No positives yet": not any(stream.labels.values()),
    }
    assert is_title_true.get(title, loss < baseline), title
    assert severity != "ok" or loss < baseline
    assert (severity == "error") == (stream.has_costs and loss > baseline + 1e-6)

    name = re.search(r"for both, (\w+) has", challengers.detail)[1]
    assert stream.compute_learner_loss(name) == find_number(
        f"{name} has (?:a cost of )?#", challengers.detail
    )
    assert learner_loss == find_number(f"and {served_name} has #", challengers.detail)
    if challengers.title.startswith("No challenger is ahead"):
        assert learner_loss <= min(map(stream.compute_learner_loss, metrics["learners"])) + 1e-6


@pytest.mark.parametrize("seed", [1, 2, 3, 5, 6, 7, 9, 10])
def test_panels_and_terminal_show_served_cost(seed, capsys):
    stream = GeneratedStream(seed)
    metrics, history = stream.harness.metrics, stream.harness.history
    view, panels = StreamView(metrics, history, {}, stream.spec, check_replay(metrics)), {}
    for tab in TABS:
        panels |= view.render_panels(tab, metrics["serve"], by_time=False)
    json.dumps(panels, allow_nan=False)
    cost, baseline = (
        stream.compute_loss(lambda item: item["prediction"]),
        stream.compute_loss(lambda _: False),
    )
    assert cost == find_number("Cost</dt><dd>#", panels["summary"])
    assert baseline == find_number("never blocking costs #", panels["summary"])

    final_values = {trace["name"]: trace["y"][-1] for trace in panels["comparison-chart"]["data"]}
    for name, value in final_values.items():
        assert value == pytest.approx(stream.compute_learner_loss(name.removesuffix(" (served)")))
    traces = {trace["name"]: trace for trace in panels["bound-chart"]["data"]}
    if "cost" in traces:
        assert traces["cost"]["y"][-1] == pytest.approx(cost)
        assert traces["bound"]["y"][-1] == pytest.approx(metrics["served"]["bound"])
    total = next(trace for trace in panels["threshold-chart"]["data"] if trace["name"] == "total")
    assert total["y"][0] == pytest.approx(stream.compute_loss(lambda _: True))
    assert total["y"][-1] == pytest.approx(baseline)
    assert min(total["y"]) == find_number("loses least: #", panels["threshold-description"])

    print_stream_summary(view.checks, metrics, {}, stream.spec, [])
    assert (
        f"Cost of never blocking: {format_amount(metrics['served']['always_negative'])}."
        in capsys.readouterr().out
    )


def test_rule_that_blocks_negatives_counts_against_learner_with_own_costs():
    rules = [{"name": "small", "when": "a < 5", "then": "block"}]
    metrics = run_payments(
        make_spec([POOL | {"costs": {"false_negative": 5}}], rules=rules), range(100)
    ).metrics
    severity, title, detail = check_performance(metrics)
    assert (severity, title) == ("error", "Worse than the baseline")
    assert detail.startswith(
        "A cost of 95, with no bound. Cost of never blocking: 50. Served learner alone: 5."
    )
    assert detail.endswith("Rules overrode the learner on 90 labelled events.")


def test_calibration_chart_shows_observed_rate_of_each_risk():
    rules = {"name": "pool", "kind": "weighted_majority", "rules": ["a > 5"]}
    spec, harness = load_spec(make_spec([rules])), EngineHarness(make_spec([rules], mature=False))
    harness.send(*({"x": {"a": 9 * (index < 40)}, "y": index < 30 or index > 94} for index in range(100)))
    view = StreamView(harness.metrics, harness.history, {}, spec, check_replay(harness.metrics))
    observed = view.render_panels("decisions", "pool", by_time=False)["calibration-chart"]["data"][-1]
    assert observed["x"] == pytest.approx([0, 1], abs=0.001)
    assert (observed["y"], observed["customdata"]) == ([5 / 60, 30 / 40], [60, 40])


def render_decision_panels(harness, spec):
    view = StreamView(harness.metrics, harness.history, {}, spec, check_replay(harness.metrics))
    return view.render_panels("decisions", harness.metrics["serve"], by_time=False)


@pytest.mark.parametrize("seed", range(20))
def test_money_is_split_into_missed_blocked_and_reviewed(seed, capsys):
    stream = GeneratedStream(seed)

    def sum_amounts(decision, *labels):
        ids = (item["id"] for item in stream.harness.predictions if item["decision"] == decision)
        return sum(stream.amounts[event_id] for event_id in ids if stream.labels[event_id] in labels)

    metrics, totals = stream.harness.metrics, render_decision_panels(stream.harness, stream.spec)["decisions"]
    assert sum_amounts("allow", True) == find_number("Money missed</dt><dd>#", totals)
    assert sum_amounts("block", False) == find_number("wrongly blocked</dt><dd>#", totals)
    if sum_amounts("review", True, False):
        assert sum_amounts("review", True, False) == find_number("Money reviewed</dt><dd>#", totals)
        assert sum_amounts("review", True) == find_number("<small># of it positive", totals)
        print_stream_summary(check_replay(metrics), metrics, {}, stream.spec, [])
        assert sum_amounts("review", True) == find_number("of which # was positive", capsys.readouterr().out)


def test_rule_table_shows_each_version_and_reviewed_money():
    def make_rule_spec(*conditions):
        rules = [{"name": "r", "when": when, "then": "review"} for when in conditions]
        return make_spec([ALWAYS_FALSE], features={}, amount="a", mature=False, rules=rules)

    harness = run_payments(make_rule_spec("a == 9"), range(100)).change_spec(make_rule_spec("a != 1"))
    harness.send(*make_payments(range(100, 130))).change_spec(make_rule_spec())
    table = render_decision_panels(harness, load_spec(make_rule_spec()))["rule-stats"]
    rows = [" ".join(re.sub("<[^>]*>", " ", row).split()) for row in re.findall("(?s)<tr .*?</tr>", table)]
    assert rows[0].startswith("r, version 2 a != 1 review retired 30 30 labelled")
    assert rows[1].startswith("r, version 1 a == 9 review replaced 10 10 labelled")
    assert rows[1].endswith("90 reviewed 90 of it positive") and "wrongly blocked" not in table
