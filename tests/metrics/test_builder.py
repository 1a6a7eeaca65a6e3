from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, make_spec


def test_served_metrics_include_every_learner_that_has_served():
    harness = EngineHarness(make_spec([ALWAYS_FALSE])).send({"id": 1, "x": {}}, {"id": 2, "x": {}, "y": True})
    harness.change_spec(make_spec([ALWAYS_FALSE, ALWAYS_TRUE]))
    metrics = harness.send({"id": 3, "x": {}, "y": False}, {"id": 1, "y": True}).metrics
    learners, served = metrics["learners"], metrics["served"]
    assert (learners["false"]["labelled"], learners["true"]["labelled"]) == (3, 1)
    assert served["mistakes"] == 3
    assert served["bound"] == learners["false"]["bound"] + learners["true"]["bound"]
    assert harness.change_spec(make_spec([ALWAYS_TRUE])).metrics["served"] == served


def test_served_bound_covers_pending_events_of_a_removed_learner():
    harness = EngineHarness(make_spec([ALWAYS_FALSE])).send(*({"id": index, "x": {}} for index in range(50)))
    harness.change_spec(make_spec([ALWAYS_TRUE])).send(*({"id": index, "y": True} for index in range(50)))
    served = harness.metrics["served"]
    assert served["mistakes"] == 50 <= served["bound"]
