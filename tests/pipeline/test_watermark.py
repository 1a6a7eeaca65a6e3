"""The promises about event time. All traffic is simulated."""

import random

import pytest

from stream_learner.pipeline.timer_transitions import TIMER_BURST, TIMERS_PER_MESSAGE
from stream_learner.pipeline.watermark import CONFIRMING_IDLE_MS, CONFIRMING_MESSAGES
from tests.pipeline.scenarios import NOW_MS
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec
from tests.support.traffic import make_entry

DAY = 86_400
START = NOW_MS // 1000 - 1000 * DAY
VOTE = {"name": "vote", "kind": "weighted_majority", "rules": ["False", "a > 0.9", "a > 0.5"]}
CHARGEBACK_SPEC = make_spec(
    [VOTE],
    unlabelled="negative",
    settle="2d",
    enforced=False,
    profiles=[{"name": "card", "by": ["card"], "half_lives": ["1h"]}],
    rules=[{"name": "velocity", "when": "card.count_1h > 0.5", "then": "review"}],
)


def make_harness(document=CHARGEBACK_SPEC):
    harness = EngineHarness(document)
    harness.arrival_time = NOW_MS
    return harness


def generate_history(event_count, seed=0):
    """Return 30 days of events, with a chargeback a day after each fraud, in time order."""
    rng, messages = random.Random(seed), []
    for index in range(event_count):
        x, time = (
            {"a": rng.random(), "card": f"c{rng.randrange(30)}"},
            START + index * 30 * DAY // event_count,
        )
        messages.append({"id": index, "x": x, "t": time})
        if x["a"] > 0.9:
            messages.append({"id": index, "y": True, "t": time + DAY})
    return sorted(messages, key=lambda message: message["t"])


def make_live_event(index):
    return {"id": f"live-{index}", "x": {"a": 0, "card": f"live-{index}"}}


def get_history_decisions(harness):
    return [line["decision"] for line in harness.predictions if line["id"].isdigit()]


@pytest.mark.parametrize("live_indices", [[0], [0] * 30, [40], [1000], list(range(0, 3000, 150))], ids=len)
def test_live_messages_before_or_among_a_history_barely_change_its_decisions(live_indices):
    history = generate_history(3000)
    alone, messages = make_harness().send(*history), list(history)
    for number, index in enumerate(reversed(live_indices)):
        messages.insert(index, make_live_event(number))
    mixed = make_harness().send(*messages)
    pairs = zip(get_history_decisions(alone), get_history_decisions(mixed), strict=True)
    assert set(get_history_decisions(alone)) == {"allow", "review", "block"}
    assert sum(expected != actual for expected, actual in pairs) <= 0.01 * 3000
    assert mixed.metrics["clock"] == alone.metrics["clock"]
    assert mixed.metrics["positives"] >= 0.95 * alone.metrics["positives"]


@pytest.mark.parametrize(
    "message",
    [{"id": 1, "x": {"a": 1}}, {"id": 1, "x": {"a": 2}}, {"id": 1, "y": True}, {"id": 1, "y": False}, b"{"],
    ids=["duplicate_event", "other_features", "duplicate_label", "contradiction", "invalid"],
)
def test_duplicate_or_rejected_message_does_not_move_the_clock(message):
    harness = make_harness().send({"id": 1, "x": {"a": 1}, "y": True, "t": START}).send(message)
    assert harness.fire_timers(after=10 * CONFIRMING_IDLE_MS).metrics["clock"] == START * 1000
    assert harness.metrics["duplicates"] + harness.metrics["rejected"] == 1


def test_label_after_its_window_is_rejected_without_moving_the_clock():
    harness = make_harness().send(
        {"id": 1, "x": {}, "t": START}, {"id": 1, "y": True, "t": START + 121 * DAY}
    )
    assert (harness.metrics["too_late"], harness.metrics["clock"]) == (1, START * 1000)


@pytest.mark.parametrize("confirmation", ["messages", "tick"])
def test_large_jump_applies_only_once_it_is_confirmed(confirmation):
    harness = make_harness().send(*generate_history(600)).fire_timers(after=CONFIRMING_IDLE_MS)
    harness.send(make_live_event(0))
    before = harness.fire_timers(after=CONFIRMING_IDLE_MS - 1).metrics
    assert before["clock"] < (START + 31 * DAY) * 1000
    assert (before["expired"], before["late_events"]) == (0, 0)
    if confirmation == "messages":
        harness.send(*map(make_live_event, range(1, CONFIRMING_MESSAGES)), after=0)
    after = harness.fire_timers(after=int(confirmation == "tick")).metrics
    assert after["clock"] >= NOW_MS
    assert (after["labelled"], after["pending"]) == (600, after["events"] - 600)
    assert harness.get_event_status("live-0")["status"] == "pending"
    harness.fire_timers(after=2 * DAY * 1000)
    assert harness.get_event_status("live-0")["status"] == "assumed_negative"


