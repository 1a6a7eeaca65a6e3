from tests.pipeline.scenarios import make_rule
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, make_spec
from tests.support.traffic import make_entry


def test_ticks_and_specs_are_not_counted_as_messages():
    harness = EngineHarness(make_spec([ALWAYS_FALSE]))
    harness.send({"id": 1, "x": {}}, b"{oops", b"?", {"id": 2, "x": {}}, after=7)
    harness.change_spec(make_spec([ALWAYS_TRUE, ALWAYS_FALSE])).process_entries([make_entry(99)])
    assert harness.metrics["recent_rejection_rate"] == 0.5
    assert harness.engine.state.monitoring.last_message_time == 7
    harness.arrival_time = 100
    assert harness.send(*[{"id": 2, "x": {}}] * 1000).metrics["recent_rejection_rate"] == 0


def test_feature_that_no_recent_event_has_is_reported_missing():
    def get_missing_features(*messages):
        return harness.send(*messages).metrics["missing_features"]

    rules = [make_rule("typo", "amuont > 5 and shop == 'a'", "block")]
    harness = EngineHarness(make_spec([ALWAYS_FALSE], features={}, rules=rules))
    assert harness.metrics["missing_features"] == []
    assert get_missing_features({"id": "a", "x": {"amount": 9, "shop": "a"}}) == ["amuont"]
    assert get_missing_features(*({"id": index, "x": {"amuont": 1}} for index in range(999))) == []
    assert get_missing_features({"id": "b", "x": {"amuont": 1, "shop": ""}}) == ["shop"]
