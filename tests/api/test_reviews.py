import concurrent.futures
import threading
from urllib.parse import quote

import pytest

from stream_learner import Client
from stream_learner.errors import Backlogged, PredictionTimeout
from stream_learner.redis_store import review_claims
from stream_learner_api import archive_schemas
from tests.support.archived_api import REVIEW_SPEC, assert_matches_schema, open_stream_api
from tests.support.services import run_archiver, run_worker
from tests.support.waiting import wait_until, wait_until_drained

DAY_SECONDS = 86_400
START_SECONDS = 1_600_000_000


def make_payments(count):
    """Return payments that are all sent to review. A higher index has a higher value."""
    return [{"id": f"t{index}", "x": {"amount": 100 + index}} for index in range(count)]


def list_queue_ids(api):
    return [review["id"] for review in api.request_json("GET", "reviews")["reviews"]]


def claim_next(api, reviewer, **fields):
    review = api.request_json("POST", "claims", json={"reviewer": reviewer, **fields})["review"]
    return review and review["id"]


def test_queue_pages_hold_unlabelled_reviews_by_descending_value(api):
    labels = [{"id": "t1", "y": True}, {"id": "t3", "y": None}, {"id": "t4", "action": "allowed"}]
    api.send_messages(*make_payments(6), {"id": "small", "x": {"amount": 1}}, *labels)
    first_page = api.request_json("GET", "reviews?limit=3")
    last_page = api.request_json("GET", "reviews", params={"before": first_page["next"]})
    assert [review["id"] for review in first_page["reviews"] + last_page["reviews"]] == [
        "t5",
        "t4",
        "t2",
        "t0",
    ]
    assert (first_page["size"], last_page["next"]) == (4, None)
    assert_matches_schema(first_page, archive_schemas.ReviewPage)


def test_verdict_can_be_changed_until_a_label_overturns_it(api):
    event_id = "a/b?\n=1"
    path = f"reviews/{quote(event_id, safe='')}"
    api.send_messages({"id": event_id, "x": {"amount": 500}})
    verdicts = [(True, "first", "<b>lost</b>"), (False, "second", None), (False, "second", "confirmed")]
    for y, reviewer, note in verdicts:
        event = api.request_json("POST", path, json={"y": y, "reviewer": reviewer, "note": note})
        assert (event["label"], event["is_verdict"], list_queue_ids(api)) == (y, True, [])
    assert [(item["y"], item["reviewer"], item["note"]) for item in event["history"]] == verdicts
    assert_matches_schema(event, archive_schemas.Event)
    metrics = api.send_messages({"id": event_id, "y": True})
    assert (metrics["labelled"], metrics["positives"], metrics["rejected"]) == (1, 1, 0)
    queue = api.request_json("GET", "reviews")
    assert (queue["size"], queue["oldest_at"], queue["verdicts"], queue["overturned"]) == (0, None, 1, 1)
    for y in (True, False):
        assert "outranks" in api.get_error("POST", path, 409, json={"y": y})


def test_invalid_verdict_stores_nothing(api):
    metrics = api.send_messages(*make_payments(1), {"id": "early", "y": True})
    for body in [
        {},
        {"y": None},
        {"y": "maybe"},
        {"y": 2},
        {"y": True, "note": "n" * 10_001},
        {"y": True, "by": 1},
    ]:
        api.get_error("POST", "reviews/t0", 422, json=body)
    for event_id in ("unknown", "early"):
        assert event_id in api.get_error("POST", f"reviews/{event_id}", 404, json={"y": True})
    assert wait_until_drained(api.client, "s") == metrics and list_queue_ids(api) == ["t0"]


def test_verdicts_on_historical_events_follow_event_time(api):
    def make_payment(day):
        return {"id": f"d{day}", "x": {"amount": 500}, "t": START_SECONDS + day * DAY_SECONDS}

    metrics = api.send_messages(*map(make_payment, [0, 6, 12]))
    assert list_queue_ids(api) == ["d12", "d6"]
    assert "expired" in api.get_error("POST", "reviews/d0", 409, json={"y": True})
    assert api.request_json("POST", "reviews/d6", json={"y": True})["status"] == "labelled"
    assert api.client.metrics("s")["clock"] == metrics["clock"] and list_queue_ids(api) == ["d12"]


