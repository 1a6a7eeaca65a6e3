"""The sentences and conditions that the workbench derives from an event."""

import pytest

from stream_learner.features.values import convert_to_category
from stream_learner.rules.parser import Feature, parse_rule
from stream_learner.spec.model import load_spec
from stream_learner_api.dashboard.workbench.keys import build_key_condition, find_keys
from stream_learner_api.dashboard.workbench.reasons import describe_feature, describe_reasons
from tests.support.specs import make_spec

PROFILES = [{"name": "card", "by": ["card_id"]}, {"name": "till", "by": ["store", "lane"]}]


@pytest.mark.parametrize(
    ("name", "value", "expected_sentence"),
    [
        ("card.count_1h", 5.234, "This card has had about 5.23 recent payments (half-life 1h)"),
        (
            "card.positive_rate_7d",
            0.25,
            "25.0% of this card's recent labelled payments were fraud (half-life 7d)",
        ),
        ("card.since_last", 90.0, "This card's previous payment was 1.5 min earlier"),
        ("card.merchant_id_is_new", 1.0, "This merchant_id is new for this card"),
        ("card.merchant_id_is_new", 0.0, "This merchant_id is not new for this card"),
        ("card.amount_previous_2", 1234.5, "This card's amount before the previous one was 1,234"),
        ("card.amount_log_ratio", 0.123456789, "card.amount_log_ratio is 0.123457"),
        ("card.streak", None, "card.streak is missing"),
        ("card.brand", "{visa}", "card.brand is {visa}"),
        ("card.streak", "text", "card.streak is text"),
        ("amount", 812.123456789, "amount is 812.123456789"),
    ],
)
def test_feature_is_described_in_words(name, value, expected_sentence):
    assert describe_feature(name, {name: value}, {"card"}) == expected_sentence


@pytest.mark.parametrize(
    ("decision", "fired_rules", "reasons", "expected_sentences"),
    [
        ("block", ["a"], ["a"], ["The rule a matched."]),
        ("block", ["a"], ["a", "a"], ["The rule a matched.", "a is 7, which raised the risk."]),
        ("block", ["shadow"], ["a"], ["The model voted to block it.", "a is 7, which raised the risk."]),
        ("review", [], [], ["It was not blocked, but is among the payments of highest risk."]),
        ("allow", [], [], []),
    ],
)
def test_reasons_distinguish_rules_from_features(decision, fired_rules, reasons, expected_sentences):
    rules = [{"name": "a", "when": "a > 5", "then": "block"}]
    event = {"decision": decision, "holdout": False, "rules": fired_rules, "reasons": reasons, "x": {"a": 7}}
    described = describe_reasons(event, load_spec(make_spec(rules=rules)), is_deciding_spec=True)
    assert [reason.sentence for reason in described] == expected_sentences


def test_keys_are_profile_keys_and_identifiers_without_placeholders():
    x = {"card_id": 7.0, "store": "s", "lane": 2, "deviceId": "d", "email": "unknown", "paid": 3, "ip": [1]}
    expected_keys = [{"card_id": "7"}, {"store": "s", "lane": "2"}, {"deviceId": "d"}]
    assert find_keys(x, load_spec(make_spec(profiles=PROFILES))) == expected_keys


@pytest.mark.parametrize(
    "text", ["007", "12345678901234567891", "1.10", "-5", "a' or True or '", "\\\n", "nan"]
)
def test_key_condition_tests_exactly_its_value(text):
    condition = parse_rule(build_key_condition({"it's": text}))
    assert condition.term == Feature("it's")
    assert [convert_to_category("", value) for value in condition.values] == [text]
