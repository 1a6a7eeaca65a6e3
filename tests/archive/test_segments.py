import datetime
from collections import Counter, defaultdict

import pytest

from stream_learner.errors import InvalidInput
from tests.archive.harness import SPEC, ArchivedStream, send_payments

COUNTRIES = {None: None, "": None, "FR": "FR", " FR": "FR", "BR": "BR", "US": "US", "us": "us", 7: 7, True: 1}


def test_segments_match_a_brute_force_count(archive):
    stream = ArchivedStream(archive)
    events, labels = send_payments(stream, 1, 900)
    expected = defaultdict(Counter)
    for event, prediction in zip(events, stream.predictions, strict=True):
        date = datetime.datetime.fromtimestamp(event["t"], datetime.UTC).date()
        monday, label = date - datetime.timedelta(date.weekday()), labels.get(event["id"])
        amount, is_flagged = event["x"].get("amount", 0), prediction["prediction"]
        expected[COUNTRIES[event["x"].get("country")], monday.isoformat()].update(
            events=1,
            blocked=int(prediction["decision"] == "block"),
            reviewed=int(prediction["decision"] == "review"),
            labelled=int(label is not None),
            true_positives=int(label is True and is_flagged),
            false_negatives=int(label is True and not is_flagged),
            amount=amount,
            missed_amount=amount * (label is True and prediction["decision"] == "allow"),
            blocked_amount=amount * (label is False and is_flagged),
        )
    segments = stream.archive.compute_segments("country", "week")["segments"]
    assert len(segments) == len(expected)
    for segment in segments:
        counts = expected[segment["value"], segment["period"]]
        assert {name: segment[name] for name in counts} == pytest.approx(dict(counts))


def test_one_segment_has_the_live_totals(archive):
    stream = ArchivedStream(archive, SPEC | {"costs": {"false_negative": "amount", "false_positive": 5}})
    send_payments(stream, 2, 400)
    (segment,), served = stream.archive.compute_segments()["segments"], stream.metrics["served"]
    assert segment["false_positives"] + segment["false_negatives"] == served["mistakes"] > 0
    assert segment["cost"] == pytest.approx(served["cost"], abs=0.01)


def test_less_frequent_values_are_combined(archive):
    stream = ArchivedStream(archive)
    events, _ = send_payments(stream, 3, 300)
    result = stream.archive.compute_segments("email", limit=2)
    missing_count = sum("email" not in event["x"] for event in events)
    assert [(item["events"], item["other"]) for item in result["segments"]] == [
        (missing_count, False),
        (1, False),
        (299 - missing_count, True),
    ]
    assert result["other_values"] == 299 - missing_count
    with pytest.raises(InvalidInput, match="`period`"):
        stream.archive.compute_segments(period="year")
    with pytest.raises(InvalidInput, match=r"`by`.*'e_mail'"):
        stream.archive.compute_segments("e_mail")
    assert ArchivedStream(archive, uid="empty").archive.compute_segments("email", "day")["segments"] == []
