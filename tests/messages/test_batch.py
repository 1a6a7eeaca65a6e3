import dataclasses

import numpy as np
import pytest

from stream_learner.errors import MessageError
from stream_learner.features.rows import FeatureRows
from stream_learner.features.schema import Schema
from stream_learner.messages.batch import MessageBatch, concat_batches, deserialize_batch, serialize_batch
from stream_learner.messages.decoder import decode_entries
from stream_learner.messages.entry import InputEntry
from stream_learner.messages.message import NO_LABEL, NO_TIME, POSITIVE, Message
from stream_learner.messages.typed_decoder import TypedDecoder

BATCH = MessageBatch(
    ids=["a", "b"],
    is_event=np.array([True, False]),
    features=FeatureRows(["n"], np.array([[1.5]]), [{"c": "x"}]),
    labels=np.array([NO_LABEL, POSITIVE]),
    times=np.array([1000, NO_TIME]),
    revisions=np.array([0, 2]),
    flags=np.zeros(2, np.uint8),
)
ENCODED_BATCH = bytes.fromhex(
    "9692a161a162c4020100940191a16ec408000000000000f83f9181a163a178c4"
    "020201c410e8030000000000000000000000000080c4080000000002000000"
)


def get_contents(batch):
    messages = [batch.get_message(index) for index in range(len(batch))]
    metadata = batch.arrival_times.tolist(), batch.rejections, list(batch.entry_ends), batch.reply_addresses
    return messages, list(batch.features), metadata


def test_binary_encoding_is_stable():
    # The last item, which holds the flags, is optional.
    assert serialize_batch(BATCH) == b"\x97" + ENCODED_BATCH[1:] + b"\xc4\x00"
    expected = [Message("a", {"n": 1.5, "c": "x"}, t=1.0), Message("b", y=True, revision=2)]
    assert get_contents(deserialize_batch(ENCODED_BATCH))[0] == expected


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ids": []}, "at least one message"),
        ({"is_event": np.array([True, True])}, "expected 2 feature rows, got 1"),
        ({"labels": np.array([0, 9])}, "got 9 at message index 1"),
        ({"revisions": np.array([0, -1])}, "revision must be >= 0, got -1 at message index 1"),
        ({"features": FeatureRows(["n", "n"], np.ones((1, 2)))}, "must be unique"),
        ({"features": FeatureRows([], np.ones((1, 0)), [{}, {}])}, "non-numeric features, got 2"),
    ],
)
def test_invalid_encoding_reports_its_cause(change, reason):
    with pytest.raises(MessageError, match=reason):
        deserialize_batch(serialize_batch(dataclasses.replace(BATCH, **change)))


def test_slices_concatenate_to_the_original_batch():
    entries = [
        InputEntry(b"1-0", 1, b'{"id": 1, "x": {"a": 1}}\n{"id": 1, "y": true}\n{oops'),
        InputEntry(b"2-0", 2, b'{"id": 2, "x": {"a": 2, "c": "x"}}', reply_address=b"caller"),
        InputEntry(b"3-0", 3),
    ]
    [batch] = decode_entries(entries, TypedDecoder(Schema(["a"], [], [])))
    assert batch.slice_rows(0, len(batch)) is batch
    middle = batch.slice_rows(2, 4)
    assert (list(middle.rejections), middle.entry_ends, middle.reply_addresses) == (
        [0],
        [1, 2],
        {1: b"caller"},
    )
    for split in range(1, len(batch)):
        parts = [batch.slice_rows(0, split), batch.slice_rows(split, len(batch))]
        assert get_contents(concat_batches(parts)) == get_contents(batch)
