import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_learner.errors import RuleError
from stream_learner.experts.pool import Pool


def compute_vote(rule, x):
    return bool(Pool([rule]).compute_votes([x])[0, 0])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("", "invalid syntax"),
        ("amount = 5", "invalid syntax"),
        ("print('hello')", "not part of the rule language"),
        ("a.b() > 1", "not part of the rule language"),
        ("a.startswith(4)", "strings in quotes"),
        ("a.startswith('')", "strings in quotes"),
        ("'p' in a + 1", "takes a feature"),
        ("a.endswith('0') and a > 1", "applies a string test"),
        ("abs(a, b) > 1", "not part of the rule language"),
        ("a in [" + "1, " * 200_002 + "]", "more than 200,000 values"),
        ("a or " * 30_000 + "a", "at most 100,000 characters outside lists"),
        ("a ** 2 > 1", "not part of the rule language"),
        ("a + 1", "expected a condition"),
        ("a == None", "is None"),
        ("a == ''", "is None"),
        ("a is True", "use =="),
        ("a in 'US'", "needs a list"),
        ("a in (US, FR)", "put strings in quotes"),
        ("a > 'x'", "can only be compared"),
        ("a + 1 == 'x'", "a string can only be compared"),
        ("a > 1 and a == 'x'", "as a number, but"),
        ("a\0", "null bytes"),
        ("not " * 500 + "a", "nested"),
        ("a" + " + a" * 20_000 + " > 1", "nested"),
        ("a" * 100_001, "at most 100,000 characters outside lists"),
        ("a" * 8_000_001, "at most 8,000,000 characters"),
        ("'x' is None", "a string can only be compared"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_invalid_rule_is_rejected_with_a_short_message(rule, message):
    with pytest.raises(RuleError, match=message) as error_info:
        compute_vote(rule, {})
    assert len(str(error_info.value)) < 400


TOKENS = (
    "a b a.b x[0] x['é'] 1 -2.5 1e999 9**99 'p' '' True None ( ) [ ] , + - * / % abs( .startswith( "
    "< == != in not is and or \n # 1j"
)


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TOKENS.split(" ")), max_size=7).map(" ".join) | st.text(max_size=12))
def test_arbitrary_text_is_rejected_or_can_be_negated(text):
    try:
        vote = compute_vote(text, {"a": 1})
    except RuleError:
        return
    assert compute_vote(f"not ({text.strip()}\n)", {"a": 1}) is not vote
