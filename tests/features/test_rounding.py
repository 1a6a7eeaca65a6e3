"""A profile's `digits` rounds its features as decimal arithmetic does."""

import decimal
import math

import numpy as np
import pytest

from stream_learner import Engine
from stream_learner.errors import InvalidInput
from stream_learner.features.rounding import round_to_digits
from tests.support.specs import make_spec


@pytest.mark.parametrize("digits", [1, 6, 9])
def test_rounding_matches_decimal_arithmetic(digits):
    rng = np.random.default_rng(digits)
    values = (rng.normal(size=5000) * 10.0 ** rng.integers(-30, 9, 5000)).tolist()
    expected = [
        float(round(number, min(max(digits - 1 - number.adjusted(), 2), 22)))
        for number in map(decimal.Decimal, values)
    ]
    assert [round_to_digits(value, digits) for value in values] == expected


def test_extreme_values_are_unchanged():
    values = [math.nan, math.inf, -1e308, 0.0, 2.0**60]
    np.testing.assert_array_equal([round_to_digits(value, 6) for value in values], values)


def test_rules_read_rounded_means_and_exact_previous_values():
    features = ["amount_mean_1h", "amount_previous"]
    profile = {"name": "card", "by": ["card"], "numbers": ["amount"], "features": features, "digits": 3}
    rule = {"when": "card.amount_mean_1h == 0.123 and card.amount_previous == amount", "then": "review"}
    engine = Engine(make_spec(profiles=[profile], rules=[{"name": "repeat"} | rule]))
    predictions = [engine.predict({"card": "c", "amount": 0.12345678}, id=index, t=index) for index in (1, 2)]
    assert ["repeat" in prediction.get("reasons", []) for prediction in predictions] == [False, True]


def test_invalid_digits_are_rejected():
    with pytest.raises(InvalidInput, match="`digits` must be an integer from 1 to 15, got 0"):
        Engine(make_spec(profiles=[{"name": "card", "by": ["card"], "digits": 0}]))
