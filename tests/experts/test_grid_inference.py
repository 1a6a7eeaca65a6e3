import random

import pandas as pd
import pytest

from stream_learner import Grid
from stream_learner.experts.pool import Pool


def generate_payments(count):
    rng = random.Random(0)
    return [
        {
            "row": row,
            "customer_id": rng.randrange(100),
            "reference": f"tx{rng.random()}",
            "memo": f"thanks for {rng.random()}",
            "day": "2026-01-02",
            "nothing": None,
            "zip": rng.choice(["02134", "10001"]),
            "online": rng.random() < 0.5,
            "mcc": rng.choice([5411, 5812]),
            "amount": str(rng.lognormvariate(3, 1)),
            **{f"v{index}": rng.gauss(0, 1) for index in range(25)},
        }
        for row in range(count)
    ]


def test_from_sample_excludes_ids_and_adds_tail_thresholds():
    grid = Grid.from_sample(generate_payments(2000), categories=["mcc"])
    assert set(grid.left_out) == {"row", "customer_id", "reference", "memo", "day", "nothing"}
    assert {name: set(values) for name, values in grid.values.items()} == {
        "zip": {"02134", "10001"},
        "online": {True, False},
        "mcc": {5411, 5812},
    }
    assert min(grid.cuts["v0"]) < -4 and max(grid.cuts["v0"]) > 4
    assert min(grid.cuts["amount"]) > 0
    assert 9000 < len(grid.conjunctions(2)) <= 10_000
    assert Grid.from_sample(pd.DataFrame(generate_payments(2000)), categories=["mcc"]) == grid


def test_wide_sample_keeps_every_single_test_and_limits_pairs():
    rng = random.Random(0)
    levels = rng.choices(["trivial", "minor", "total", "major"], [9, 9, 9, 1], k=300)
    rows = [{index: rng.random() for index in range(500)} | {"severity": level} for level in levels]
    grid = Grid.from_sample(rows)
    for name in (0, 499, "severity"):
        single_feature_grid = Grid.from_sample({name: x[name]} for x in rows)
        assert set(single_feature_grid.conjunctions(1)) <= set(grid.conjunctions(1))
    assert 4500 < len(grid.conjunctions(2)) - len(grid.conjunctions(1)) <= 5000


def test_thresholds_inside_the_sample_range_are_paired_first():
    rng = random.Random(0)
    amounts = [min(max(rng.gauss(58_000, 20_000), 100), 115_000) + rng.random() for _ in range(1000)]
    grid = Grid.from_sample(
        {"amount": amount} | {index: rng.random() for index in range(40)} for amount in amounts
    )
    assert grid.paired["amount"]
    assert all(min(amounts) <= threshold < max(amounts) for threshold in grid.paired["amount"])
    assert min(grid.cuts["amount"]) > 0


@pytest.mark.parametrize("point_mass", [1, 2000, 0.12345, 1999.98765])
def test_point_mass_at_an_extreme_gets_a_threshold(point_mass):
    rng = random.Random(0)
    ages = [point_mass if rng.random() < 0.01 else rng.randrange(2, 2000) for _ in range(1500)]
    rules = Grid.from_sample({"age": age} for age in ages).conjunctions(1)
    assert [age == point_mass for age in ages] in Pool(rules).compute_votes(
        {"age": age} for age in ages
    ).T.tolist()


def test_feature_with_few_values_gets_a_threshold_between_each_pair():
    assert Grid.from_sample({"legs": legs} for legs in [0, 2, 4, 4, 4, 8] * 9).cuts == {"legs": [0, 2, 4]}


@pytest.mark.parametrize("scale", [1, 0.5])
def test_repeated_extreme_values_get_their_own_thresholds(scale):
    days = [1] * 20 + [2] * 60 + [*range(3, 200)] * 8
    cuts = Grid.from_sample([{"age": scale * day} for day in sorted(days, key=str)]).cuts["age"]
    assert {scale * 1, scale * 198} <= set(cuts)
