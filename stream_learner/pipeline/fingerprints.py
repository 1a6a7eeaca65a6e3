"""A 64-bit hash of an event's features, which distinguishes a retry from another event with the same id.

It is a sum over the features that are present. So it does not depend on their order, on a value's
representation (10, 10.0 or "10"), or on which features the stream reads as numbers. Fingerprints are stored.
"""

import functools
import itertools
import math
import struct
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_learner.features.rows import FeatureRows
from stream_learner.features.values import convert_to_category, parse_category
from stream_learner.jit import compile_kernel, inline_function
from stream_learner.messages.batch import MessageBatch
from stream_learner.migrations.frames import list_frame_variants
from stream_learner.migrations.v1_to_v2 import matches_checksum
from stream_learner.state.records import RecordStatus

UNKNOWN_FINGERPRINT = np.uint64(1)  # of a migrated event whose card data cannot be masked: any retry matches
_NUMBER_TYPES, _MAX_EXACT_INTEGER = (float, int), 2**53
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # from SplitMix64


class _CanonicalNumbers(dict[Any, float]):
    """Maps a value to the number that it represents, or else to a hash of its text."""

    def __missing__(self, value: Any) -> float:
        if (text := convert_to_category("", value)) is None:
            return math.nan
        number = parse_category(text) if text[0] in "-0123456789" and len(text) < 25 else text
        if isinstance(number, str) or abs(number) >= _MAX_EXACT_INTEGER:
            (number,) = struct.unpack("d", struct.pack("Q", xxh3_64_intdigest(text.encode()) >> 2))
        return self.setdefault(value, float(number))


def compute_fingerprints(rows: FeatureRows) -> np.ndarray:
    fingerprints, others = np.empty(len(rows.numeric_values), np.uint64), rows.non_numeric or ()
    canonical = _CanonicalNumbers()
    values: list[Any] = [value for row in others for value in row.values()]
    numbers = [
        value if type(value) in _NUMBER_TYPES and abs(value) < _MAX_EXACT_INTEGER else canonical[value]
        for value in values
    ]
    _sum_hashes(
        _hash_names(tuple(rows.numeric_names)),
        rows.numeric_values,
        np.fromiter(map(len, others), np.int64, len(others)),
        np.fromiter(map(_hash_name, itertools.chain.from_iterable(others)), np.uint64, len(numbers)),
        np.array(numbers, np.float64),
        fingerprints,
    )
    return fingerprints


def match_migrated_retries(
    messages: np.ndarray, record_headers: np.ndarray, batch: MessageBatch, migrated_events: int
) -> None:
    """Mark the retries of the first `migrated_events` events, whose fingerprints may differ."""
    headers = record_headers.take(messages["record_index"])
    is_migrated = (headers["status"] > RecordStatus.EARLY_LABEL) & (
        headers["sequence_number"] < migrated_events
    )
    differs = (
        (messages["record_index"] >= 0) & batch.is_event & (headers["fingerprint"] != messages["fingerprint"])
    )
    for index in np.flatnonzero(is_migrated & differs).tolist():
        stored = headers["fingerprint"][index]
        if stored == UNKNOWN_FINGERPRINT:
            matches = True
        elif (
            headers["sequence_number"][index] < 0
        ):  # a checksum of the JSON, which a binary entry does not have
            original = batch.get_original(index)
            matches = original is None or matches_checksum(int(stored), original.x or {})
        else:
            variants = list_frame_variants(batch.features[messages["row_index"][index]])
            matches = stored in compute_fingerprints(FeatureRows([], np.empty((len(variants), 0)), variants))
        messages["matches_migrated"][index] = matches


@functools.lru_cache(maxsize=20_000)
def _hash_name(name: Any) -> int:
    return xxh3_64_intdigest(str(name).encode())


@functools.lru_cache(maxsize=1000)
def _hash_names(names: tuple[Any, ...]) -> np.ndarray:
    return np.fromiter(map(_hash_name, names), np.uint64)


@compile_kernel(allocates=False)
def _sum_hashes(
    column_hashes: np.ndarray,
    matrix: np.ndarray,
    other_counts: np.ndarray,
    other_hashes: np.ndarray,
    other_values: np.ndarray,
    fingerprints: np.ndarray,
) -> None:
    """Each row of `matrix` also has its count of other features. `other_counts` is empty if none has any."""
    start = 0
    for row in range(len(fingerprints)):
        total, stop = np.uint64(0), start + (other_counts[row] if len(other_counts) else 0)
        for column in range(len(column_hashes)):
            total += _hash_feature(column_hashes[column], matrix[row, column])
        for index in range(start, stop):
            total += _hash_feature(other_hashes[index], other_values[index])
        fingerprints[row], start = total, stop


@inline_function
def _hash_feature(name_hash: np.uint64, value: float) -> np.uint64:
    digest = np.float64(value + 0.0).view(np.uint64) ^ name_hash  # adding 0 turns -0 into 0
    for multiplier in _MULTIPLIERS:
        digest = (digest ^ digest >> np.uint64(30)) * multiplier
    return digest if value == value else np.uint64(0)
