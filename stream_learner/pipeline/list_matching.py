"""Looks up the values of events in the lists that decision rules read."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_learner.features.rows import FeatureRows, factorize_values
from stream_learner.features.values import FeatureName
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.commands import MAX_VALUE_LENGTH, convert_to_list_value
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.rules.parser import ListLookup
from stream_learner.spec.builder import LearnerSet
from stream_learner.state.list_reader import ListReader, Member, get_case_key, get_member_key
from stream_learner.state.store import TableReader

_MAX_KEY_LENGTH = 3 * MAX_VALUE_LENGTH  # a longer key cannot be stored, so it is not looked up


class CodedColumn(NamedTuple):
    """A column as its distinct `values`, and each row's index among them, or -1 for a missing value."""

    values: Sequence[Any]
    codes: np.ndarray


type Column = np.ndarray | list[Any] | CodedColumn  # an array holds floats, with NaN for a missing value


def get_column(rows: FeatureRows, name: FeatureName) -> Column:
    if name in rows.numeric_names:
        return rows.numeric_values[:, rows.numeric_names.index(name)]
    return rows.get_column(name)


def encode_column(column: Column) -> CodedColumn:
    if isinstance(column, CodedColumn):
        return column
    if isinstance(column, np.ndarray):
        values, codes = np.unique(column, return_inverse=True)
        return CodedColumn(values.tolist(), codes)
    first_indices, codes = factorize_values(column)
    return CodedColumn(list(first_indices), codes)


def match_new_events(
    batch: MessageBatch, joined: JoinResult, learner_set: LearnerSet, store: TableReader
) -> np.ndarray | None:
    """Return `match_lists` for the new events of `joined`, or None if there is nothing to look up."""
    if not (lookups := learner_set.list_lookups) or not len(indices := joined.new_indices):
        return None
    rows, arrival_times = joined.get_features(indices), batch.arrival_times[batch.is_event]
    columns = [encode_column(get_column(rows, lookup.feature_name)) for lookup in lookups]
    return match_lists(lookups, columns, arrival_times[joined.row_indices[indices]], store)


def match_lists(
    lookups: Sequence[ListLookup],
    columns: Sequence[CodedColumn],
    now_ms: np.ndarray | int,
    store: TableReader,
) -> np.ndarray:
    """Return 1 for a member, 0 for any other value and NaN for a missing one, by row and lookup.

    `columns` has the feature of each of `lookups`. `now_ms` is the time of all rows, or of each.
    """
    texts = [
        [text and store.masker.mask_list_value(text) for text in map(convert_to_list_value, column.values)]
        for column in columns
    ]
    keys = [
        [text and get_member_key(lookup.list_name, text) for text in column_texts]
        for lookup, column_texts in zip(lookups, texts, strict=True)
    ]
    distinct_keys = {
        key for key in itertools.chain.from_iterable(keys) if key and len(key) <= _MAX_KEY_LENGTH
    }
    groups = ListReader(store).read_member_groups(distinct_keys)
    matches = np.empty((len(columns[0].codes), len(lookups)))
    for index, (lookup, column) in enumerate(zip(lookups, columns, strict=True)):
        expiries = [
            _get_expiry(groups[key], text, lookup) if key in groups else 0 if text else np.nan
            for text, key in zip(texts[index], keys[index], strict=True)
        ]
        matches[:, index] = np.heaviside(np.array([*expiries, np.nan])[column.codes] - now_ms, 0)
    return matches


def _get_expiry(members: dict[str, Member], text: str | None, lookup: ListLookup) -> int:
    """Return the time until which `text` is in the list, or 0. `members` differ from it at most in case."""
    candidates = members.values() if lookup.is_lowercase else [members.get(get_case_key(text or ""))]
    return max((member.expires_at for member in candidates if member), default=0)
