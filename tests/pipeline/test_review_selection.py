import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from stream_learner.pipeline.review_selection import select_reviews
from stream_learner.state.decision_state import DecisionState
from stream_learner.state.records import HEADER, RISK_UNITS
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec
from tests.support.traffic import generate_delayed_labels


@pytest.mark.parametrize("rate", [0.005, 0.05, 0.6])
@pytest.mark.parametrize("drift", ["none", "rising", "falling", "jumps", "ties"])
def test_review_rate_holds_when_risks_drift(rate, drift):
    event_count, rng = 80_000, np.random.default_rng(0)
    shifts = {
        "rising": np.linspace(-4, 4, event_count),
        "falling": np.linspace(4, -4, event_count),
        "jumps": np.repeat([0, 4, -4, 3, -3], event_count // 5),
    }
    headers = np.zeros(event_count, HEADER)
    headers["sequence_number"] = np.arange(event_count)
    if drift != "ties":
        headers["risk"] = RISK_UNITS / (1 + np.exp(6 - rng.normal(size=event_count) - shifts.get(drift, 0)))
    is_selected = select_reviews(headers, np.ones(event_count, bool), rate, DecisionState())
    assert is_selected.reshape(8, -1).mean(axis=1) == pytest.approx([rate] * 8, rel=0.2)
    if drift == "none":
        high_risk = np.quantile(headers["risk"], max(0, 1 - 2 * rate))
        assert (headers["risk"][is_selected] >= high_risk).mean() > 0.98


def test_risk_ranks_events_and_review_finds_positives():
    messages = generate_delayed_labels(0, 4000)
    harness = EngineHarness(make_spec([{"name": "linear", "kind": "linear"}, ALWAYS_FALSE], review=0.1))
    harness.send(*messages)
    labels = [y for _, y in sorted((message["id"], message["y"]) for message in messages if "y" in message)]
    expected_precision = average_precision_score(labels, [line["risk"] for line in harness.predictions])
    assert harness.metrics["average_precision"] == pytest.approx(expected_precision, abs=0.02)
    review = harness.metrics["review"]
    assert review["positives"] / review["labelled"] > 2 * sum(labels) / len(labels)
    assert harness.history["traffic"]["reviewed"][-1] == review["labelled"] == pytest.approx(400, abs=10)
