"""Derives the required columns from a spec, and a default spec from a table."""

import functools
from typing import Any

import numpy as np
import polars as pl

from stream_learner.experts.grid_inference import ENTITY_NAME
from stream_learner.features.values import convert_to_key
from stream_learner.sources.blocks import Columns
from stream_learner.sources.columns.keys import KEY_NAME
from stream_learner.sources.options import DataOptions, RequiredColumns
from stream_learner.sources.table import SpooledTable
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.default import SAMPLE_ROWS, build_default_spec
from stream_learner.spec.inference import MAX_KEYS
from stream_learner.spec.model import load_spec

MAX_EXAMPLE_ROWS = 100


def find_required_columns(document: dict[str, Any]) -> RequiredColumns:
    spec = load_spec(document)
    learner_set = LearnerSet(spec)
    feature_types = {name: learner_set.schema.feature_types[name] for name in learner_set.input_features}
    ages = {date_name: name for name, date_name in learner_set.derived.date_names.items()}
    return RequiredColumns(feature_types, ages, _get_profile_keys(document))


def find_text_features(document: dict[str, Any]) -> set[str]:
    """Return the spec's categories and profile keys, which a table may have parsed as numbers."""
    categories = {name for name, feature in document.get("features", {}).items() if "values" in feature}
    return categories | _get_profile_keys(document)


def infer_spec(
    table: SpooledTable,
    sample: list[dict[str, Any]],
    options: DataOptions,
    unlabelled: str,
    settle: str | None,
    rules_only: bool,
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the default spec, and the reason for each feature that it leaves out."""
    for name in sample[0].keys() & {*options.key, *filter(KEY_NAME.search, sample[0])}:
        for row in sample:  # a placeholder is not a frequent key
            row[name] = None if convert_to_key(name, row[name]) is None else row[name]
    build_spec = functools.partial(
        build_default_spec,
        sample,
        unlabelled=unlabelled,
        settle=settle,
        keys=options.key or _find_keys_by_name(table, options),
        has_timestamps=options.time is not None,
        rules_only=rules_only,
        costs=options.costs,
    )
    document, left_out = build_spec(categories=options.category)
    load_spec(document)  # the flags may have made the spec invalid
    # A column of codes can look numeric in the sample, although the table parsed it as a category.
    numeric_names = [name for name, feature in document["features"].items() if "cuts" in feature]
    code_names = [name for name in numeric_names if table.feature_types.get(name) == "category"]
    return build_spec(categories=[*options.category, *code_names]) if code_names else (document, left_out)


def _find_keys_by_name(table: SpooledTable, options: DataOptions) -> list[str]:
    """A few unlabelled rows are only an example of the events, so their keys cannot be seen to repeat."""
    is_example = table.row_count <= MAX_EXAMPLE_ROWS and options.label is None and options.labels is None
    return list(filter(ENTITY_NAME.search, table.feature_types))[:MAX_KEYS] if is_example else []


def _get_profile_keys(document: dict[str, Any]) -> set[str]:
    return {
        name
        for profile in document.get("profiles", ())
        for name in (*profile["by"], *profile.get("distinct", ()))
    }


def sample_block(metadata: pl.DataFrame, features: Columns, row_count: int) -> list[dict[str, Any]]:
    """Return the block's part of a stratified sample of `row_count` rows. A fixed stride could alias."""
    sample_size = min(row_count, SAMPLE_ROWS)
    edges = np.arange(sample_size + 1) * row_count // sample_size
    fractions = np.random.RandomState(0).random_sample(sample_size)
    offsets = edges[:-1] + (fractions * np.diff(edges)).astype(int) - metadata["row_index"][0]
    indices = pl.Series(offsets[(offsets >= 0) & (offsets < len(metadata))])
    columns = [column.gather(indices).to_list() for column in features.values()]
    return [dict(zip(features, row, strict=True)) for row in zip(*columns, strict=True)]
