"""Frames as historical data, and as a producer's messages."""

import datetime

import pandas as pd
import polars as pl
import pytest

from stream_learner.errors import MessageError
from stream_learner.messages.message import (
    ALLOWED,
    BLOCKED,
    NEGATIVE,
    NO_LABEL,
    NO_TIME,
    NULL_LABEL,
    POSITIVE,
    VERDICT,
)
from stream_learner.sources.frames import convert_frame_to_batch

CSV_CONTENT = """at,seen,amount,share,mcc,zip,y
2024-03-01T02:00:00+02:00,2024-03-01,5,0.1,5411,02134,-1
2024-03-01T00:00:01Z,2024-03-02,?,0.2,,90210,1
"""
COLUMNS = {
    "at": ["2024-03-01T02:00:00+02:00", "2024-03-01T00:00:01Z"],
    "seen": [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 2)],
    "amount": ["5", "?"],
    "share": [0.1, 0.2],
    "mcc": [5411, None],
    "zip": ["02134", "90210"],
    "y": [-1, 1],
}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS, index=[9, 4]).astype({"mcc": "category", "share": "float32"}),
        pd.DataFrame(COLUMNS)
        .astype({"mcc": "category", "y": "Int8"})
        .assign(amount=[5, "?"])
        .set_index("at"),
        pd.DataFrame(COLUMNS).astype({"mcc": "category"}).assign(at=pd.to_datetime(COLUMNS["at"], utc=True)),
        pl.DataFrame(COLUMNS).cast({"mcc": pl.String, "share": pl.Float32}).cast({"mcc": pl.Categorical}),
    ],
)
def test_frame_and_equivalent_file_give_same_rows(read_rows, open_table, frame):
    options = {"time": "at", "label_time": "seen"}
    assert read_rows(frame, **options) == read_rows(CSV_CONTENT, category="mcc", **options)
    assert (
        open_table(frame, time="at").feature_types
        == open_table(CSV_CONTENT, category="mcc", time="at").feature_types
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_with_features_becomes_events(library):
    columns = {
        "ref": [7, 8],
        "a": [1.5, None],
        "card": [2**60 + 1, 5],
        "ok": [True, False],
        "shop": ["NA", None],
    }
    times = ["1970-01-01T00:00:01.5Z", None]
    batch = convert_frame_to_batch(library.DataFrame(columns | {"y": [1, None], "t": times}), id="ref")
    assert list(batch.features) == [
        {"a": 1.5, "card": 2**60 + 1, "ok": True, "shop": "NA"},
        {"card": 5, "ok": False},
    ]
    assert (batch.ids, batch.is_event.tolist()) == (["7", "8"], [True, True])
    assert (batch.labels.tolist(), batch.times.tolist()) == ([POSITIVE, NO_LABEL], [1500, NO_TIME])
    assert len(set(convert_frame_to_batch(library.DataFrame(columns)).ids)) == 2


@pytest.mark.parametrize("library", [pd, pl])
def test_frame_without_features_becomes_labels(library):
    batch = convert_frame_to_batch(
        library.DataFrame({"id": ["a", "b"], "y": [False, None], "revision": [2, None], "t": [1, 2]})
    )
    assert (batch.is_event.tolist(), len(batch.features)) == ([False, False], 0)
    assert batch.labels.tolist() == [NEGATIVE, NULL_LABEL]
    assert (batch.revisions.tolist(), batch.times.tolist()) == ([2, 0], [1000, 2000])


@pytest.mark.parametrize(
    ("columns", "keywords", "expected_error"),
    [
        ({"a": [1, 2], "y": [1, 2]}, {}, "row 2, column 'y': '2' is not true"),
        ({"id": ["a", None], "y": [1, 1]}, {}, "row 2, column 'id'"),
        ({"id": ["a"], "y": [1], "revision": [-1]}, {}, "column 'revision'"),
        ({"a": [1], "t": ["soon"]}, {}, "column 't'"),
        ({"a": [1]}, {"y": "fraud"}, "no column 'fraud'"),
        ({"a": [1], "did": ["held"]}, {"action": "did"}, "row 1, column 'did': 'held' is not blocked"),
        ({"a": [1]}, {"source": "source"}, "no column 'source'"),
        ({"a": [1]}, {"label": "a"}, "`label` is not among"),
        ({"id": ["a"]}, {}, "needs features"),
        ({"a": [1], "id": [[1]]}, {}, "'id' must contain single values"),
    ],
)
def test_invalid_frame_error_names_location(columns, keywords, expected_error):
    with pytest.raises(MessageError, match=expected_error):
        convert_frame_to_batch(pl.DataFrame(columns), **keywords)


@pytest.mark.parametrize("library", [pd, pl])
def test_source_and_action_columns_are_features_unless_named(library):
    columns = {"id": ["a", "b", "c", "d"], "y": [True, False, None, None]}
    columns |= {"source": ["review", "bank", "review", None], "action": [None, "allowed", "blocked", None]}
    batch = convert_frame_to_batch(library.DataFrame(columns))
    assert (batch.features[1], batch.flags.any()) == ({"source": "bank", "action": "allowed"}, False)
    batch = convert_frame_to_batch(library.DataFrame(columns), source="source", action="action")
    assert (batch.flags.tolist(), batch.flags.dtype) == ([VERDICT, ALLOWED, BLOCKED, 0], "uint8")
    assert batch.labels.tolist() == [POSITIVE, NEGATIVE, NO_LABEL, NULL_LABEL]
    assert not batch.is_event.any()
