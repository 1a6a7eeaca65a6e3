import random

import pytest

from stream_learner.archive import scan
from stream_learner.archive.filters import EventFilter
from stream_learner.errors import InvalidInput, LimitExceeded, RuleError
from tests.archive.harness import SPEC, START_SECONDS, ArchivedStream, generate_payments, send_payments

CONDITIONS = [
    *("amount > 120", "amount <= 0", "amount is None", "amount % 7 < 2", "age < 35", "age != 41"),
    *("country == 'FR'", "country != 'BR'", "country in ['US', 7]", "country is None", "country == True"),
    *("lower(country) == 'us'", "email.endswith('.com')", "'example.org' in lower(email)", "card_id == 3"),
    *("card_id not in ['c1', 'c2', 4]", "card_id == country", "amount > 2 * card.amount_mean_1d"),
    *("card.count_1d >= 2", "risk > 0.2", "time.hour < 6", "amount / (age - 17) > 3"),
]
LIVE_COUNTS = ("fired", "changed", "labelled", "right", "wrong", "changed_right", "changed_wrong")


def generate_rules(seed, count):
    rng, rules = random.Random(seed), []
    for index in range(count):
        template = rng.choice(["{}", "not {}", "{} and {}", "{} or {}", "{} and not ({} or {})"])
        when, then = template.format(*rng.sample(CONDITIONS, 3)), rng.choice(["allow", "review", "block"])
        rules.append({"name": f"rule{index}", "when": when, "then": then, "mode": "shadow"})
    return rules


def get_live_counts(document):
    return {name: document[name] for name in LIVE_COUNTS}


@pytest.mark.parametrize("labels", [{}, {"unlabelled": "negative", "mature": True, "settle": "5d"}])
def test_backtest_of_a_new_rule_equals_its_live_statistics(archive, labels):
    applied_rules = [
        {"name": "trusted", "when": "card_id == 'c9' or amount < 5", "then": "allow"},
        {"name": "large", "when": "amount > 300", "then": "block"},
        {"name": "abroad", "when": "country == 'BR'", "then": "review"},
        {"name": "young", "when": "age < 18", "then": "block", "mode": "earned"},
    ]
    spec, shadow_rules = (
        SPEC | labels | {"rules": applied_rules, "holdout": 0.2},
        generate_rules(len(labels), 25),
    )
    archived, live = (
        ArchivedStream(archive, spec),
        ArchivedStream(archive, spec | {"rules": applied_rules + shadow_rules}, "live"),
    )
    for stream in (archived, live):
        send_payments(stream, 1, 700)
    statistics = live.metrics["rules"]
    assert sum(statistics[rule["name"]]["changed_right"] > 0 for rule in shadow_rules) > 10
    for rule in applied_rules + shadow_rules:
        backtest, expected = (
            archived.archive.backtest_rule(rule["when"], rule["then"]),
            statistics[rule["name"]],
        )
        assert get_live_counts(backtest) == get_live_counts(expected), rule
        if rule["then"] == "block":
            missed_amount = backtest["total_positive_amount"] - backtest["positive_amount"]
            assert round(missed_amount, 2) == expected["money"]["missed"]
            assert backtest["negative_amount"] == expected["money"]["blocked"]


def test_live_rule_keeps_the_list_that_it_read_and_a_new_rule_reads_the_current_list(archive):
    rule = {"name": "stolen", "when": "card_id in lists.stolen", "then": "block"}
    stream = ArchivedStream(archive, SPEC | {"lists": ["stolen"], "rules": [rule]})
    events, _ = send_payments(stream, 2, 200)
    stream.change_list("stolen", add=["c1", "3"])
    events += send_payments(stream, 3, 200, 200)[0]
    backtest = stream.archive.backtest_rule("card_id  in  lists.stolen", "block")
    assert get_live_counts(backtest) == get_live_counts(stream.metrics["rules"]["stolen"])
    is_listed = [event["x"]["card_id"] in ("c1", "3", 3) for event in events]
    assert backtest["fired"] == sum(is_listed[200:]) > 0
    assert stream.archive.backtest_rule("card_id in lists.stolen and True", "block")["fired"] == sum(
        is_listed
    )
    with pytest.raises(RuleError, match="no list named 'lost'"):
        stream.archive.backtest_rule("card_id in lists.lost", "block")


def test_saving_uses_the_served_costs_within_the_period(archive):
    costs = {"false_negative": "amount + 15", "false_positive": 5}
    stream = ArchivedStream(archive, SPEC | {"costs": costs})
    events, labels = send_payments(stream, 4, 600)
    is_blocked = {prediction["id"]: prediction["prediction"] for prediction in stream.predictions}
    fired = [event for event in events[100:] if event["x"].get("amount", 0) > 60]
    savings = {
        event["id"]: event["x"]["amount"] + 15 if labels[event["id"]] else -5
        for event in fired
        if event["id"] in labels
    }
    period = EventFilter(since=START_SECONDS + 3000 * 100)
    block, allow = (stream.archive.backtest_rule("amount > 60", then, period) for then in ("block", "allow"))
    assert block["saved"] == pytest.approx(
        sum(value for key, value in savings.items() if not is_blocked[key])
    )
    assert allow["saved"] == pytest.approx(-sum(value for key, value in savings.items() if is_blocked[key]))
    assert (block["events"], block["first_time"]) == (500, 1000 * events[100]["t"])
    assert block["examples"] == [event["id"] for event in fired[::-1][:10]]


def test_feature_that_became_numeric_and_a_later_amount_cover_earlier_events(archive):
    first_spec = {key: value for key, value in SPEC.items() if key not in ("amount", "profiles")}
    stream = ArchivedStream(archive, first_spec)
    events, _ = send_payments(stream, 5, 100)
    stream.change_spec(SPEC | {"rules": [{"name": "young", "when": "age < 18", "then": "review"}]})
    events += send_payments(stream, 6, 100, 100)[0]
    backtest = stream.archive.backtest_rule("age > 20", "block")
    amounts = [event["x"].get("amount", 0) for event in events if float(event["x"].get("age", 0)) > 20]
    assert (backtest["fired"], backtest["fired_amount"]) == (len(amounts), pytest.approx(sum(amounts)))


def test_labels_that_wait_are_counted_separately(archive):
    stream = ArchivedStream(archive, SPEC | {"unlabelled": "negative", "mature": True, "settle": "30d"})
    events, _ = generate_payments(7, 10)
    stream.send(*events, {"id": "t3", "y": True, "t": events[-1]["t"]})
    backtest = stream.flush().backtest_rule("True", "block")
    assert (backtest["fired"], backtest["labelled"], backtest["waiting_positives"]) == (10, 0, 1)


def test_features_that_no_event_has_are_listed(archive):
    stream = ArchivedStream(archive)
    send_payments(stream, 9, 20)
    backtest = stream.archive.backtest_rule("amt > 5 or email == 'a' or risk > 2 or time.hour > 30", "block")
    assert (backtest["fired"], backtest["unrecorded_features"]) == (0, ["amt"])


def test_invalid_action_and_too_many_events_are_refused(archive, monkeypatch):
    stream = ArchivedStream(archive)
    send_payments(stream, 8, 20)
    with pytest.raises(InvalidInput, match="`then`"):
        stream.archive.backtest_rule("amount > 1", "deny")
    monkeypatch.setattr(scan, "MAX_AGGREGATED_EVENTS", 19)
    with pytest.raises(LimitExceeded, match="about 20 events, and the limit is 19"):
        stream.archive.backtest_rule("amount > 1", "block")
