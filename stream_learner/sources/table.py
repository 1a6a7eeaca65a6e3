"""Input data that is read once, validated in full, and spooled as typed columns in time order."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stream_learner.errors import FileError
from stream_learner.sources import blocks
from stream_learner.sources.blocks import Columns, InputSource, ProgressCallback
from stream_learner.sources.column_matching import ColumnMatcher
from stream_learner.sources.columns.features import FeatureParser
from stream_learner.sources.error_formatting import add_error_location, quote_value
from stream_learner.sources.inputs import open_sources
from stream_learner.sources.options import DataOptions, RequiredColumns
from stream_learner.sources.reserved_columns import ReservedColumns
from stream_learner.sources.spool import FrameSpool, reorder_rows


class SpooledTable:
    """Each row has features and metadata: `id`, `label`, `time`, `label_time` and `row_index`.

    Without `options.id`, a row's id is its number in the table or, with `use_digest_ids`, the digest of its
    file and its number in that file.
    """

    def __init__(
        self,
        data: Any,
        options: DataOptions,
        required: RequiredColumns,
        temp_directory: Path,
        on_progress: ProgressCallback = lambda *_: None,
        use_digest_ids: bool = False,
    ) -> None:
        self.row_count = 0
        self.notes: list[str] = []
        self._matcher, self._reserved = ColumnMatcher(options, required), ReservedColumns(options)
        self._parser = FeatureParser(options, required, self._matcher.left_out)
        self._features, self._metadata = FrameSpool(temp_directory), FrameSpool(temp_directory)
        self._block_sources: list[tuple[str, pl.Expr]] = []  # each block's source name and default ids
        source = InputSource()
        for source in open_sources(data, options, temp_directory):
            digest = source.compute_digest() if use_digest_ids and options.id is None else ""
            self._scan_source(source, digest, on_progress)
        self.name, self.left_out = source.name, self._matcher.left_out
        self.allows_missing_features = source.allows_missing_features
        with add_error_location(self.name):
            if not self.row_count:
                raise FileError("there are no data rows")
            self._matcher.check_required(self._matcher.spool_names, source)
        self.notes += self._matcher.describe_case_collisions()
        self.notes += self._parser.describe_units()
        self.feature_types = self._parser.get_feature_types()
        if not self._parse_metadata(temp_directory):
            self._sort_by_time(temp_directory)
            self.notes.append(f"Sorted the rows by {quote_value(options.time)}.")

    def iter_metadata(self) -> Iterator[pl.DataFrame]:
        start = 0
        for metadata in self._metadata:
            yield metadata.with_columns(row_index=pl.int_range(start, start + len(metadata)))
            start += len(metadata)

    def iter_blocks(self, start_row: int = 0) -> Iterator[tuple[pl.DataFrame, Columns]]:
        """Yield the metadata and the features of each block, from the index `start_row` on."""
        block_rows = blocks.compute_block_rows(len(self.feature_types))
        for metadata, spooled in zip(self.iter_metadata(), self._features, strict=True):
            features = self._finalize_features(spooled)
            for start in range(max(0, start_row - metadata["row_index"][0]), len(metadata), block_rows):
                yield metadata.slice(start, block_rows), blocks.slice_columns(features, start, block_rows)

    def _finalize_features(self, spooled: pl.DataFrame) -> Columns:
        columns, nulls = spooled.to_dict(), blocks.make_null_column(len(spooled))
        features = {name: columns.get(self._matcher.spool_names[name], nulls) for name in self.feature_types}
        dtypes = (pl.Float64 if value == "number" else pl.String for value in self.feature_types.values())
        return {
            name: column if column.dtype == dtype else column.cast(dtype, strict=False)
            for (name, column), dtype in zip(features.items(), dtypes, strict=True)
        }

    def _scan_source(self, source: InputSource, digest: str, on_progress: ProgressCallback) -> None:
        default_ids = pl.format(digest + ":{}", "row") if digest else pl.col("row") + self.row_count
        for row_numbers, raw_columns in source.blocks:
            if row_numbers.is_empty():
                continue
            with add_error_location(source.name, row_numbers):
                columns = self._matcher.register_columns(raw_columns, source)
                self._metadata.append(self._reserved.scan_block(columns, row_numbers))
                features = {name: columns[name] for name in filter(self._matcher.is_feature, columns)}
                features = self._parser.parse_block(features, source.default_decimal)
            spooled = {self._matcher.spool_names[name]: column for name, column in features.items()}
            self._features.append(pl.DataFrame({"row": row_numbers} | spooled))
            self._block_sources.append((source.name, default_ids.cast(pl.String)))
            self.row_count += len(row_numbers)
            on_progress(self.row_count, None)
        self.notes += [f"{source.name}: {note}" for note in source.notes]

    def _parse_metadata(self, temp_directory: Path) -> bool:
        """Replace the scanned metadata with parsed metadata. Return whether the rows are sorted by time."""
        scanned_blocks, self._metadata = self._metadata.drain_frames(), FrameSpool(temp_directory)
        is_sorted, previous_time = True, pl.Series(dtype=pl.Int64)
        for (source_name, default_ids), scanned in zip(self._block_sources, scanned_blocks, strict=True):
            with add_error_location(source_name, scanned["row"]):
                metadata = self._reserved.parse_block(scanned)
            if metadata["id"].has_nulls():
                metadata = metadata.with_columns(id=scanned.select(default_ids).to_series())
            self._metadata.append(metadata)
            is_sorted &= pl.concat([previous_time, metadata["time"]]).drop_nulls().is_sorted()
            previous_time = metadata["time"].tail(1)
        return is_sorted

    def _sort_by_time(self, temp_directory: Path) -> None:
        """Sort stably, except that a table in descending time order is reversed, ties included."""
        times = np.concatenate([metadata["time"].to_numpy() for metadata in self._metadata])
        is_descending = (times[:-1] >= times[1:]).all()
        order = np.arange(len(times))[::-1] if is_descending else np.argsort(times, kind="stable")
        names = [self._matcher.spool_names[name] for name in self.feature_types]
        unsorted_blocks = zip(self._metadata.drain_frames(), self._features.drain_frames(), strict=True)
        frames = (
            metadata.with_columns(**dict(zip(names, self._finalize_features(spooled).values(), strict=True)))
            for metadata, spooled in unsorted_blocks
        )
        self._metadata, self._features = FrameSpool(temp_directory), FrameSpool(temp_directory)
        for frame in reorder_rows(frames, order, temp_directory):
            self._metadata.append(frame.drop(names))
            self._features.append(frame.select("time", *names))  # "time" preserves the row count
