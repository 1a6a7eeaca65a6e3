"""An error in a rule has the position of the invalid text."""

import random

import pytest

from stream_learner import Engine
from stream_learner.errors import RuleError, SpecError
from stream_learner.rules.parser import parse_rule
from tests.support.specs import ALWAYS_FALSE


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("amount > 5 and sqrt(fee) > 2", "sqrt(fee)"),
        ("  \n amount > 5 and fee + 1", "fee + 1"),
        ("city == 'Zürich ☃' and amount ** 2 > 4", "amount ** 2"),
        ("(city == 'é'\r\n and country in ['US', FR])", "FR"),
        ("amount > 5 and country > 'US'", "country > 'US'"),
        ("amount > 5 and amount + 1 in lists.amounts", "amount + 1 in lists.amounts"),
        ("city == 'Zürich' and amount > > 5", ">"),
        ("city == 'Zürich' and (amount > 5", "("),
        ("city == 'é' && amount > 5", "&"),
        ("amount >", ">"),
    ],
)
def test_position_selects_the_invalid_expression(rule, expected):
    with pytest.raises(RuleError) as caught:
        parse_rule(rule)
    start, end = caught.value.position
    assert (start, rule[start:end]) == (rule.rindex(expected), expected)
    assert str(caught.value).endswith(f"(at character {start + 1})")


def test_position_is_within_any_invalid_text():
    generator, positions = random.Random(0), []
    tokens = [
        *"()[]'\"\\\n\r\f\t\0,.=<é☃ #",
        "a",
        "1",
        " in ",
        " and ",
        "lists",
        "lower(",
        "'''",
        "f'{",
        "\ud800",
    ]
    for _ in range(5000):
        rule = "".join(generator.choices(tokens, k=generator.randrange(8)))
        try:
            parse_rule(rule)
        except RuleError as error:
            positions.append(error.position)
            assert error.position is None or 0 <= error.position[0] <= error.position[1] <= len(rule)
    assert sum(map(bool, positions)) > 3000


def test_spec_error_keeps_the_position():
    rules = [{"name": "big", "when": "amount > 5 and fee + 1", "then": "block"}]
    with pytest.raises(SpecError, match="rules: 'big'") as caught:
        Engine({"unlabelled": "drop", "learners": [ALWAYS_FALSE], "rules": rules})
    assert caught.value.position == (15, 22)
