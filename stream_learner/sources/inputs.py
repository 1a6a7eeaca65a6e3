"""Converts a `data` argument to InputSources. It may be paths, a frame, or pairs of features and a label."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from stream_learner.errors import FileError
from stream_learner.sources import blocks
from stream_learner.sources.blocks import MAX_BLOCK_ROWS, InputSource
from stream_learner.sources.files.format_detection import open_files
from stream_learner.sources.options import DataOptions

LABEL_COLUMN = "(label)"  # holds labels that are passed separately from the features


def is_frame(data: Any) -> bool:
    return is_pandas_dataframe(data) or is_polars_dataframe(data)


def get_paths(data: Any) -> list[str | os.PathLike[str]]:
    """Return `data` as a list of paths, which is empty if `data` is of another type."""
    paths = data if isinstance(data, list | tuple) else [data]
    return list(paths) if all(isinstance(path, str | os.PathLike) for path in paths) else []


def open_sources(data: Any, options: DataOptions, temp_directory: Path) -> Iterable[InputSource]:
    if isinstance(data, InputSource):
        return [data]
    if is_frame(data):
        return [make_frame_source(data)]
    return open_files(get_paths(data), options, temp_directory)


def make_frame_source(frame: Any, labels: Sequence[Any] | None = None) -> InputSource:
    if labels is not None and len(labels) != len(frame):
        raise FileError(f"the frame has {len(frame)} rows, but `label` has {len(labels)} labels")
    source = InputSource()
    if is_pandas_dataframe(frame):  # a flag may name the index, which is not a feature by default
        index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
        source.left_out = dict.fromkeys(map(str, index_names), "pandas index")
        frame = frame.reset_index(index_names) if index_names else frame
    columns = blocks.extract_frame_columns(frame)
    if labels is not None:
        columns |= blocks.flatten_values(LABEL_COLUMN, list(labels))
    source.blocks = blocks.add_row_numbers(
        (min(MAX_BLOCK_ROWS, len(frame) - start), blocks.slice_columns(columns, start, MAX_BLOCK_ROWS))
        for start in range(0, len(frame), MAX_BLOCK_ROWS)
    )
    return source


def make_pairs_source(pairs: Iterable[Any]) -> InputSource:
    # Copy each `x`, because a generator may mutate one dict and yield it again.
    batches = blocks.batch_records({**x, LABEL_COLUMN: y} for x, y in pairs)
    pair_blocks = blocks.convert_record_batches(batches)
    return InputSource(blocks=pair_blocks, is_sparse=True, allows_missing_features=True)
