"""The compiled reader returns a prefix of the row that `Schema.encode_row` returns."""

import collections
import decimal
import random
import sys

import numpy as np
import pandas as pd
import pytest

from stream_learner import WeightedMajority
from stream_learner.errors import FeatureError
from stream_learner.features.dict_reader import build_dict_reader
from stream_learner.features.patterns import Pattern
from stream_learner.features.schema import Schema
from tests.support.feature_values import VALUE_TYPES, generate_values

SCHEMA = Schema(["a", 7], ["c", "d"], ["x", "5", "2.5"], [Pattern("d", "startswith", frozenset("x"))])
VALUES = [None, -1.0, 2.5, 5, 5.0, True, 10**400, "", "5", "true", "x", "xy", np.nan, np.inf, pd.NA, pd.NaT]
VALUES += [np.float32(2.5), np.int8(5), np.True_, np.str_("x"), decimal.Decimal(5), [1], (1,), b"5", 1j]


def get_row_or_error(x, prefix=b""):
    try:
        return repr(np.frombuffer(SCHEMA.encode_row(x, prefix)).tolist())
    except FeatureError as error:
        return str(error)


@pytest.mark.parametrize("sample_keys", [[], ["d", 7, "other", "c", "a"]])
def test_prefix_gives_the_same_row_or_error(sample_keys):
    rng, read_dict, widths = random.Random(0), build_dict_reader(SCHEMA, dict.fromkeys(sample_keys)), set()
    for _ in range(5000):
        x = {name: rng.choice(VALUES) for name in ["d", 7, "other", "a", "c"] if rng.random() < 0.7}
        prefix = read_dict(x)
        widths.add(len(prefix) // 8)
        assert get_row_or_error(x, prefix) == get_row_or_error(x), x
    assert widths == {0, 2, 3, 4}


@pytest.mark.parametrize("value_type", VALUE_TYPES)
def test_prefix_gives_the_same_row_or_error_for_every_value_type(value_type):
    read_dict = build_dict_reader(SCHEMA, {})
    for value in generate_values(value_type):
        for x in ({"a": value}, {"c": value}, {"d": value}):
            assert get_row_or_error(x, read_dict(x)) == get_row_or_error(x), x


@pytest.mark.parametrize("category", ["x", "unknown"])
def test_reader_leaks_no_references(category):
    read_dict, x = build_dict_reader(SCHEMA, {}), {"a": float("1.5"), "c": category}
    reference_counts, block_count = (sys.getrefcount(x), sys.getrefcount(x["a"])), sys.getallocatedblocks()
    for _ in range(5000):
        read_dict(x)
    assert (sys.getrefcount(x), sys.getrefcount(x["a"])) == reference_counts
    assert sys.getallocatedblocks() < block_count + 1000


def test_other_mappings_are_read_through_their_own_methods():
    model = WeightedMajority(["a > 1"])
    assert model.predict_one(collections.ChainMap({}, {"a": 2}))
    assert not model.predict_one(collections.defaultdict(lambda: 2))
