import itertools
import math
import operator
import random

import numpy as np
import pandas as pd
import pytest

from stream_learner import Halving
from stream_learner.experts.pool import Pool
from stream_learner.features.schema import Schema

NUMBERS = [None, -math.inf, -1, 0, 0.5, 1, 2, math.inf]
ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}
LONG_LIST = [-7, -1, 0.25, 0.5, 2, 3, 5, 8, 13, 21]
INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS = INEQUALITIES | {"==": operator.eq, "!=": operator.ne}


def compute_vote(rule, x):
    return bool(Pool([rule]).compute_votes([x])[0, 0])


def are_present(*values):
    return all(value is not None and value == value for value in values)


def generate_term(rng, depth):
    """Return a random term, and a Python function of x that computes its value."""
    if depth and rng.random() < 0.4:
        symbol = rng.choice(list(ARITHMETIC))
        (left, get_left), (right, get_right) = generate_term(rng, depth - 1), generate_term(rng, depth - 1)

        def compute_value(x):
            is_defined = are_present(get_left(x), get_right(x)) and (symbol not in "/%" or get_right(x) != 0)
            return ARITHMETIC[symbol](get_left(x), get_right(x)) if is_defined else None

        return f"({left} {symbol} {right})", compute_value
    if depth and rng.random() < 0.1:
        operand, get_operand = generate_term(rng, depth - 1)
        return f"abs({operand})", lambda x: None if get_operand(x) is None else abs(get_operand(x))
    choice = rng.choice(["a", "b", "a", "b", -1, 0, 0.5, math.inf])
    return str(choice).replace("inf", "1e999"), lambda x: x.get(choice) if isinstance(choice, str) else choice


def generate_rule(rng, depth):
    (text, get_left), (other_text, get_right) = generate_term(rng, 2), generate_term(rng, 1)
    symbol = rng.choice(list(COMPARISONS))
    if depth and rng.random() < 0.6:
        (left, test_left), (right, test_right) = generate_rule(rng, depth - 1), generate_rule(rng, depth - 1)
        return rng.choice(
            [
                (f"({left} and {right})", lambda x: test_left(x) and test_right(x)),
                (f"({left} or {right})", lambda x: test_left(x) or test_right(x)),
                (f"(not {left})", lambda x: not test_left(x)),
            ]
        )
    return rng.choice(
        [
            (
                f"{text} {symbol} {other_text}",
                lambda x: (
                    are_present(get_left(x), get_right(x)) and COMPARISONS[symbol](get_left(x), get_right(x))
                ),
            ),
            (
                f"-1 < {text} <= {other_text}",
                lambda x: are_present(get_left(x), get_right(x)) and -1 < get_left(x) <= get_right(x),
            ),
            (f"{text} is None", lambda x: not are_present(get_left(x))),
            (f"{text} in (0, 2)", lambda x: get_left(x) in (0, 2)),
            (f"{text} not in [1]", lambda x: are_present(get_left(x)) and get_left(x) != 1),
            ("c in ('p', 'r')", lambda x: x["c"] in ("p", "r")),
            ("c != 'q'", lambda x: x["c"] not in ("q", None)),
            (f"{text} in {LONG_LIST}", lambda x: get_left(x) in LONG_LIST),
            ("c.startswith(('p', 'zz'))", lambda x: x["c"] in ("p", "zzq")),
            ("c.endswith('q')", lambda x: x["c"] in ("q", "zzq")),
            ("'zq' in c", lambda x: x["c"] == "zzq"),
            ("'z' not in c", lambda x: x["c"] in ("p", "q")),
            ("a", lambda x: bool(x["a"])),
        ]
    )


def test_random_rules_match_python_evaluation():
    rng = random.Random(0)
    texts, functions = zip(*(generate_rule(rng, 3) for _ in range(600)), strict=True)
    rows = [
        {"a": a, "b": b, "c": c} for a, b, c in itertools.product(NUMBERS, NUMBERS, [None, "p", "q", "zzq"])
    ]
    for text, function, votes in zip(texts, functions, Pool(texts).compute_votes(rows).T, strict=True):
        assert votes.tolist() == [function(x) for x in rows], text


@pytest.mark.parametrize(
    ("rule", "x", "expected"),
    [
        ('x["spore-print-color"] == "r"', {"spore-print-color": "r"}, True),
        ("x[0] > 1 and x > 1", {0: 2, "x": 2}, True),
        ("zip == 2134", {"zip": "02134"}, False),
        ("zip == '5411'", {"zip": 5411.0}, True),
        ("card == 12345678901234567", {"card": 12345678901234568}, False),
        ("country == 'NA'", {"country": "NA"}, True),
        ("country != 'US'", {"country": ""}, False),
        ("billing == shipping", {"billing": "ZZ", "shipping": "ZZ"}, True),
        ("billing != shipping", {"billing": "ZZ", "shipping": "YY"}, True),
        ("billing != shipping", {"billing": "ZZ"}, False),
        ("a == b and b > 1", {"a": "2.0", "b": 2}, True),
        ("online", {"online": "false"}, False),
        ("online and online == True", {"online": "TRUE"}, True),
        ("500 < amount", {"amount": "501"}, True),
        ("-amount < 0", {"amount": 1}, True),
        ("card.count_1h > 3 and x.y.z", {"card.count_1h": 4, "x.y.z": True}, True),
        ("card.number.startswith('4111')", {"card.number": 4111222233334444}, True),
        ("'Mail' in email", {"email": "a@mail.org"}, False),
        ("amount % 100 == 0", {"amount": -300}, True),
        ("a not in ()", {"a": 1}, True),
    ],
)
def test_rule_gives_expected_vote(rule, x, expected):
    assert compute_vote(rule, x) is expected


@pytest.mark.parametrize(
    "make_value", [lambda index: f"card-{index}", lambda index: index + 0.5], ids=["category", "number"]
)
def test_wire_count_is_independent_of_list_length(make_value):
    short_model, long_model = (
        Halving([f"a in {[make_value(2 * index) for index in range(length)]}"]) for length in (10, 100_000)
    )
    probes = [-2, 0, 1, 18, 77_777, 77_778, 199_998, 200_000]
    matches = [index for index in probes if long_model.predict_one({"a": make_value(index)})]
    assert matches == [0, 18, 77_778, 199_998]
    assert len(long_model._get_circuit().wires) == len(short_model._get_circuit().wires)


def test_string_tests_apply_to_frames():
    model = Halving(["email.endswith('.ru') and n > 0 and absent is None"])
    frame = pd.DataFrame({"email": ["a@b.ru", "a@b.org", None], "n": 1})
    assert model.predict_many(frame).tolist() == [True, False, False]


@pytest.mark.parametrize("row_count", [0, 1, 2, 3, 8, 9, 64, 65, 67, 140])
@pytest.mark.parametrize("order", ["C", "F"])
def test_votes_are_correct_for_every_block_size_and_memory_order(row_count, order):
    rows = np.asarray(np.random.default_rng(0).choice([np.nan, -1, 0, 1], (row_count, 2)), order=order)
    circuit = Pool(["a > 0", "b <= 0", "a + b >= 0"]).compile_circuit(Schema(["a", "b"], [], []))
    expected = np.column_stack([rows[:, 0] > 0, rows[:, 1] <= 0, rows.sum(axis=1) >= 0])
    assert np.array_equal(circuit.evaluate_dense(rows), expected)
    assert np.array_equal(circuit.evaluate_sparse(rows), expected.nonzero())
    assert np.array_equal(circuit.select_experts(np.array([1, 2])).evaluate_dense(rows), expected[:, 1:])
