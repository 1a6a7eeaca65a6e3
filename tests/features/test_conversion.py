"""Frames, the binary encoding and the typed decoder give the same features as dicts that are sent as JSON."""

import datetime
import decimal

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_learner.errors import MessageError
from stream_learner.features.conversion import convert_dicts, convert_frame
from stream_learner.features.schema import Schema
from stream_learner.features.values import convert_to_category
from stream_learner.messages import typed_decoder
from stream_learner.messages.batch import MessageBatch, deserialize_batch, serialize_batch
from stream_learner.messages.builder import align_batch, build_batch
from stream_learner.messages.message import NO_LABEL, NO_TIME, convert_message
from stream_learner.messages.parser import parse_messages
from stream_learner.messages.typed_decoder import TypedDecoder
from tests.support.feature_values import VALUE_TYPES, build_frame, generate_values

SCHEMAS = {
    "unused": Schema([], [], []),
    "number": Schema(["v"], [], []),
    "category": Schema([], ["v"], []),
    "nested": Schema(["v.number"], ["v.inner.text"], []),
}


def encode_lines(xs):
    return [msgspec.json.encode(convert_message({"id": str(index), "x": x})) for index, x in enumerate(xs)]


def build_json_batch(xs, schema):
    return build_batch(parse_messages(b"\n".join(encode_lines(xs))), TypedDecoder(schema))


def build_frame_batch(frame):
    row_count = len(frame)
    ids, is_event = list(map(str, range(row_count))), np.ones(row_count, bool)
    labels, times = np.full(row_count, NO_LABEL), np.full(row_count, NO_TIME)
    return MessageBatch(
        ids, is_event, convert_frame(frame), labels, times, *np.zeros((2, row_count), np.uint8)
    )


def get_canonical_features(batch):
    """Return the canonical text of each event's features, which a retry must match, or None if rejected."""
    return [
        None
        if index in batch.rejections
        else {name: text for name in x if (text := convert_to_category(name, x[name]))}
        for index, x in enumerate(batch.features)
    ]


@pytest.mark.parametrize("missing_rate", [0, 0.2])
@pytest.mark.parametrize("library", ["polars", "pandas"])
@pytest.mark.parametrize("value_type", VALUE_TYPES)
def test_frame_matches_dicts(value_type, library, missing_rate):
    values = generate_values(value_type, missing_rate)
    frame = build_frame(library, value_type, values)
    batch = deserialize_batch(serialize_batch(build_frame_batch(frame)))
    records = frame.to_dicts() if library == "polars" else frame.to_dict("records")
    # A frame is flattened before the schema is known, so only a dict is rejected for a nested value in `v`.
    is_nested = any(isinstance(value, list | dict) for value in values)
    for name in ["unused", "nested"] if is_nested else SCHEMAS:
        actual = get_canonical_features(align_batch(batch, SCHEMAS[name]))
        for xs in ([{"v": value} for value in values], records):
            assert actual == get_canonical_features(build_json_batch(xs, SCHEMAS[name])), name


@pytest.mark.parametrize("value_type", VALUE_TYPES)
def test_binary_encoding_matches_json(value_type):
    xs = [{"v": value} for value in generate_values(value_type)]
    for schema in SCHEMAS.values():
        expected = build_json_batch(xs, schema)
        assert list(deserialize_batch(serialize_batch(expected)).features) == list(expected.features)


@pytest.mark.parametrize("value_type", VALUE_TYPES)
def test_typed_decoder_matches_dicts(value_type, monkeypatch):
    monkeypatch.setattr(typed_decoder, "MIN_TYPED_BYTES", 0)
    lines, typed_count = encode_lines({"v": value} for value in [None, *generate_values(value_type)]), 0
    for schema in SCHEMAS.values():
        decoder = TypedDecoder(schema)
        for line in lines:
            parsed = decoder.parse_texts([line])
            typed_count += parsed is not None
            actual = build_batch(parsed[0] if parsed else parse_messages(line), decoder)
            expected = build_batch(parse_messages(line), TypedDecoder(schema))
            assert (list(actual.features), actual.rejections) == (
                list(expected.features),
                expected.rejections,
            )
    assert typed_count > 0


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([1, None, "a"], '[1,null,"a"]'),
        ([np.float64(1.5), pd.NA, pd.Timestamp("2024-03-01", tz="UTC")], '[1.5,null,"2024-03-01T00:00:00Z"]'),
        (np.array([1, 2]), "[1,2]"),
        (datetime.datetime(2024, 3, 1, 12), "2024-03-01T12:00:00"),
        (pd.Timestamp("2024-03-01 12:00+02:00"), "2024-03-01T12:00:00+02:00"),
        (pd.Timestamp("2024-03-01 12:00:00.000000001"), "2024-03-01T12:00:00.000000001"),
        (datetime.date(2024, 3, 1), "2024-03-01"),
        (datetime.time(12, 30), "12:30:00"),
        (pd.Timedelta(days=1, seconds=5), "P1DT5S"),
        (pd.Period("2024-03"), "2024-03"),
        (pd.Interval(0, 5), "(0, 5]"),
        (decimal.Decimal("1.50"), 1.5),
        (2**60 + 1, 2**60 + 1),
        (10**30, str(10**30)),
        (b"ab", "YWI="),
    ],
    ids=str,
)
def test_converted_values_are_stable(value, expected):
    assert list(build_json_batch([{"v": value}], SCHEMAS["unused"]).features) == [{"v": expected}]
    assert list(convert_frame(pd.DataFrame({"v": [value]}))) == [{"v": expected}]


def test_duration_in_a_numeric_feature_is_in_seconds():
    x = {"v": datetime.timedelta(minutes=-1.5)}
    assert list(build_json_batch([x], SCHEMAS["number"]).features) == [{"v": -90}]
    assert list(align_batch(build_frame_batch(pl.DataFrame([x])), SCHEMAS["number"]).features) == [{"v": -90}]


def test_list_in_a_numeric_feature_is_rejected_in_a_frame():
    batch = align_batch(build_frame_batch(pl.DataFrame({"v": [[1]]})), SCHEMAS["number"])
    assert "must be a number" in batch.rejections[0]


@pytest.mark.parametrize("value", [object(), 1j, [np.clongdouble(1)]], ids=["object", "complex", "list"])
def test_unsupported_value_is_rejected_in_dicts_and_frames(value):
    with pytest.raises(MessageError):
        convert_message({"id": 1, "x": {"v": value}})
    with pytest.raises(MessageError, match="column 'v'"):
        convert_frame(pd.DataFrame({"v": [value]}))


def test_excluded_columns_are_omitted():
    frame = pl.DataFrame({"y": [True], "meta": [{"id": "a", "age": 2}]})
    assert list(convert_frame(frame, ["y", "meta.id"])) == [{"meta.age": 2}]


@pytest.mark.parametrize("leaf", [1, {}])
def test_event_whose_flattened_names_exceed_limit_is_rejected(leaf):
    oversized = {"amount": 5, "k" * 12_000: {str(index): leaf for index in range(5000)}}
    rows, errors = convert_dicts([oversized, {"amount": 6, "card": {"country": "FR"}}], ["amount"])
    assert list(errors) == [0] and "exceed 1,000,000 characters" in errors[0]
    assert list(rows) == [{"amount": 5}, {"amount": 6, "card.country": "FR"}]
