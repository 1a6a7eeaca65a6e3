"""Votes do not depend on the memory layout of rows, or on the column types of a frame."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_learner import WeightedMajority
from stream_learner.errors import FeatureError, InvalidInput
from stream_learner.experts.pool import Pool
from stream_learner.features.schema import Schema

CIRCUIT = Pool(["a > 0", "b + c <= 0", "c > 1"]).compile_circuit(Schema(["a", "b", "c"], [], []))
LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "column-major slice": lambda rows: np.asfortranarray(np.vstack([-rows, rows]))[len(rows) :],
    "stride 2": lambda rows: rows.repeat(2, axis=0)[::2],
    "negative stride": lambda rows: rows[::-1].copy()[::-1],
}


@pytest.mark.parametrize("row_count", [0, 1, 3, 64, 131])
@pytest.mark.parametrize("convert_layout", LAYOUTS.values(), ids=LAYOUTS)
def test_circuit_and_subcircuits_read_any_layout(convert_layout, row_count):
    rows = np.random.default_rng(row_count).normal(size=(row_count, 3))
    expected = np.column_stack([rows[:, 0] > 0, rows[:, 1] + rows[:, 2] <= 0, rows[:, 2] > 1])
    for expert_indices in ([1], [0, 2], [0, 1, 2]):
        votes = CIRCUIT.select_experts(np.array(expert_indices)).evaluate_dense(convert_layout(rows))
        assert np.array_equal(votes, expected[:, expert_indices])
    assert np.array_equal(CIRCUIT.evaluate_sparse(convert_layout(rows)), expected.nonzero())


@pytest.mark.parametrize("rows", [np.zeros((2, 4)), np.zeros(3), np.zeros((2, 3), np.float32)])
def test_circuit_rejects_rows_of_wrong_shape_or_dtype(rows):
    with pytest.raises(InvalidInput, match="rows must have 3 floats each"):
        CIRCUIT.evaluate(rows)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("column_names", ["ba", "bza", "iab", "a", "fnab", "cbifna"])
def test_frames_with_mixed_column_types_match_dicts(library, column_names):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(2, 2, 150).tolist() for name in "abz"} | {
        "i": [f"id{row}" for row in range(150)],
        "f": (rng.random(150) < 0.5).tolist(),
        "n": [None if row % 7 == 0 else row % 5 for row in range(150)],
        "c": [[None, "x", "y"][row % 3] for row in range(150)],
    }
    rules = ["a > 2", "b <= 1 and a > 0", "False"]
    rules += [rule for rule in ("f > 0", "n > 2", "c == 'x'") if rule[0] in column_names]
    dict_model = WeightedMajority(rules, costs={"false_negative": "b", "max": 4})
    frame_model, labels = dict_model.clone(), rng.random(150) < 0.5
    rows = [{name: columns[name][row] for name in column_names} for row in range(150)]
    frame = library.DataFrame({name: columns[name] for name in column_names})
    frame_model.learn_many(frame, library.Series(labels))
    for x, y in zip(rows, labels, strict=True):
        dict_model.learn_one(x, y)
    assert frame_model.dump_state() == dict_model.dump_state()
    assert frame_model.predict_many(frame).to_list() == [dict_model.predict_one(x) for x in rows]


@pytest.mark.parametrize("weight", [1, 2])
@pytest.mark.parametrize("step", [1, -3])
def test_float_frame_in_any_column_order_matches_dicts(weight, step):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=list("czab"))[::step]
    frame_model, labels = WeightedMajority(["a > 0", "b + c <= 0", "c > 1"]), frame.b + frame.a > 0
    dict_model, rows = frame_model.clone(), frame.to_dict("records")
    frame_model.learn_many(frame, labels, weight)
    for x, y in zip(rows, labels, strict=True):
        dict_model.learn_one(x, y, weight)
    assert frame_model.dump_state() == dict_model.dump_state()
    assert frame_model.predict_many(frame).to_list() == [dict_model.predict_one(x) for x in rows]


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("unused_columns", [{}, {"id": ["p", "q"]}])
def test_null_in_an_integer_categorical_column_is_missing(unused_columns):
    frame = pd.DataFrame({"a": pd.Categorical([1, None]), "b": [1, 1]} | unused_columns)
    assert WeightedMajority(["a <= 1 and b > 0"]).predict_many(frame).to_list() == [True, False]


@pytest.mark.parametrize("value", [datetime.date(2020, 1, 1), {"inner": 1.0}])
def test_non_numeric_polars_column_is_rejected_as_in_a_dict(value):
    with pytest.raises(FeatureError, match="'a' must be a number"):
        WeightedMajority(["a > 1 and b > 1"]).predict_many(pl.DataFrame({"a": [value], "b": [2.0]}))
