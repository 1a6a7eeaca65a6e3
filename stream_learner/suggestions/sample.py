"""Reads the latest labelled events of an archive, in an amount that does not grow with the archive."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.feature_columns import decode_feature_types, get_part_name
from stream_learner.archive.filters import ALL_EVENTS
from stream_learner.archive.label_states import get_scored_masks
from stream_learner.archive.money import MoneyReader
from stream_learner.archive.scan import EventScan
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.experts.grid_inference import ENTITY_NAME, ID_NAME
from stream_learner.features.rows import factorize_values
from stream_learner.features.values import FeatureName, FeatureType
from stream_learner.messages.commands import convert_to_list_value
from stream_learner.pipeline.list_matching import Column, encode_column
from stream_learner.pipeline.rule_evaluation import convert_to_numbers
from stream_learner.spec.model import COST_FEATURES
from stream_learner.suggestions.conditions import SampleColumn

MAX_EVENTS, MAX_VALUES = 200_000, 8_000_000  # the second limits events times features
MAX_FEATURES = 200
MAX_SCANNED_EVENTS = 10_000_000  # in search of labelled ones
BLOCKS_PER_CHUNK = 16


class Sample(NamedTuple):
    """Labelled events in the order of their times. Each array has an item for each of them."""

    headers: np.ndarray
    is_positive: np.ndarray
    amounts: np.ndarray | None
    costs: np.ndarray  # of a mistake, in `unit`
    unit: str
    columns: list[SampleColumn]


def read_sample(handle: StreamHandle, feature_types: Mapping[FeatureName, FeatureType]) -> Sample | None:
    """Return None if no event has a label that the live metrics count."""
    scan = EventScan(handle, ALL_EVENTS)
    if (end_position := _find_labelled_end(scan)) is None:
        return None
    scan.end_position = end_position
    with handle.begin_read() as session:
        money = MoneyReader(session.read_spec_records())
    names = _list_features(scan, feature_types)
    max_events = min(MAX_EVENTS, MAX_VALUES // max(len(names), 1))
    parts, blocks, event_count = {*money.parts, *map(get_part_name, names)}, [], 0
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for chunk, _ in scan.iterate_chunks(parts, reverse=True, max_blocks=BLOCKS_PER_CHUNK):
        is_negative, is_positive = get_scored_masks(chunk.states)
        rows, cents = np.flatnonzero(is_negative | is_positive), money.read_cents(chunk)
        costs = money.read_costs(chunk, cents)[rows, is_positive[rows].astype(int)]
        blocks.append((chunk.headers.take(rows), is_positive[rows], cents[rows] / 100, costs))
        for name in names:
            column = chunk.get_column(name)
            columns[name].append(
                column[rows] if isinstance(column, np.ndarray) else _take_items(column, rows)
            )
        # A chunk with few labels counts for part of its size, which bounds the work too.
        if (event_count := event_count + max(len(rows), len(cents) // 4)) >= max_events:
            break
    if not blocks:
        return None
    headers, is_positive, amounts, costs = map(np.concatenate, zip(*blocks, strict=True))
    order = np.lexsort((headers["position"], headers["time"]))
    unit = "cost" if money.has_costs else "amount" if money.has_amounts else "mistakes"
    return Sample(
        headers.take(order),
        is_positive[order],
        amounts[order] if money.has_amounts else None,
        np.ones(len(order)) if unit == "mistakes" else costs[order],
        unit,
        [_build_column(name, columns.pop(name), feature_types.get(name), order) for name in names],
    )


def _find_labelled_end(scan: EventScan) -> int | None:
    """Return the position after the labelled events, ignoring the few recent ones with early verdicts."""
    ends, rates, labelled_count, scanned_count = [], [], 0, 0
    for chunk, _ in scan.iterate_chunks(reverse=True, max_blocks=BLOCKS_PER_CHUNK):
        is_labelled = np.logical_or(*get_scored_masks(chunk.states))
        if is_labelled.any():
            ends.append(int(chunk.headers["position"][is_labelled].max()) + 1)
            rates.append(is_labelled.mean())
        labelled_count, scanned_count = labelled_count + is_labelled.sum(), scanned_count + len(is_labelled)
        if labelled_count >= MAX_EVENTS // 10 or scanned_count >= MAX_SCANNED_EVENTS:
            break
    return next((end for end, rate in zip(ends, rates, strict=True) if 4 * rate >= max(rates)), None)


def _list_features(scan: EventScan, feature_types: Mapping[FeatureName, FeatureType]) -> list[str]:
    """Return the features of the latest events. Those that the stream already reads come first."""
    chunks: list[tuple[EventChunk, np.ndarray]] = list(
        itertools.islice(scan.iterate_chunks(["feature_types"], reverse=True), 2)
    )
    encoded = {fragment.decrypt_part("feature_types") for chunk, _ in chunks for fragment in chunk.fragments}
    names = {name for data in encoded for name, _, _ in decode_feature_types(data)}.difference(COST_FEATURES)
    return sorted(names, key=lambda name: (name not in feature_types, name))[:MAX_FEATURES]


def _take_items(values: list[Any], indices: np.ndarray) -> list[Any]:
    return values if len(indices) == len(values) else list(map(values.__getitem__, indices.tolist()))


def _build_column(
    name: str, blocks: Sequence[Any], feature_type: FeatureType | None, order: np.ndarray
) -> SampleColumn:
    """A feature with no type yet is a number if it has only numbers, and is not named like an identifier."""
    column: Column
    if all(isinstance(block, np.ndarray) for block in blocks):
        column, is_numeric = np.concatenate(blocks), True
    else:
        lists = (block.tolist() if isinstance(block, np.ndarray) else block for block in blocks)
        column = encode_column([*itertools.chain.from_iterable(lists)])
        is_numeric = all(value is None or type(value) in (int, float) for value in column.values)
    is_identifier = ID_NAME.search(name) or ENTITY_NAME.search(name)
    if feature_type == "number" or (feature_type is None and is_numeric and not is_identifier):
        return SampleColumn(name, convert_to_numbers(column)[order])
    values, codes = encode_column(column)
    texts, text_codes = factorize_values([None, *map(convert_to_list_value, values)])
    text_indices = np.where(text_codes, text_codes - 1, np.nan)[1:]
    return SampleColumn(name, text_indices[codes[order]], list(filter(None, texts)))
