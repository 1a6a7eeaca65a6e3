"""A rule on past events fires exactly where it fires live."""

import random

import numpy as np
import pytest

from stream_learner import Engine
from stream_learner.errors import RuleError
from stream_learner.features.conversion import convert_dicts
from stream_learner.pipeline.rule_evaluation import RuleEvaluator

SPEC = {
    "unlabelled": "drop",
    "features": {"amount": {"cuts": [5]}, "country": {"values": ["FR", " US", "US"]}},
    "learners": [{"name": "vote", "kind": "weighted_majority", "conjunctions": 1}],
    "profiles": [{"name": "user", "by": ["card"], "half_lives": ["1h"]}],
}
VALUES = {
    "amount": [1, 7.5, "9", -0.0, 1e300, None],
    "fee": [0, 2, "3.5", True, None],
    "country": ["FR", " FR", "fr", "US", " US", "?", "", 1, None],
    "origin": ["FR", "US", "DE", 1.0, None],
    "card": ["c1", "C1", "c2", 7, "7.0", 2**60, None],
    "signup": ["2020-01-01", "2020-09-13T12:00", "soon", None],
}
CONDITIONS = [
    *("amount > 5", "amount / fee <= 3", "fee", "fee is None", "amount in [1, 9]", "amount in lists.cards"),
    *("country == 'FR'", "country != 'US'", "country == origin", "lower(country) == lower(origin)"),
    *("origin.startswith('F')", "'r' not in lower(country)", "origin in ['DE', 1]", "risk < 0.4"),
    *("card in lists.cards", "card not in lists.cards", "lower(card) in lists.cards"),
    *("country == ' US'", "country in ['US', 1, 'fr']", "card == 7", "card in ['c1', 1152921504606846976]"),
    *("time.hour < 14", "signup.age > 86400"),
]


def make_engine(**settings):
    engine = Engine(SPEC)
    engine.update_list("cards", ["c1", 7, 9])
    engine.apply(SPEC | settings)
    return engine


def test_generated_rules_fire_as_they_do_live():
    generator = random.Random(0)
    pairs = [generator.sample(CONDITIONS, 2) for _ in range(15)]
    rules = [*CONDITIONS, *(f"not {left} {generator.choice(['and', 'or'])} {right}" for left, right in pairs)]
    live = make_engine(
        rules=[{"name": f"r{index}", "when": when, "then": "block"} for index, when in enumerate(rules)]
    )
    xs = [{name: generator.choice(values) for name, values in VALUES.items()} for _ in range(120)]
    times, predictions = 1_600_000_000 + 100 * np.arange(len(xs)), []
    for number, (x, time) in enumerate(zip(xs, times.tolist(), strict=True)):
        predictions.append(live.predict(x, number, t=time))
        if number < 3:
            live.label(number, True, t=time)
    rows, _ = convert_dicts(xs, ["amount"])
    risks, store = np.array([prediction["risk"] for prediction in predictions]), make_engine()._store
    for index, when in enumerate(rules):
        expected = [f"r{index}" in prediction.get("reasons", ()) for prediction in predictions]
        evaluator = RuleEvaluator(when, store, 1)
        for span in (slice(0), slice(9), slice(None)):
            fired = evaluator.evaluate_rows(rows.take_rows(span), risks[span], 1000 * times[span])
            assert fired.tolist() == expected[span], when
        assert when not in CONDITIONS or 0 < sum(expected) < len(xs), when


def test_evaluator_names_what_it_reads():
    when = "card == 7.0 and signup.age > 5 and user.streak > 1 and (country == 'FR' or amount == 2)"
    evaluator = RuleEvaluator(when, make_engine()._store, 1)
    assert evaluator.feature_names == ["card", "signup.age", "user.streak", "country", "amount", "signup"]
    assert evaluator.required_values == {"card": {"7"}}
    assert evaluator.evaluate_columns({}, np.zeros(2), np.zeros(2, int)).tolist() == [False, False]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("amount > 1 and card in lists.unknown", "lists.unknown"),
        ("amount > 1 and country > 5", "country"),
        ("amount > 1 and user.count_2h > 5", "user.count_2h"),
    ],
)
def test_rule_that_the_stream_would_reject_has_a_position(when, expected):
    with pytest.raises(RuleError) as caught:
        RuleEvaluator(when, make_engine()._store, 1)
    assert when[slice(*caught.value.position)] == expected
