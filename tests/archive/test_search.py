import functools

import pytest

from stream_learner.archive.filters import EventFilter
from stream_learner.errors import InvalidInput, LimitExceeded, NotFound, RuleError
from tests.archive.harness import SPEC, START_SECONDS, ArchivedStream, read_all_pages, send_payments


def search_ids(archive, limit=97, timeout=60, **conditions):
    read_page = functools.partial(
        archive.search_events, EventFilter(**conditions), limit=limit, timeout=timeout
    )
    return [event["id"] for event in read_all_pages(read_page, "events")]


def test_archived_events_match_the_live_status(archive):
    stream = ArchivedStream(archive)
    events, _ = send_payments(stream, 1, 700)
    archived = read_all_pages(functools.partial(stream.archive.search_events, limit=333), "events")[::-1]
    assert [event["id"] for event in archived] == [event["id"] for event in events]
    compared_count = 0
    for document, event in zip(archived, events, strict=True):
        status = stream.get_event_status(event["id"])
        compared_count += status["x"] is not None
        assert (status | {"x": status["x"] or document["x"]}).items() <= document.items()
        assert document["sent"] == event["x"]
    assert compared_count > 100
    assert stream.archive.get_event("t300").items() >= archived[300].items()


def test_filters_match_a_brute_force_search(archive):
    stream = ArchivedStream(archive)
    events, labels = send_payments(stream, 2, 1300)
    decisions = {prediction["id"]: prediction for prediction in stream.predictions}
    since, until = START_SECONDS + 3000 * 500, START_SECONDS + 3000 * 1100
    cases = [
        ({"where": "card_id == 'c7'"}, lambda key, x, t: x["card_id"] == "c7"),
        ({"where": "card_id == 3"}, lambda key, x, t: x["card_id"] in (3, "3")),
        (
            {"where": "card_id in ['c1', '4'] and amount > 20"},
            lambda key, x, t: x["card_id"] in ("c1", 4) and x.get("amount", 0) > 20,
        ),
        ({"where": "country == 'FR'"}, lambda key, x, t: x.get("country") in ("FR", " FR")),
        ({"where": "amount == 50"}, lambda key, x, t: x.get("amount") == 50),
        ({"where": "age == 30.5"}, lambda key, x, t: x.get("age") == 30.5),
        ({"where": "age == 41 or email is None"}, lambda key, x, t: x.get("age") == "41" or "email" not in x),
        ({"where": "time.hour == 3"}, lambda key, x, t: t // 3600 % 24 == 3),
        ({"where": "risk > 0.3"}, lambda key, x, t: decisions[key]["risk"] > 0.3),
        ({"decision": "review"}, lambda key, x, t: decisions[key]["decision"] == "review"),
        ({"label": True}, lambda key, x, t: labels.get(key) is True),
        ({"label": "false"}, lambda key, x, t: labels.get(key) is False),
        ({"label": "none"}, lambda key, x, t: key not in labels),
        ({"since": since, "until": str(until)}, lambda key, x, t: since <= t < until),
    ]
    for conditions, is_selected in cases:
        expected = [event["id"] for event in events[::-1] if is_selected(event["id"], event["x"], event["t"])]
        assert expected, conditions
        assert search_ids(stream.archive, **conditions) == expected, conditions
    assert search_ids(stream.archive, where="card_id == 'absent'") == []
    assert search_ids(stream.archive, where="x['\"; DROP TABLE archive_events; --'] == \"' OR 1=1\"") == []


def test_pages_that_time_out_skip_and_repeat_nothing(archive):
    stream = ArchivedStream(archive)
    events, _ = send_payments(stream, 3, 1600)
    page = stream.archive.search_events(EventFilter("amount > 1e9"), timeout=0)
    assert page["events"] == [] and page["next"]
    expected = [event["id"] for event in events[::-1] if event["x"].get("amount", 0) > 300]
    assert search_ids(stream.archive, timeout=0, where="amount > 300") == expected


def test_history_has_each_label_verdict_and_action(archive):
    stream = ArchivedStream(archive)
    verdict = {"id": "t1", "y": False, "source": "review", "reviewer": "analyst-7", "note": "confirmed\0"}
    stream.send({"id": "t1", "action": "allowed"}).flush()
    stream.send({"id": "t1", "x": {"amount": 9}}, {"id": "t2", "x": {}, "y": True})
    stream.send(verdict, verdict).flush()
    stream.send({"id": "t1", "y": True}, {"id": "t1", "y": False}, after=5000)
    event = stream.flush().get_event("t1")
    assert [(item["type"], item["y"], item["action"], item["outcome"]) for item in event["history"]] == [
        ("action", None, "allowed", "applied"),
        ("verdict", False, None, "applied"),
        ("label", True, None, "applied"),
        ("label", False, None, "contradiction"),
    ]
    assert event["history"][1].items() >= {"reviewer": "analyst-7", "note": "confirmed\0"}.items()
    assert [item["time"] for item in event["history"][1:3]] == [
        stream.arrival_time - 5000,
        stream.arrival_time,
    ]
    assert (event["label"], event["previous_is_verdict"], event["action"]) == (True, True, "allowed")
    assert [item["y"] for item in stream.archive.get_event("t2")["history"]] == [True]


def test_event_outlives_its_record_and_keeps_its_rules(archive):
    rules = [{"name": "large", "when": "amount > 100", "then": "block"}]
    spec = SPEC | {"label_window": "1h", "unlabelled": "negative", "enforced": False, "mature": True}
    stream = ArchivedStream(archive, spec)
    stream.send({"id": "old", "x": {"amount": 500}})
    stream.change_spec(spec | {"rules": rules}).send(
        {"id": "new", "x": {"amount": 500, "far": float("1e300")}}
    )
    for _ in range(3):
        stream.fire_timers(after=3_600_001).flush()
    with pytest.raises(KeyError):
        stream.get_event_status("new")
    old, new = map(stream.archive.get_event, ["old", "new"])
    assert (old["rules"], new["rules"], new["reasons"], new["decision"]) == (
        [],
        ["large"],
        ["large"],
        "block",
    )
    assert (new["spec_version"] - old["spec_version"], new["label"], new["assumed"]) == (1, False, True)
    stream.send({"id": "new", "x": {"amount": "inf"}, "y": True})
    reused = stream.flush().get_event("new")
    assert (reused["sent"], reused["amount"], len(reused["history"])) == ({"amount": "inf"}, None, 1)


def test_related_events_share_a_profile_key(archive):
    stream = ArchivedStream(archive)
    events, _ = send_payments(stream, 4, 600)
    card_ids = [event["id"] for event in events[::-1] if event["x"]["card_id"] in (3, "3")]
    for event_id in (card_ids[0], card_ids[-1]):
        (group,) = stream.archive.list_related(event_id, limit=5)
        assert group["feature"] == "card_id"
        assert [event["id"] for event in group["events"]] == [key for key in card_ids if key != event_id][:5]


def test_review_queue_holds_open_reviews_by_value(archive):
    stream = ArchivedStream(archive, SPEC | {"review": 0.4})
    events, labels = send_payments(stream, 5, 900)
    amounts = {event["id"]: max(event["x"].get("amount", 1), 0) for event in events}
    queued = [
        item for item in stream.predictions if item["decision"] == "review" and item["id"] not in labels
    ]
    queued.sort(key=lambda item: item["risk"] * amounts[item["id"]])
    expected = [item["id"] for item in queued[::-1]]
    reviews = read_all_pages(functools.partial(stream.archive.list_reviews, limit=7), "reviews")
    assert [review["id"] for review in reviews] == expected and len(expected) > 20
    assert stream.archive.list_reviews()["oldest_at"] == min(review["received_at"] for review in reviews)
    stream.send({"id": expected[0], "y": False, "source": "review"}, {"id": expected[1], "y": None})
    page = stream.flush().list_reviews(limit=1)
    assert (page["reviews"][0]["id"], page["size"]) == (expected[2], len(expected) - 2)
    stream.fire_timers(after=500 * 86_400_000).fire_timers(after=500 * 86_400_000)
    assert stream.flush().list_reviews() == {"reviews": [], "next": None, "size": 0, "oldest_at": None}


def test_invalid_queries_name_the_parameter(archive):
    empty = ArchivedStream(archive).archive
    assert empty.search_events() == {"events": [], "next": None}
    for conditions in ({"decision": "deny"}, {"label": "maybe"}, {"since": "March"}, {"until": "nan"}):
        with pytest.raises(InvalidInput, match=f"`{next(iter(conditions))}`"):
            EventFilter(**conditions)
    with pytest.raises(RuleError, match="amount"):
        empty.search_events(EventFilter("amount == 'large'"))
    with pytest.raises(NotFound, match="t1"):
        empty.get_event("t1")
    for read_page in (empty.search_events, empty.list_reviews):
        with pytest.raises(LimitExceeded, match="`limit`"):
            read_page(limit=1001)
        with pytest.raises(InvalidInput, match="`before`"):
            read_page(before="9" * 30)
