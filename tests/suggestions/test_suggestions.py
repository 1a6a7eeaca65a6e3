"""Suggested rules, on simulated payments with known patterns."""

import contextlib
import random

import numpy as np
import pytest

from stream_learner.archive.database import Archive
from stream_learner.archive.filters import EventFilter
from stream_learner.state.store import Table
from stream_learner.suggestions import sample, suggester
from stream_learner.suggestions.conditions import SampleColumn
from stream_learner.suggestions.histograms import CandidateConditions
from stream_learner.suggestions.suggester import suggest_rules
from tests.archive.harness import START_SECONDS, ArchivedStream
from tests.support.specs import ALWAYS_FALSE

SPEC = {"unlabelled": "drop", "mature": False, "amount": "amount", "learners": [ALWAYS_FALSE]}
EVENT_COUNT = 4500


@pytest.fixture
def make_stream(tmp_path, monkeypatch):
    """A function that archives payments, whose fraud probability is `get_risk(x, index)`."""

    def make_stream(get_risk, spec=SPEC, seed=0, has_times=True):
        generator, stream, messages = random.Random(seed), ArchivedStream(archive, spec, str(seed)), []
        for index in range(EVENT_COUNT):
            x = {
                "amount": round(generator.expovariate(0.005), 2),
                "country": generator.choice(["FR", "US", "BR", "DE", None]),
                "merchant_id": generator.randrange(150),
                "unit price": generator.gauss(0, 1),
                "email": f"user{index}@example.com",
            }
            message = {"id": index, "x": x, "y": generator.random() < get_risk(x, index)}
            messages.append(message | ({"t": START_SECONDS + 60 * index} if has_times else {}))
        stream.send(*messages).flush()
        return stream

    monkeypatch.setattr(suggester, "_cache", type(suggester._cache)())
    with contextlib.closing(Archive(f"sqlite:///{tmp_path / 'archive.sqlite3'}")) as archive:
        yield make_stream


def get_brazil_risk(x, _):
    return 1 if x["amount"] > 300 and x["country"] == "BR" else 0.003


def list_rules(stream):
    return [
        (item["then"], set(item["when"].split(" and ")))
        for item in suggest_rules(stream.archive)["suggestions"]
    ]


@pytest.mark.parametrize(
    ("settings", "unit"),
    [({}, "amount"), ({"costs": {"false_negative": "amount + 15", "false_positive": 90}}, "cost")],
)
def test_patterns_are_found_and_match_the_archive_backtest(make_stream, settings, unit):
    def get_risk(x, index):
        return max(
            get_brazil_risk(x, index), 0.95 * (x["merchant_id"] in (7, 77)), 0.4 * (x["unit price"] < -1.5)
        )

    stream = make_stream(get_risk, SPEC | settings)
    result = suggest_rules(stream.archive)
    suggestions, period = result["suggestions"], result["backtest"]
    assert {"amount >= 300", "country == 'BR'"} == set(suggestions[0]["when"].split(" and "))
    assert {"merchant_id in [7, 77]", "merchant_id in [77, 7]"} & {item["when"] for item in suggestions}
    assert any(item["when"].startswith("x['unit price'] <") for item in suggestions)
    assert [item["saved"] for item in suggestions] == sorted(
        (item["saved"] for item in suggestions), reverse=True
    )
    assert (result["unit"], result["selection"]["events"] + period["events"]) == (unit, EVENT_COUNT)
    assert result["selection"]["until"] <= period["since"]
    event_filter = EventFilter(since=period["since"] / 1000, until=period["until"] / 1000)
    for item in suggestions:
        expected = stream.archive.backtest_rule(item["when"], item["then"], event_filter)
        assert item["backtest"] | {"saved": item["saved"]} == {
            key: expected[key] for key in [*item["backtest"], "saved"]
        }


@pytest.mark.parametrize(("seed", "rate"), list(enumerate([0, 0.01, 0.1, 0.45])))
def test_random_labels_give_no_suggestion(make_stream, seed, rate):
    result = suggest_rules(make_stream(lambda *_: rate, seed=seed).archive)
    assert result["suggestions"] == []
    assert "missed positives" in result["reason"]


