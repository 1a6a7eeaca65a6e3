"""A failing learner is quarantined. Only the served one stops a stream, until a new spec removes it."""

import gc
import json
import random

import pytest

from stream_learner import replay
from stream_learner.advisers.river_model import RiverModel
from stream_learner.errors import StateError
from stream_learner.learners.find_s import FindS
from stream_learner.learners.winnow import Winnow
from stream_learner.spec.builder import LearnerSet
from stream_learner.state.store import Table
from tests.reference.learners import generate_examples
from tests.support.engine import EngineHarness
from tests.support.specs import FEATURES, LOGISTIC, POOL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels, make_entry, make_spec_entry

FIND_S, _, _, WINNOW, MAIN = POOL_LEARNERS
MAIN_WITH_ADVISER = MAIN | {"advisers": ["logistic"]}
MESSAGES = generate_delayed_labels(0, 200)


def inject_failure(monkeypatch, learner_class, event_id):
    process_votes = learner_class.process_votes

    def fail_on_event(learner, batch, votes):
        if event_id in batch.event_ids:
            raise OverflowError("too large")
        return process_votes(learner, batch, votes)

    monkeypatch.setattr(learner_class, "process_votes", fail_on_event)


def submit_spec(harness, document):
    """Store `document` as the latest submitted spec, as a client does before a worker reads its entry."""
    harness.store.tables[Table.STATE]["given"] = json.dumps(document).encode()


def get_served_scores(harness):
    return [(line["id"], line["score"]) for line in harness.predictions]


def get_quarantine_reason(harness, learner_name):
    return harness.metrics["learners"][learner_name]["set_aside"]


def test_challengers_are_quarantined_at_the_same_message_with_any_batching(monkeypatch):
    without_challengers = EngineHarness(make_spec([MAIN])).send(*MESSAGES)
    inject_failure(monkeypatch, FindS, "120")
    inject_failure(monkeypatch, Winnow, "120")
    document, rng = make_spec([FIND_S, WINNOW, MAIN]), random.Random(0)
    baseline = EngineHarness(document).send(*MESSAGES)
    entries = [make_entry(1, *MESSAGES[start : start + 7]) for start in range(0, len(MESSAGES), 7)]
    rebatched = EngineHarness(document).process_entries(entries, crash=lambda: rng.random() < 0.3)
    assert baseline.get_outputs() == rebatched.get_outputs()
    assert get_served_scores(baseline) == get_served_scores(without_challengers)
    for name in ("find_s", "winnow"):
        assert "OverflowError" in get_quarantine_reason(baseline, name)
        assert baseline.metrics["learners"][name]["bound"] is None
        assert any(line["learners"][name] for line in baseline.predictions[:120])
        assert not any(line["learners"][name] for line in baseline.predictions[120:])


def test_replay_quarantines_a_failing_challenger_as_the_worker_does(monkeypatch):
    examples, document = list(generate_examples(0, 200)), make_spec([FIND_S, MAIN])
    without_challenger = replay(examples, spec=make_spec([MAIN])).metrics
    inject_failure(monkeypatch, FindS, "120")
    result = replay(examples, spec=document)
    challenger = result.metrics["learners"]["find_s"]
    assert "OverflowError" in challenger["set_aside"] and challenger["bound"] is None
    assert result.experts["find_s"]["set_aside"] == challenger["set_aside"]
    assert result.metrics["served"] == without_challenger["served"]
    assert (result.metrics["labelled"], result.rejected) == (200, [])

    messages = [{"id": index, "x": x, "y": y} for index, (x, y) in enumerate(examples, 1)]
    assert result.metrics["learners"] == EngineHarness(document).send(*messages).metrics["learners"]


def test_replay_stops_if_the_served_learner_fails(monkeypatch):
    inject_failure(monkeypatch, FindS, "120")
    with pytest.raises(
        StateError, match="learner 'find_s' has failed: OverflowError in voting: too large"
    ) as error:
        replay(list(generate_examples(0, 200)), spec=make_spec([MAIN, FIND_S]))
    assert "served" in str(error.value)
    assert "pending events" not in str(error.value)  # that remedy applies only to a running stream


def test_failed_learners_are_freed_without_garbage_collection(monkeypatch):
    def count_instances(expected_type):
        return sum(type(instance) is expected_type for instance in gc.get_objects())

    inject_failure(monkeypatch, FindS, "0")
    harness = EngineHarness(make_spec([FIND_S, MAIN]))
    gc.disable()
    try:
        initial_count = count_instances(LearnerSet)
        harness.send(MESSAGES[0])
        assert get_quarantine_reason(harness, "find_s")
        assert count_instances(LearnerSet) <= initial_count
    finally:
        gc.enable()


