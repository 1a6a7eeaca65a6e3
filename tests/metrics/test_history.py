from tests.support.engine import EngineHarness
from tests.support.specs import ALL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels


def test_loss_is_within_the_bound_at_every_history_point():
    harness = EngineHarness(make_spec(ALL_LEARNERS)).send(*generate_delayed_labels(0, 3000, spread=400))
    history = harness.history
    assert 200 <= len(history["labelled"]) <= 401
    assert history["labelled"][0] <= 8 and history["labelled"][-1] == 3000
    for name, curve in history["learners"].items():
        if name != "logistic":  # a River model has no bound
            assert all(loss <= bound for loss, bound in zip(curve["loss"], curve["bound"], strict=True))
    cost_learner = harness.metrics["learners"]["costs"]
    assert cost_learner["bound_on"] == "cost"
    assert cost_learner["cost"] == 3 * cost_learner["false_negatives"] + cost_learner["false_positives"]
