import itertools
import math

import numpy as np
import pytest

from stream_learner.errors import RuleError
from stream_learner.experts.pool import Pool
from stream_learner.features.schema import Schema
from stream_learner.rules.expressions import compile_expressions
from stream_learner.rules.hashing import hash_rule
from stream_learner.rules.parser import parse_rule

NUMBERS = [math.nan, -math.inf, -1, 0, 0.5, 2, 7, 90, math.inf]
TEXTS = [None, "", "us", "US", "Usa", "a@Mail.RU", "TRUE", 12]


@pytest.mark.parametrize("function", [min, max])
def test_min_and_max_match_python_in_expressions_and_rules(function):
    pairs, text = list(itertools.product(NUMBERS, repeat=2)), f"{function.__name__}(a, 2 * b, 1)"
    expected = [math.nan if math.isnan(a) or math.isnan(b) else function(a, 2 * b, 1) for a, b in pairs]
    values = compile_expressions([text, "b"], Schema(["a", "b"], [], []))(np.array(pairs), len(pairs))
    np.testing.assert_array_equal(values, np.column_stack([expected, [b for _, b in pairs]]))
    votes = Pool([f"{text} >= 1"]).compute_votes({"a": a, "b": b} for a, b in pairs)
    assert votes.ravel().tolist() == [value >= 1 for value in expected]


@pytest.mark.parametrize(
    "rule",
    [
        *(
            "lower(a) == 'us'",
            "'us' != lower(a)",
            "lower(a) in ('usa', '12', 'true')",
            "lower(a) not in ['us']",
        ),
        *("lower(a).endswith('.ru')", "lower(a).startswith(('us', 'a@'))", "'mail' in lower(a)"),
        *("'s' not in lower(a)", "lower(a) == lower(b)", "lower(a) != lower(b)"),
    ],
)
def test_lower_matches_python_and_is_false_on_missing_values(rule):
    rows = [{"a": a, "b": b} for a, b in itertools.product(TEXTS, repeat=2)]
    names = ["a", "b"] if "(b)" in rule else ["a"]
    functions = {"lower": lambda value: str(value).lower()}
    expected = [all(x[name] for name in names) and eval(rule, functions, x) for x in rows]
    assert Pool([rule]).compute_votes(rows).ravel().tolist() == expected


def test_lower_and_min_give_distinct_expert_ids():
    rules = [
        "a.endswith('x')",
        "lower(a).endswith('x')",
        "a == b",
        "lower(a) == lower(b)",
        "min(a, b) > 1",
        "max(a, b) > 1",
    ]
    assert len(set(map(hash_rule, rules))) == len(rules)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("lower(a) == 'US'", "never matches 'US'"),
        ("lower(a) > 3", "can only be tested against strings"),
        ("lower(a) == b", "can only be tested against strings"),
        ("lower(a + 1) == 'x'", "takes a feature"),
        ("min(a) > 1", "at least 2 numbers, got 1"),
        ("max(a, 'b') > 1", "the string 'b'"),
        (f"max({', '.join(['a'] * 2000)}) > 1", "nested more than"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_function_calls_are_rejected(rule, message):
    with pytest.raises(RuleError, match=message):
        parse_rule(rule)
