import pytest

from stream_learner.reports.figures import build_bound_figure
from tests.reports.scenarios import make_payments, run_payments
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec
from tests.support.traffic import generate_delayed_labels


def test_served_curve_is_independent_of_batching():
    spec = make_spec([ALWAYS_FALSE], rules=[{"name": "large", "when": "a > 5", "then": "block"}])
    batched, unbatched = run_payments(spec, range(100)), EngineHarness(spec)
    for payment in make_payments(range(100)):
        unbatched.send(payment)
    expected = {"mistakes": [0] * 100, "overrides": [1 + index // 10 for index in range(100)]}
    assert batched.history["served"] == unbatched.history["served"]
    assert {name: batched.history["served"][name] for name in expected} == expected


@pytest.mark.parametrize("learner_name", ["weighted_majority", "fixed_share", "halving"])
def test_bands_sum_to_bound(learner_name):
    harness = EngineHarness(make_spec()).send(*generate_delayed_labels(0, 300))
    traces = build_bound_figure(harness.metrics, harness.history, learner_name)["data"]
    bands = [trace["y"] for trace in traces if "stackgroup" in trace]
    assert len(bands) == (2 if learner_name == "halving" else 3) and min(map(min, bands)) >= 0
    expected = harness.history["learners"][learner_name]["bound"]
    assert list(map(sum, zip(*bands, strict=True))) == pytest.approx(expected, abs=0.051)