def test_spec_without_the_failed_served_learner_applies_immediately(monkeypatch):
    inject_failure(monkeypatch, FindS, "120")
    harness, backlog = EngineHarness(make_spec([MAIN, FIND_S])), [make_entry(1, *MESSAGES)]
    with pytest.raises(StateError, match=r"'find_s' has failed.*send a spec"):
        harness.process_entries(backlog)
    assert len(harness.predictions) == 120
    submit_spec(harness, make_spec([MAIN]))
    harness.reload()
    harness.process_entries([*backlog, make_spec_entry(2, make_spec([MAIN]))])
    baseline = EngineHarness(make_spec([MAIN])).send(*MESSAGES)
    assert get_served_scores(harness)[120:] == get_served_scores(baseline)[120:]
    assert harness.metrics["learners"] == baseline.metrics["learners"]
    assert not harness.rejected


@pytest.mark.parametrize("new_feature", [{"cuts": [1]}, {"values": ["s"]}], ids=["number", "category"])
def test_backlog_is_decoded_with_the_features_of_the_recovery_spec(new_feature, monkeypatch):
    inject_failure(monkeypatch, FindS, "failing")
    harness = EngineHarness(make_spec([MAIN, FIND_S]))
    submit_spec(harness, make_spec([MAIN], features=FEATURES | {"z": new_feature}))
    harness.send(
        {"id": "failing", "x": {}}, {"id": "invalid", "x": {"z": [1]}}, {"id": "valid", "x": {"z": 2}}
    )
    assert [line["id"] for line in harness.predictions] == ["failing", "valid"]
    assert [line["id"] for line in harness.rejected] == ["invalid"]


def test_wrong_signing_key_stops_a_stream_until_a_spec_removes_the_adviser():
    harness = EngineHarness(make_spec([FIND_S, LOGISTIC, MAIN_WITH_ADVISER])).send(*MESSAGES[:200])
    harness.signing_key = b"another"
    with pytest.raises(StateError, match=r"not signed.*send a spec"):
        harness.reload()
    submit_spec(harness, make_spec([FIND_S]))
    harness.reload()
    baseline = EngineHarness(make_spec([FIND_S])).send(*MESSAGES)
    assert harness.send(*MESSAGES[200:]).metrics["learners"] == baseline.metrics["learners"]


@pytest.mark.parametrize("wrong_key", [b"another", None])
def test_challenger_state_is_preserved_until_its_signing_key_is_restored(wrong_key):
    harness = EngineHarness(make_spec([LOGISTIC, MAIN]), signing_key=b"key").send(*MESSAGES[:200])
    harness.change_spec(make_spec([LOGISTIC, MAIN], label_window="1d"))
    labelled_count = harness.engine.learner_set.learners["logistic"].labelled
    harness.signing_key = wrong_key
    harness.reload()
    harness.send(*MESSAGES[200:]).change_spec(make_spec([LOGISTIC, MAIN]))
    assert "SIGNING_KEY" in get_quarantine_reason(harness, "logistic")
    assert get_served_scores(harness) == get_served_scores(EngineHarness(make_spec([MAIN])).send(*MESSAGES))
    harness.signing_key = b"key"
    harness.reload()
    assert get_quarantine_reason(harness, "logistic") is None
    assert harness.engine.learner_set.learners["logistic"].labelled == labelled_count > 50


def test_model_restarted_without_a_signing_key_does_not_load_the_old_state():
    harness = EngineHarness(make_spec([LOGISTIC, MAIN]), signing_key=b"key").send(*MESSAGES)
    harness.change_spec(make_spec([LOGISTIC, MAIN], label_window="1d"))
    harness.signing_key = None
    harness.reload()
    harness.change_spec(make_spec([LOGISTIC | {"steps": [{"class": "naive_bayes.GaussianNB"}]}, MAIN]))
    harness.signing_key = b"key"
    harness.reload()
    assert harness.engine.learner_set.learners["logistic"].labelled == 0


def test_missing_signing_key_stops_a_stream_whose_reviews_depend_on_the_model():
    harness = EngineHarness(make_spec([LOGISTIC, MAIN], review=0.1)).send(*MESSAGES)
    harness.signing_key = None
    with pytest.raises(StateError, match="SIGNING_KEY"):
        harness.reload()


def test_adviser_that_cannot_be_saved_does_not_stop_the_stream(monkeypatch):
    def raise_recursion_error(_):
        raise RecursionError("maximum recursion depth exceeded while pickling an object")

    document = make_spec([LOGISTIC, MAIN_WITH_ADVISER])
    harness = EngineHarness(document).send(*MESSAGES[:100])
    with monkeypatch.context() as patch:
        patch.setattr(RiverModel, "dump_state", raise_recursion_error)
        harness.send(*MESSAGES[100:]).change_spec(document | {"label_window": "1d"})
    harness.reload()
    metrics = harness.metrics
    assert "RecursionError in saving" in get_quarantine_reason(harness, "logistic")
    assert (metrics["labelled"], metrics["rejected"]) == (200, 0)
    assert metrics["served"]["mistakes"] <= metrics["served"]["bound"]


def test_error_in_explain_does_not_stop_the_stream(monkeypatch):
    monkeypatch.setattr(FindS, "explain", lambda _: 1 / 0)
    harness = EngineHarness(make_spec([FIND_S])).send(*MESSAGES)
    experts = json.loads(harness.store.tables[Table.STATE]["experts"])
    assert "ZeroDivisionError" in experts["find_s"]["error"]
    assert harness.metrics["labelled"] == 200
