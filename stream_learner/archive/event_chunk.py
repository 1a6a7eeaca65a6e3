"""Consecutive events as columns, of which only those that a query reads are decoded."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from stream_learner.archive import codec
from stream_learner.archive.canonical_values import canonicalize_value, parse_number
from stream_learner.archive.event_rows import decode_details, decode_headers
from stream_learner.archive.feature_columns import FeaturePart, decode_part, get_part_name
from stream_learner.archive.fragments import Fragment
from stream_learner.archive.stream_handle import StreamSession
from stream_learner.features.rows import factorize_values
from stream_learner.features.values import parse_category
from stream_learner.state.records import DecisionDetails


class EventChunk:
    """The events of `fragments`, in no particular order. Every column has an item for each of them."""

    def __init__(
        self, session: StreamSession, fragments: list[Fragment], *, reads_states: bool = True
    ) -> None:
        self.fragments, self._parts = fragments, dict[str, list[FeaturePart]]()
        self.headers = codec.concat_arrays(list(map(decode_headers, fragments)))
        if reads_states:
            self.states = session.labels.read_states(self.headers["position"])

    @functools.cached_property
    def ids(self) -> list[str]:
        return [event_id for ids, _ in self._ids_and_details for event_id in ids]

    @functools.cached_property
    def details(self) -> list[DecisionDetails | None]:
        return [item for _, details in self._ids_and_details for item in details]

    def get_column(self, name: Any) -> np.ndarray | list[Any]:
        """Return a feature as served: an array if all its values were stored as floats, or else a list."""
        parts = self._get_parts(name := str(name))
        numbers = [part.get_numbers(name) for part in parts]
        if not any(name in part.non_numeric for part in parts):
            pairs = zip(parts, numbers, strict=True)
            return np.concatenate([np.full(part.row_count, np.nan) if x is None else x for part, x in pairs])
        return list(itertools.chain.from_iterable(map(_merge_values, parts, itertools.repeat(name), numbers)))

    def get_numbers(self, name: str) -> np.ndarray:
        """Return a feature as floats, with NaN where it is missing or is not a number."""
        if isinstance(column := self.get_column(name), np.ndarray):
            return column
        values, codes = factorize_values(column)
        return np.asarray(np.take([parse_number(canonicalize_value(value)) for value in values], codes))

    def get_texts(self, name: str) -> tuple[list[str | None], np.ndarray]:
        """Return a feature as a category: some canonical texts, and each event's index among them."""
        if isinstance(column := self.get_column(name), np.ndarray):
            numbers, codes = np.unique(column, return_inverse=True)
            return list(map(canonicalize_value, numbers.tolist())), codes
        values, codes = factorize_values(column)
        return list(map(canonicalize_value, values)), codes

    def match_texts(self, name: str, texts: set[str]) -> np.ndarray:
        """Return where a feature equals any of the canonical `texts`.

        A number equals every text that it is the value of, because a numeric feature has lost its text.
        """
        numbers, masks = set(map(parse_number, texts)), []
        values = {*texts, *map(parse_category, texts)}
        for part in self._get_parts(name):
            mask = np.zeros(part.row_count, bool)
            if column := part.get_non_numeric(name):
                matches = values
                if name not in part.canonical_names:
                    matches = {value for value in set(column) if canonicalize_value(value) in texts}
                mask = np.frombuffer(bytearray(map(matches.__contains__, column)), bool)
            if (stored_numbers := part.get_numbers(name)) is not None:
                mask |= np.isin(stored_numbers, list(numbers))
            masks.append(mask)
        return np.concatenate(masks)

    def has_feature(self, name: Any) -> bool:
        return any(part.has_feature(str(name)) for part in self._get_parts(str(name)))

    def _get_parts(self, feature_name: str) -> list[FeaturePart]:
        if (name := get_part_name(feature_name)) not in self._parts:
            self._parts[name] = [decode_part(fragment.decrypt_part(name)) for fragment in self.fragments]
        return self._parts[name]

    @functools.cached_property
    def _ids_and_details(self) -> list[tuple[list[str], list[DecisionDetails | None]]]:
        return list(map(decode_details, self.fragments))


def _merge_values(part: FeaturePart, name: str, numbers: np.ndarray | None) -> list[Any]:
    values = part.get_non_numeric(name) or [None] * part.row_count
    if numbers is None:
        return values
    pairs = zip(values, numbers.tolist(), strict=True)
    return [value if math.isnan(number) else number for value, number in pairs]
