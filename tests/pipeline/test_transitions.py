"""The precedence of labels, verdicts and actions."""

import itertools

import pytest

from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, make_spec

EVENT = {"id": 1, "x": {"a": 1}}
POSITIVE, NEGATIVE = {"id": 1, "y": True}, {"id": 1, "y": False}
REVIEW = {"source": "review", "reviewer": "analyst-7", "note": "confirmed by phone"}
CHARGEBACKS = {"unlabelled": "negative", "settle": "1s"}
LABEL_SETTINGS = [{}, {"mature": True, "settle": "1s"}, CHARGEBACKS]


@pytest.mark.parametrize("settings", LABEL_SETTINGS, ids=str)
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([NEGATIVE, POSITIVE], True),
        ([NEGATIVE, POSITIVE, NEGATIVE | {"revision": 1}], False),
        ([NEGATIVE | REVIEW, POSITIVE], True),
        ([POSITIVE | REVIEW | {"revision": 3}, NEGATIVE | {"source": "issuer"}], False),
        ([POSITIVE | REVIEW, NEGATIVE | REVIEW | {"revision": 1}], False),
    ],
)
def test_final_label_does_not_depend_on_the_order(labels, expected, settings):
    for messages in itertools.permutations([EVENT, *labels]):
        harness = EngineHarness(make_spec([ALWAYS_FALSE], **settings)).send(*messages).fire_timers(after=1000)
        assert harness.get_event_status(1)["label"] is expected
        metrics = harness.metrics
        assert (metrics["labelled"], metrics["positives"], metrics["served"]["mistakes"]) == (
            1,
            expected,
            expected,
        )


@pytest.mark.parametrize("settings", LABEL_SETTINGS, ids=str)
def test_verdicts_are_learnt_at_once_and_only_labels_overturn_them(settings):
    harness = EngineHarness(make_spec([ALWAYS_FALSE], **settings))
    harness.send(*({"id": index, "x": {"a": 1}} for index in range(400)))
    harness.send(*({"id": index, "y": index % 2} | REVIEW for index in range(384, 400)))
    assert (harness.metrics["labelled"], harness.metrics["review"]["verdicts"]) == (16, 16)
    harness.fire_timers(after=1000).send({"id": 384, "y": True}, {"id": 385, "y": True})
    assert (harness.metrics["positives"], harness.metrics["review"]["overturned"]) == (9, 1)
    assert [harness.get_event_status(index)["is_verdict"] for index in (384, 385, 386)] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("enforced", [True, False, "auto"])
@pytest.mark.parametrize("learner", [ALWAYS_FALSE, ALWAYS_TRUE], ids=["allow", "block"])
@pytest.mark.parametrize("action", ["blocked", "allowed"])
@pytest.mark.parametrize("timing", ["before", "with", "after"])
def test_action_decides_whether_an_event_is_assumed_negative(timing, action, learner, enforced):
    report = {"id": 1, "action": action}
    messages = {"before": [report, EVENT], "with": [EVENT | report], "after": [EVENT, report]}[timing]
    harness = EngineHarness(make_spec([learner], enforced=enforced, **CHARGEBACKS)).send(*messages)
    status = harness.fire_timers(after=1000).get_event_status(1)
    assert (status["action"], status["label"]) == (action, False if action == "allowed" else None)


def test_block_that_is_reported_after_settling_retracts_the_assumed_negative():
    harness = EngineHarness(make_spec([ALWAYS_TRUE], enforced=False, **CHARGEBACKS)).send(EVENT)
    assert harness.fire_timers(after=1000).metrics["served"]["mistakes"] == 1
    harness.send({"id": 1, "action": "blocked"})
    assert (harness.metrics["labelled"], harness.metrics["served"]["mistakes"]) == (0, 0)
    assert [line["taken_back"] for line in harness.mistakes] == [False, True]
    assert harness.fire_timers(after=10**11).metrics["labelled"] == 0


@pytest.mark.parametrize(
    ("message", "expected"),
    [({"id": 1, "action": "declined"}, "action"), (EVENT | REVIEW, "`source` requires `y`")],
)
def test_invalid_action_or_source_is_rejected_by_name(message, expected):
    (rejection,) = EngineHarness(make_spec([ALWAYS_FALSE])).send(message).rejected
    assert expected in rejection["reason"]
