"""Finds each event's profile key, and the hashes of its distinct values."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import xxhash

from stream_learner.features.aggregates.blocks import NO_KEY
from stream_learner.features.aggregates.distinct_values import MAX_HASH
from stream_learner.features.rows import NonNumericFeatures
from stream_learner.features.values import MAX_EXACT_INTEGER, convert_to_key

MAX_CACHED_VALUES = 2**16  # for each column. Keys recur, and converting one costs several lookups.


def hash_key(text: str | None) -> int:
    """Return a hash from 1 to MAX_HASH, or 0 for a missing value."""
    return 0 if text is None else xxhash.xxh32_intdigest(text.encode()) % MAX_HASH + 1


def join_key_parts(texts: Sequence[str | None]) -> str | None:
    """Return the text of a key of several columns, or None if a part is missing."""
    return None if None in texts else msgspec.json.encode(texts).decode()


class _KeyTexts(dict[Any, str | None]):
    """Converts each value of the feature `name` once."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __missing__(self, value: Any) -> str | None:
        is_large = isinstance(value, int | float) and abs(value) > MAX_EXACT_INTEGER
        cache_key = (type(value), value) if is_large else value  # such a float is no key, but the integer is
        if cache_key not in self:
            self[cache_key] = convert_to_key(self._name, value)
        return self[cache_key]


class _KeyHashes(dict[str | None, int]):
    def __missing__(self, text: str | None) -> int:
        return self.setdefault(text, hash_key(text))


def split_key_parts(text: str) -> list[str]:
    """Undo `join_key_parts`. Any other text is one part."""
    try:
        return msgspec.json.decode(text, type=list[str])
    except ValueError:
        return [text]


class KeyColumn:
    """Reads the feature `name` as key texts."""

    def __init__(self, name: str) -> None:
        self._name, self._texts, self._hashes = name, _KeyTexts(name), _KeyHashes()

    def get_texts(self, rows: Iterable[NonNumericFeatures]) -> list[str | None]:
        if len(self._texts) > MAX_CACHED_VALUES:
            self._texts.clear()
            self._hashes.clear()
        name, texts = self._name, self._texts
        return [texts[row.get(name)] for row in rows]

    def get_hashes(self, texts: list[str | None]) -> list[int]:
        return list(map(self._hashes.__getitem__, texts))


def find_keys(parts: list[list[str | None]]) -> tuple[list[str], list[int]]:
    """Return the distinct key texts, and each row's index among them, or NO_KEY if a part is missing.

    `parts` has the texts of each of the key's columns.
    """
    texts = parts[0] if len(parts) == 1 else map(join_key_parts, zip(*parts, strict=True))
    indices: dict[Any, int] = collections.defaultdict(itertools.count().__next__, {None: NO_KEY})
    key_indices = list(map(indices.__getitem__, texts))
    return list(indices)[1:], key_indices
