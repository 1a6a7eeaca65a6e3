"""Historical events with their labels and their spec: the input of `init`, `feed` and `replay`."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from stream_learner.errors import FileError
from stream_learner.features.rows import build_rows
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.message import NEGATIVE, NO_LABEL
from stream_learner.privacy.sample_filter import remove_card_values, remove_secret_columns
from stream_learner.sources import label_file, label_inference, label_schedule
from stream_learner.sources.blocks import Columns, ProgressCallback, convert_to_text
from stream_learner.sources.column_matching import is_revision_column
from stream_learner.sources.label_schedule import LABEL_SCHEMA, EventBlock
from stream_learner.sources.options import DataOptions, RequiredColumns
from stream_learner.sources.spec_inference import (
    find_required_columns,
    find_text_features,
    infer_spec,
    sample_block,
)
from stream_learner.sources.table import SpooledTable
from stream_learner.spec.leakage import find_leaking_columns
from stream_learner.spec.model import SpecSource, read_document


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    spec: SpecSource | None = None  # by default, inferred from the data
    delay: int | str | None = None  # by default 0, or else as `_assume_delay` chooses
    rules_only: bool = False
    for_feed: bool = False  # default ids must be unique across files, and a file may contain only labels
    for_replay: bool = False  # only the data's own times advance the watermark


@contextlib.contextmanager
def open_dataset(
    data: Any, options: DataOptions, read_options: ReadOptions, on_progress: ProgressCallback | None = None
) -> Iterator[Dataset]:
    """Read and validate all of `data`: a path or glob pattern, a list of them, a frame, or an InputSource."""
    with TemporaryDirectory(prefix="stream-learner-") as temp_directory:
        yield Dataset(data, options, read_options, Path(temp_directory), on_progress or (lambda *_: None))


class Dataset:
    def __init__(
        self,
        data: Any,
        options: DataOptions,
        read_options: ReadOptions,
        temp_directory: Path,
        on_progress: ProgressCallback,
    ) -> None:
        self._options, self._on_progress = options, on_progress
        self.has_times = options.time is not None
        may_be_labels = read_options.for_feed and options.id is not None and options.labels is None
        self.delay = label_schedule.parse_delay(read_options.delay or 0)
        label_schedule.check_delay(self.delay, options, requires_event_times=not may_be_labels)
        document = None if read_options.spec is None else _read_spec(read_options.spec, options)

        table_options = options
        required = RequiredColumns() if document is None else find_required_columns(document)
        if options.labels is not None:
            table_options, required = label_file.exclude_label_columns(options, required)
        self._table = table = SpooledTable(
            data, table_options, required, temp_directory, on_progress, use_digest_ids=read_options.for_feed
        )
        self.row_count, self.left_out, self.notes = table.row_count, table.left_out, table.notes
        self.iter_metadata = table.iter_metadata

        self.labels_only = may_be_labels and all(map(is_revision_column, table.feature_types))
        self._separate_labels = LABEL_SCHEMA.to_frame()  # labels that are not in their events' rows
        if self.labels_only:
            self._load_labels_only(has_spec=document is not None)
        elif options.labels is not None:
            labels, notes = label_file.join_label_file(
                table, options, temp_directory, requires_match=document is None or read_options.for_replay
            )
            self._separate_labels = labels.select(LABEL_SCHEMA.names())
            self.notes += notes
        elif options.label is None:
            label_inference.check_labels_optional(table.feature_types, for_replay=read_options.for_replay)
        label_schedule.check_delay(self.delay, options, requires_event_times=not self.labels_only)
        self._assumes_negatives = False  # whether an event with no label gets a negative label
        self.spec = self._infer_spec(read_options) if document is None else document
        self.delay_note = ""  # set if the delay is assumed
        has_untimed_labels = (options.label or options.labels is not None) and not options.label_time
        needs_delay = has_untimed_labels and self.has_times and not self.labels_only
        if needs_delay and read_options.delay is None and self.spec.get("profiles"):
            self._assume_delay()

    def iter_batches(self, start_row: int = 0) -> Iterator[MessageBatch]:
        """Yield all messages in arrival order, except the events before `start_row` and their labels."""
        unmatched_labels = self._separate_labels.filter(pl.col("row_index").is_null())
        blocks = () if self.labels_only else self._iter_event_blocks(start_row)
        return label_schedule.schedule_messages(blocks, self.delay, unmatched_labels)

    def has_duplicate_ids(self) -> bool:
        """Return whether two events or two labels may share an id. Only then must finished ids be stored."""
        if self._options.id is None:
            return False
        hashes = np.concatenate([block["id"].hash().to_numpy() for block in self.iter_metadata()])
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any() or self._separate_labels["id"].is_duplicated().any())

    def format_notes(self) -> list[str]:
        """Return a line for each entry of `left_out` and `notes`."""
        return [f"Left out {name!r}: {reason}." for name, reason in self.left_out.items()] + self.notes

    def find_latest_time(self) -> int | None:
        """Return the latest event time or label time in the data, ignoring any simulated delay."""
        frames = [self._separate_labels, *(block.max() for block in self.iter_metadata())]
        times = pl.concat([frame[name] for frame in frames for name in ("time", "label_time")])
        return max(times.drop_nulls().to_list(), default=None)

    def _assume_delay(self) -> None:
        """Delay labels that have no times: with instant labels, profiles get values never seen live."""
        times = pl.concat(block["time"].gather([0, -1]) for block in self.iter_metadata())
        if delay_ms := min(label_schedule.DEFAULT_DELAY_MS, (times[-1] - times[0]) // 4):
            self.delay = label_schedule.LabelDelay(milliseconds=delay_ms)
            self.delay_note = (
                f"Labels have no times, so they were delayed by {label_inference.format_duration(delay_ms)}. "
                "Pass --delay or --label-time for the real delay, or --delay 0 for instant labels."
            )
            self.notes.append(self.delay_note)

    def _load_labels_only(self, has_spec: bool) -> None:
        if not has_spec:
            raise FileError("the file has only ids and labels, so it needs a stream that has their events")
        if any(self.delay):
            raise FileError("--delay is relative to each label's event, and the file has no events")
        labels = label_file.extract_labels(self._table, self._options)
        self._separate_labels = labels.match_to_schema(LABEL_SCHEMA, missing_columns="insert")
        self.row_count = len(labels)

    def _collect_labels(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return the inline and separate labels of a block of `events`, in LABEL_SCHEMA."""
        in_block = pl.col("row_index").is_between(events["row_index"][0], events["row_index"][-1])
        separate = self._separate_labels.filter(in_block)
        if self._assumes_negatives:
            events = events.join(separate, "row_index", how="anti")
            events = events.with_columns(pl.col("label").fill_null(False))
        inline = events.drop_nulls("label").with_columns(revision=pl.lit(0, pl.Int32))
        return pl.concat([inline, separate])

    def _iter_event_blocks(self, start_row: int) -> Iterator[EventBlock]:
        text_names = find_text_features(self.spec)
        for events, columns in self._table.iter_blocks(start_row):
            numbers, texts = {}, {}
            for name, column in columns.items():
                if column.dtype == pl.String or name in text_names:
                    texts[name] = convert_to_text(column).to_list()
                else:
                    numbers[name] = column.to_numpy()
            yield EventBlock(events, build_rows(len(events), numbers, texts), self._collect_labels(events))
            self._on_progress(events["row_index"][-1] + 1, self.row_count)

    def _infer_spec(self, read_options: ReadOptions) -> dict[str, Any]:
        options, labels = self._options, map(self._collect_labels, self.iter_metadata())
        counts, delays_ms = label_inference.summarize_labels(labels, self.row_count, self.delay.milliseconds)
        unlabelled, settle = options.unlabelled or label_inference.infer_unlabelled(counts), options.settle
        if counts.unlabelled == self.row_count and not options.unlabelled:
            self.notes.append("There are no labels. If only positives get one, pass --unlabelled negative.")
        elif counts.unlabelled and not options.unlabelled:
            self.notes.append(f'{counts}, so unlabelled = "{unlabelled}"; --unlabelled overrides that.')
        if unlabelled == "negative" and not settle:
            if read_options.for_replay and not self.has_times:
                unlabelled, self._assumes_negatives = "drop", True
                self.notes.append("Without --time, a row with no label is learnt as a negative.")
            elif settle := label_inference.infer_settle(delays_ms):
                self.notes.append(f'80% of the positives were reported within settle = "{settle}".')
            else:
                settle = label_inference.DEFAULT_SETTLE
                self.notes.append(f'The delay of positive labels is unknown, so settle = "{settle}".')
        sample = self._sample_features(default_label=NEGATIVE if unlabelled == "negative" else NO_LABEL)
        self.left_out |= remove_secret_columns(sample)
        document, left_out = infer_spec(
            self._table, sample, options, unlabelled, settle, read_options.rules_only
        )
        self.left_out |= left_out | remove_card_values(document, sample)
        if options.costs:
            required = find_required_columns(document)
            for name in required.feature_types.keys() - {
                *self._table.feature_types,
                *required.date_names.values(),
            }:
                raise FileError(f"a cost expression names {name!r}, which is not a feature column")
        return document

    def _sample_features(self, default_label: int) -> list[dict[str, Any]]:
        """Return a sample of rows. The same pass leaves out the columns that leak the label."""
        sample: list[dict[str, Any]] = []

        def iter_labelled_blocks() -> Iterator[tuple[np.ndarray, Columns]]:
            for events, columns in self._table.iter_blocks():
                sample.extend(sample_block(events, columns, self.row_count))
                labels = self._collect_labels(events).sort("revision", maintain_order=True)
                codes = np.full(len(events), default_label, np.uint8)
                codes[labels["row_index"].to_numpy() - events["row_index"][0]] = labels["label"].to_numpy()
                yield codes, columns

        for name, reason in find_leaking_columns(iter_labelled_blocks()).items():
            if name not in self._options.flags_by_column and not self._table.allows_missing_features:
                self.left_out[name] = f"{reason}; --number or --category keeps it"
                for row in sample:
                    del row[name]
        return sample or [{}]


def _read_spec(spec: SpecSource, options: DataOptions) -> dict[str, Any]:
    document: dict[str, Any] = read_document(spec)
    for key in ("unlabelled", "settle"):
        if getattr(options, key) not in (None, document.get(key)):
            raise FileError(f"--{key} applies only to a default spec; this spec has {document.get(key)!r}")
    return document | {"costs": (document.get("costs") or {}) | options.costs} if options.costs else document
