"""Labels in a separate table, which are joined to their events by id."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from stream_learner.errors import FileError
from stream_learner.sources.column_matching import is_revision_column
from stream_learner.sources.error_formatting import add_error_location, format_list, quote_value
from stream_learner.sources.options import DataOptions, RequiredColumns
from stream_learner.sources.reserved_columns import align_label_dates, parse_revisions
from stream_learner.sources.table import SpooledTable

_REVISION_ONLY = RequiredColumns(find_exclusion=lambda name: None if is_revision_column(name) else "unused")


def extract_labels(table: SpooledTable, options: DataOptions) -> pl.DataFrame:
    """Return the columns `id`, `label`, `label_time` and `revision`, sorted by `label_time`.

    If `table` has no revision column, each change of an id's label is the next revision.
    """
    revision_name = next(filter(is_revision_column, table.feature_types), None)
    labels = pl.concat(
        metadata.with_columns(revision=features[revision_name] if revision_name else None)
        for metadata, features in table.iter_blocks()
    )
    with add_error_location(table.name):
        revisions = parse_revisions(labels["revision"].alias(quote_value("revision")))
        if options.label is None and (revisions > 0).any():
            raise FileError("a revision above 0 may retract a positive; name the label column with --label")
    label, label_time = pl.col("label") if options.label else True, pl.coalesce("label_time", "time")
    labels = labels.select("id", label=label, label_time=label_time, revision=revisions)
    labels = labels.drop_nulls("label").sort("label_time", maintain_order=True)
    if revision_name is None and labels["id"].is_duplicated().any():
        change_counts = (pl.col("label") != pl.col("label").shift()).fill_null(False).cum_sum().over("id")
        return labels.with_columns(revision=change_counts.cast(pl.Int32))
    return labels


def join_label_file(
    events: SpooledTable, options: DataOptions, directory: Path, *, requires_match: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Return the labels of `options.labels` with their events' `row_index` and `time`, and notes."""
    file_options = replace(options, time=None, ignore=(), category=(), number=(), key=(), sheet=None)
    table = SpooledTable(options.labels, file_options, _REVISION_ONLY, directory)
    labels, notes = extract_labels(table, options), table.notes
    if options.label is None and table.left_out:
        unused_names = format_list(table.left_out)
        notes.append(f"With no --label, each row of --labels is a positive, regardless of {unused_names}.")

    has_label = pl.col("id").is_in(labels["id"].implode())
    matches = pl.concat(block.filter(has_label) for block in events.iter_metadata())
    matches = matches.select("id", "row_index", "time").unique("id", keep="first")
    labels = labels.join(matches, "id", how="left", maintain_order="left")
    labels = labels.with_columns(label_time=align_label_dates(labels["label_time"], labels["time"]))
    if early_ids := labels.filter(pl.col("label_time") < pl.col("time"))["id"].to_list():
        raise FileError(f"the --label-time of {quote_value(early_ids[0])} is earlier than its event's --time")
    if unmatched_ids := labels.filter(pl.col("row_index").is_null())["id"].to_list():
        if requires_match and matches.is_empty():
            example = quote_value(next(events.iter_metadata())["id"][0])
            ids = f"{format_list(unmatched_ids, 1)} with {example}"
            raise FileError(f"{table.name}: no id matches an event's; compare {ids}")
        counts = f"{len(unmatched_ids):,} of {len(labels):,}"
        notes.append(f"{counts} labels match no event in the data: {format_list(unmatched_ids, 3)}.")
    return labels, notes


def exclude_label_columns(
    options: DataOptions, required: RequiredColumns
) -> tuple[DataOptions, RequiredColumns]:
    """Adapt both arguments for the events table, where a copy of a label column must not be a feature."""
    label_names = {name.casefold() for name in (options.label, options.label_time) if name}
    reasons = dict.fromkeys(label_names, "the --labels file has the same column, so it would leak the labels")
    required = replace(required, find_exclusion=lambda name: reasons.get(name.casefold()))
    return replace(options, label=None, label_time=None), required