def test_pattern_that_has_ended_fails_its_backtest(make_stream):
    stream = make_stream(lambda x, index: get_brazil_risk(x, index) if index < 2000 else 0.04)
    result = suggest_rules(stream.archive)
    assert (result["suggestions"], "saved nothing" in result["reason"]) == ([], True)


def test_pattern_that_has_just_begun_is_found(make_stream):
    stream = make_stream(lambda x, index: 1 if index > 4000 and x["country"] is None else 0.01)
    assert list_rules(stream)[0] == ("block", {"country is None"})


def test_events_with_one_time_and_no_amount_are_split_by_order(make_stream):
    stream = make_stream(get_brazil_risk, SPEC | {"amount": None}, has_times=False)
    result = suggest_rules(stream.archive)
    (suggestion,) = result["suggestions"]
    counts = suggestion["backtest"]
    assert (result["unit"], counts["positive_amount"]) == ("mistakes", None)
    assert suggestion["saved"] == counts["changed_positives"] - counts["changed_negatives"] > 30


def test_leader_of_a_challenger_is_suggested_until_it_is_a_rule(make_stream):
    features = {"amount": {"cuts": [100, 300]}, "country": {"values": ["FR", "BR"]}}
    learners = [{"name": "vote", "kind": "weighted_majority", "conjunctions": 2}, ALWAYS_FALSE]
    stream = make_stream(get_brazil_risk, spec := SPEC | {"features": features, "learners": learners})
    stream.store.commit(stream.engine.publish())
    (suggestion,) = suggest_rules(stream.archive)["suggestions"]
    assert (suggestion["source"], suggestion["when"]) == ("learner", "amount > 300 and country == 'BR'")
    rule = {key: suggestion[key] for key in ("name", "when", "then")} | {"mode": "shadow"}
    stream.change_spec(spec | {"rules": [rule]})
    del stream.store.tables[Table.STATE]["given"]
    assert (stream.rejected, list_rules(stream)) == ([], [])


def test_sample_is_bounded_and_skips_the_pending_events(make_stream, monkeypatch):
    monkeypatch.setattr(sample, "MAX_EVENTS", 1000)
    stream = make_stream(get_brazil_risk)
    stream.send(
        *(
            {"id": f"p{index}", "x": {}, "y": True} if index == 7000 else {"id": f"p{index}", "x": {}}
            for index in range(8000)
        )
    )
    result = suggest_rules(stream.flush())
    assert 1000 <= result["selection"]["events"] + result["backtest"]["events"] < EVENT_COUNT
    assert len(result["suggestions"]) == 1


def test_cached_result_is_discarded_by_an_erasure(make_stream, monkeypatch):
    monkeypatch.setattr(suggester, "MIN_CACHED_EVENTS", 0)
    stream = make_stream(lambda x, _: x["merchant_id"] == 7)
    result = suggest_rules(stream.archive)
    assert list_rules(stream) == [("block", {"merchant_id == 7"})]
    stream.send({"id": "new", "x": {}, "y": False})
    assert suggest_rules(stream.flush()) == result
    stream.archive.erase_value("merchant_id", "7", "token")
    assert list_rules(stream) == []


def test_histogram_sums_equal_the_sums_over_each_condition():
    generator, rows = np.random.default_rng(0), np.arange(300)
    numbers = generator.choice([np.nan, -np.inf, np.inf, *generator.normal(size=40)], len(rows))
    codes = generator.choice([np.nan, *range(30)], len(rows))
    columns = [SampleColumn("a", numbers), SampleColumn("b", codes, list(map(str, range(30))))]
    candidates, weights = CandidateConditions(columns, len(rows), rows[:100]), generator.random(len(rows))
    sums = candidates.sum_weights(rows[50:], weights)
    assert np.count_nonzero(sums) > 70
    for column_index, candidate_index in np.argwhere(sums):
        selected = candidates.get_condition(column_index, candidate_index).select_rows(rows[50:])
        assert sums[column_index, candidate_index] == pytest.approx(weights[selected].sum())