def test_one_live_message_does_not_extend_a_jump_that_awaits_confirmation():
    messages = [*generate_history(600), {"id": "later", "x": {}, "t": START + 40 * DAY}, make_live_event(0)]
    harness = make_harness().send(*messages).fire_timers(after=CONFIRMING_IDLE_MS)
    assert harness.metrics["clock"] == (START + 40 * DAY) * 1000


def test_one_outlier_time_in_a_history_ends_no_window():
    history = generate_history(600)
    outlier = {"id": "outlier", "x": {}, "t": START + 500 * DAY}
    expected = make_harness().send(*history).fire_timers(after=60_000).metrics
    actual = make_harness().send(*history[:300], outlier, *history[300:]).fire_timers(after=60_000).metrics
    assert [actual[name] for name in ("clock", "labelled", "positives")] == [
        expected[name] for name in ("clock", "labelled", "positives")
    ]


def test_clock_of_a_live_stream_does_not_return_to_history():
    harness = make_harness()
    assert harness.send(make_live_event(0)).metrics["rewind_limit"] is None
    clock = harness.send(*map(make_live_event, range(1, 300))).metrics["clock"]
    assert harness.metrics["rewind_limit"] == clock
    metrics = harness.send(*generate_history(100)).metrics
    assert (metrics["clock"], metrics["late_events"], metrics["labelled"]) == (clock, 100, 0)


def test_late_events_keep_their_own_time_and_are_counted():
    harness = make_harness().send(*({"id": time, "x": {}, "t": START + time} for time in (10, 9, 11, 2)))
    assert harness.get_event_status(2)["predicted_at"] == (START + 2) * 1000
    buckets = [index for index, count in enumerate(harness.metrics["event_lateness"]) if count]
    assert (harness.metrics["late_events"], buckets) == (2, [(1000).bit_length(), (9000).bit_length()])


def test_one_message_fires_a_bounded_number_of_timers():
    harness = make_harness(make_spec([ALWAYS_FALSE], unlabelled="negative", settle="1d"))
    harness.send(*({"id": index, "x": {}} for index in range(3 * TIMER_BURST)))
    assert harness.send(make_live_event(0), after=2 * DAY * 1000).metrics["labelled"] == TIMER_BURST
    assert harness.send(make_live_event(1)).metrics["labelled"] == TIMER_BURST + TIMERS_PER_MESSAGE
    assert harness.fire_timers().metrics["labelled"] == 3 * TIMER_BURST


@pytest.mark.parametrize("seed", range(4))
def test_disordered_traffic_gives_the_same_outputs_with_any_batching(seed):
    """Bursts, jumps, rewinds and ticks, with messages duplicated and delayed."""
    rng, positioned = random.Random(seed), []
    for index, message in enumerate(generate_history(1500, seed)):
        message["t"] += 150 * DAY * (index > 1300) + 4 * DAY * (index > 500)
        for _ in range(1 + (rng.random() < 0.1)):
            positioned.append((index + rng.choice([0, 0, 0, 30, 200]) * rng.random(), message))
    positioned += [(rng.choice([-1, 30, 900]), make_live_event(index)) for index in range(5)]
    messages = [message for _, message in sorted(positioned, key=lambda pair: pair[0])]
    entries = [
        make_entry(NOW_MS + 100 * start, *([] if is_tick else messages[start : start + 60]))
        for start in range(0, len(messages), 60)
        for is_tick in [False, True][: rng.choice([1, 1, 2])]
    ]
    document = CHARGEBACK_SPEC | {"enforced": "auto", "label_window": "20d"}
    expected, actual = EngineHarness(document).process_entries(entries), EngineHarness(document)
    for entry in entries:
        actual.process_entries([entry], crash=lambda: rng.random() < 0.3)
    assert actual.get_outputs() == expected.get_outputs()
    assert expected.metrics["late_events"] and expected.metrics["expired"]
    assert expected.metrics["served"]["mistakes"] <= expected.metrics["served"]["bound"]
