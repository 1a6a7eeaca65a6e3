"""The record of one id: a header of fixed size, the event's numeric features, then its other features."""

import enum
import operator
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_learner.features.conversion import align_columns
from stream_learner.features.rows import FeatureRows, concat_rows
from stream_learner.features.values import FeatureName


class RecordStatus(enum.IntEnum):
    ABSENT = 0  # nothing is known about the id
    EARLY_LABEL = 1  # a label or an action whose event has not arrived
    PENDING = 2  # an event with no label
    MATURING = 3  # the label waits until the event settles
    DELAYED = 4  # the label waits for the label gate
    SETTLED = 5  # learnt as an assumed negative; a label can still arrive
    # The remaining statuses are closed: the record is deleted one label window later.
    LABELLED = 6
    DROPPED = 7  # by a null label
    EXPIRED = 8  # the label window expired, and nothing was learnt
    ASSUMED_NEGATIVE = 9  # settled, and the label window has expired


class FeatureRetention(enum.IntEnum):
    WHILE_OPEN = 0  # or permanently, if any learner or rule flagged the event
    PERMANENT = 1
    DISCARDED = 2


class Decision(enum.IntEnum):
    ALLOW = 0
    REVIEW = 1
    BLOCK = 2
    ENFORCED_BLOCK = 3  # the payment never happens, so the absence of a label says nothing
    HELD_OUT = 4  # a block that was allowed, to measure the blocks


class DecisionDetails(msgspec.Struct, array_like=True):
    """Stored beside the record of an event that has reasons, or on which a rule fired."""

    reasons: list[str]
    fired_rules: list[int] = []  # uids
    changing_rules: list[int] = []  # the rules that changed the decision, or would have
    learner_flagged: bool = False
    is_override: bool = False  # the rules changed the served learner's prediction
    is_decided_by_rule: bool = False


decode_details = msgspec.msgpack.Decoder(DecisionDetails).decode
RISK_UNITS = 10**9
# The bits of `flags` above those of a message. They describe the label that the current one replaced.
PREVIOUS_NEGATIVE, PREVIOUS_POSITIVE, PREVIOUS_VERDICT = 16, 32, 64
RECORD_MARK = 0x83  # the first byte, which distinguishes this layout from earlier ones
HEADER = np.dtype(
    [
        ("mark", "u1"),
        ("flags", "u1"),  # of its messages. VERDICT describes the current label.
        ("event_time", "<i8"),
        ("status", "u1"),
        ("retention", "u1"),
        ("label", "u1"),
        ("revision", "<i4"),
        ("window_start", "<i8"),  # in timer time
        ("received_at", "<i8"),  # the event's first window start
        ("labelled_at", "<i8"),
        ("sequence_number", "<i8"),  # the number of earlier events, or -1 if unknown
        ("fingerprint", "<u8"),
        ("spec_version", "<u4"),
        ("prediction", "?"),
        ("decision", "u1"),
        ("has_details", "?"),
        ("score", "<f8"),
        ("risk", "<u4"),  # in RISK_UNITS
        ("votes", "<u4"),  # one bit for each learner of the spec version
        ("numeric_count", "<u2"),
    ]
)
HEADER_BYTES = HEADER.itemsize
RAW_HEADER = np.dtype(f"V{HEADER_BYTES}")  # NumPy copies this faster than the fields of HEADER
_ABSENT_HEADER = bytes(HEADER_BYTES)
_encode_features = msgspec.msgpack.Encoder().encode
_decode_features = msgspec.msgpack.Decoder().decode


def decode_headers(records: Sequence[bytes | None]) -> np.ndarray:
    headers = [record[:HEADER_BYTES] if record else _ABSENT_HEADER for record in records]
    return np.frombuffer(bytearray().join(headers), HEADER)


def copy_headers(headers: np.ndarray) -> np.ndarray:
    """Copy `headers` as bytes. NumPy would copy each field separately, which is several times slower."""
    return np.frombuffer(bytearray(headers.tobytes()), HEADER)


def decode_features(
    records: Sequence[bytes], numeric_counts: np.ndarray, numeric_names: Sequence[FeatureName]
) -> FeatureRows:
    """A feature that became numeric after a record was written is read from its non-numeric part."""
    blocks, block_indices = [], []
    for count in set(numeric_counts.tolist()) or {len(numeric_names)}:
        block_indices.append(np.flatnonzero(numeric_counts == count))
        block, end = [records[index] for index in block_indices[-1].tolist()], HEADER_BYTES + 8 * count
        values = np.frombuffer(b"".join([record[HEADER_BYTES:end] for record in block]), "<f8")
        rows = FeatureRows(numeric_names[:count], values.reshape(len(block), count))
        if max(map(len, block), default=0) > end:
            rows.non_numeric = [
                _decode_features(record[end:]) if len(record) > end else {} for record in block
            ]
        blocks.append(align_columns(rows, numeric_names)[0])
    return (
        blocks[0]
        if len(blocks) == 1
        else concat_rows(blocks).take_rows(np.concatenate(block_indices).argsort())
    )


def list_non_numeric_names(record: bytes) -> list[str]:
    start = HEADER_BYTES + 8 * int.from_bytes(record[HEADER_BYTES - 2 : HEADER_BYTES], "little")
    names = _decode_features(record[start:]) if len(record) > start else ()
    return [name for name in names if isinstance(name, str)]


def encode_records(headers: np.ndarray, rows: FeatureRows) -> list[bytes]:
    count = len(rows.numeric_names)
    fixed_parts = np.empty(len(rows), [("header", RAW_HEADER), ("values", "<f8", (count,))])
    fixed_parts["header"], fixed_parts["values"] = headers.view(RAW_HEADER), rows.numeric_values
    fixed_parts["header"].view(HEADER)["numeric_count"] = count
    records: list[bytes] = fixed_parts.view(f"V{fixed_parts.itemsize}").tolist()
    if not rows.non_numeric:
        return records
    return list(
        map(operator.add, records, [_encode_features(row) if row else b"" for row in rows.non_numeric])
    )


def replace_headers(headers: np.ndarray, records: Sequence[bytes]) -> list[bytes]:
    pairs = zip(headers.view(RAW_HEADER).tolist(), records, strict=True)
    return [header + record[HEADER_BYTES:] for header, record in pairs]


class StoredRecords:
    """The records that one batch refers to, as they were before it. A record index applies to every list."""

    def __init__(self, ids: list[str], values: Sequence[bytes | None]) -> None:
        self.ids, self.values, self.headers = ids, values, decode_headers(values)

    def get_ids(self, indices: np.ndarray) -> list[str]:
        return list(map(self.ids.__getitem__, indices.tolist()))

    def get_values(self, indices: np.ndarray) -> list[bytes]:
        """Return the encoded records at `indices`, none of which may be absent."""
        return list(map(self.values.__getitem__, indices.tolist()))  # type: ignore[arg-type]

    def get_features(self, indices: np.ndarray, numeric_names: Sequence[FeatureName]) -> FeatureRows:
        return decode_features(
            self.get_values(indices), self.headers["numeric_count"][indices], numeric_names
        )
