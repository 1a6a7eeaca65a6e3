"""Hashes ids and feature values for the index. Values that any rule can find equal have the same hash."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_learner.archive.canonical_values import canonicalize_value, parse_number
from stream_learner.archive.feature_columns import transpose_rows
from stream_learner.features.rows import FeatureRows, factorize_values

NOT_INDEXED = 0  # the hash of a missing value, and of a number with a fraction, which is rarely searched for


class ValueHasher:
    """`salt` makes the hashes of each stream different."""

    def __init__(self, salt: str) -> None:
        self._seed = _hash_text(salt, 0)
        self.command_hashes = np.array([_hash_text("", self._seed)], np.uint64)  # no id is empty

    def hash_ids(self, ids: Sequence[str]) -> np.ndarray:
        return np.array([_hash_text(event_id, self._seed) for event_id in ids], np.uint64)

    def hash_values(self, name: Any, values: Sequence[Any]) -> np.ndarray:
        seed, texts = self._hash_name(name), list(map(canonicalize_value, values))
        numbers = np.array(list(map(parse_number, texts)))
        hashes, text_indices = _hash_numbers(numbers, seed), np.flatnonzero(np.isnan(numbers)).tolist()
        hashes[text_indices] = [
            _hash_text(text, seed) if (text := texts[index]) else NOT_INDEXED for index in text_indices
        ]
        return hashes

    def hash_features(self, rows: FeatureRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the hash and the row index of each indexed value."""
        all_indices = np.arange(len(rows))
        hashes, row_indices = [np.empty(0, np.uint64)], [all_indices[:0]]
        for column_index in np.flatnonzero(~np.isnan(rows.numeric_values).all(axis=0)).tolist():
            seed = self._hash_name(rows.numeric_names[column_index])
            hashes.append(_hash_numbers(rows.numeric_values[:, column_index], seed))
            row_indices.append(all_indices)
        for name, column in transpose_rows(rows.non_numeric or []).items():
            distinct_values, codes = factorize_values(
                column if isinstance(column, list) else [*column.values()]
            )
            hashes.append(self.hash_values(name, list(distinct_values))[codes])
            row_indices.append(all_indices if isinstance(column, list) else np.array(list(column)))
        is_indexed = (all_hashes := np.concatenate(hashes)) != NOT_INDEXED
        return all_hashes[is_indexed], np.concatenate(row_indices)[is_indexed]

    def _hash_name(self, name: Any) -> int:
        return _hash_text(str(name), self._seed ^ 1)


def _hash_text(text: str, seed: int) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"), seed)


def _hash_numbers(numbers: np.ndarray, seed: int) -> np.ndarray:
    hashes = (numbers + 0.0).view(np.uint64) ^ np.uint64(seed)  # the addition turns -0.0 into 0.0
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):  # the finalizer of MurmurHash3
        hashes = (hashes ^ hashes >> np.uint64(33)) * np.uint64(multiplier)
    return np.where(numbers == np.rint(numbers), hashes, np.uint64(NOT_INDEXED))