def test_assumed_negative_stays_in_queue_and_takes_a_verdict(api):
    api.client.put_spec("s", REVIEW_SPEC | {"unlabelled": "negative", "settle": "1d"}, restart=True)
    first_payment = {"id": "first", "x": {"amount": 500}, "t": START_SECONDS}
    api.send_messages(
        first_payment, {"id": "later", "x": {"amount": 1}, "t": START_SECONDS + 2 * DAY_SECONDS}
    )
    review = api.client.claim_review("s", "a")["review"]
    assert (review["id"], review["assumed"], list_queue_ids(api)) == ("first", True, ["first"])
    event = api.client.submit_verdict("s", "first", True, timeout=60)
    assert (event["label"], event["assumed"], list_queue_ids(api)) == (True, False, [])


def test_claim_is_renewed_skipped_and_released(api):
    api.send_messages(*make_payments(3))
    assert [claim_next(api, reviewer) for reviewer in ("a", "b", "a")] == ["t2", "t1", "t2"]
    assert "'b'" in api.get_error("POST", "claims", 409, json={"reviewer": "a", "id": "t1"})
    assert claim_next(api, "a", skip=["t2"]) == "t0"
    assert [review["claimed_by"] for review in api.client.list_reviews("s")["reviews"]] == [None, "b", "a"]
    assert [claim_next(api, "c", id="t2"), claim_next(api, "d")] == ["t2", None]
    assert api.http.delete("claims", params={"reviewer": "b"}).status_code == 204
    assert_matches_schema(claim := api.client.claim_review("s", "d"), archive_schemas.ClaimResponse)
    assert claim["review"]["id"] == "t1"
    assert "reviewer" in api.get_error("POST", "claims", 422, json={"reviewer": ""})
    api.get_error("POST", "claims", 404, json={"reviewer": "a", "id": "unknown"})


def test_claims_expire_and_are_limited(api, monkeypatch):
    api.send_messages(*make_payments(2))
    monkeypatch.setattr(review_claims, "MAX_CLAIMS", 1)
    with monkeypatch.context() as patch:
        patch.setattr(review_claims, "CLAIM_DURATION_MS", 1)
        assert claim_next(api, "a") == "t1"
    wait_until(lambda: not any(review["claimed_by"] for review in api.client.list_reviews("s")["reviews"]))
    assert [claim_next(api, "b"), claim_next(api, "b")] == ["t1", "t1"]
    with pytest.raises(Backlogged, match="limit"):
        api.client.claim_review("s", "c")


def test_concurrent_reviewers_get_each_event_exactly_once(api, redis_server, archive_url):
    def review_until_empty(reviewer):
        event_ids = []
        with Client(redis_server.url, archive_url=archive_url, timeout=60) as client:
            while review := client.claim_review("s", reviewer)["review"]:
                client.submit_verdict("s", review["id"], True, reviewer=reviewer, timeout=60)
                event_ids.append(review["id"])
        return event_ids

    api.send_messages(*(payments := make_payments(40)))
    with concurrent.futures.ThreadPoolExecutor(5) as executor:
        reviewed_ids = [event_id for ids in executor.map(review_until_empty, "abcde") for event_id in ids]
    assert sorted(reviewed_ids) == sorted(payment["id"] for payment in payments)


def test_success_of_opposite_concurrent_verdicts_includes_the_final_label(api):
    def submit_verdict(event_id, y):
        barrier.wait()
        return api.http.post(f"reviews/{event_id}", json={"y": y}).status_code

    api.send_messages(*(payments := make_payments(5)))
    barrier = threading.Barrier(2)
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        for event_id in [payment["id"] for payment in payments]:
            statuses = list(executor.map(submit_verdict, [event_id] * 2, [False, True]))
            assert set(statuses) <= {200, 409} and statuses[api.client.event("s", event_id)["label"]] == 200


def test_reviewed_event_leaves_queue_while_archiver_or_worker_is_stopped(
    redis_server, archive_url, compiled_kernels
):
    redis_url = redis_server.url
    with open_stream_api(redis_url, archive_url, REVIEW_SPEC) as api:
        with run_worker(redis_url, with_archiver=False, archive_url=archive_url):
            with run_archiver(redis_url, archive_url=archive_url):
                api.send_messages(*make_payments(3))
                wait_until(lambda: list_queue_ids(api))
            api.client.submit_verdict("s", "t2", True, timeout=60)
        for y in (True, False):
            with pytest.raises(PredictionTimeout, match="is stored"):
                api.client.submit_verdict("s", "t1", y, timeout=0)
        queue = api.client.list_reviews("s", limit=1)
        assert ([review["id"] for review in queue["reviews"]], queue["size"]) == (["t0"], 1)
        assert claim_next(api, "a") == "t0"
        with run_worker(redis_url, archive_url=archive_url):
            assert wait_until_drained(api.client, "s")["review"]["verdicts"] == 2
            assert api.client.claim_review("s", "b", "t1")["review"]["label"] is False
