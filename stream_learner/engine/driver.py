"""The one driver of the pipeline, for Engine, `replay` and the worker: input in, ChangeSets out."""

import dataclasses
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_learner.advisers.boosted_training import preload_xgboost
from stream_learner.engine.batch_sizing import BatchSizer, split_at_refits
from stream_learner.engine.card_migration import migrate_card_data
from stream_learner.engine.checkpoint import Checkpoint, encode_spec
from stream_learner.engine.command_context import CommandContext
from stream_learner.engine.commands import run_command
from stream_learner.engine.quarantine import make_stop_error, strip_traceback
from stream_learner.engine.spec_change import apply_spec_change, describe_spec_version, encode_initial_state
from stream_learner.errors import Conflict, InvalidInput
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.builder import align_batch
from stream_learner.messages.commands import Command, decode_command
from stream_learner.messages.decoder import decode_entries
from stream_learner.messages.entry import InputEntry
from stream_learner.messages.message import NO_TIME, InvalidMessage
from stream_learner.messages.outputs import Document, Reply
from stream_learner.messages.typed_decoder import TypedDecoder
from stream_learner.migrations.versions import make_corruption_error
from stream_learner.pipeline.batch_processor import BatchProcessor
from stream_learner.pipeline.learner_errors import LearnerError
from stream_learner.pipeline.rejection_log import log_rejection
from stream_learner.privacy.masking import CardMasker
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import Spec, load_spec
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.list_editor import sweep_lists
from stream_learner.state.local_store import LocalStore
from stream_learner.state.spec_versions import SpecVersions
from stream_learner.state.store import StateStore, Table
from stream_learner.state.stream_state import StreamState
from stream_learner.state.timers import NEVER

MIN_EXPLAIN_INTERVAL_SECONDS = 1  # between rankings of the experts, while input keeps arriving
MAX_EXPLAIN_TIME_FRACTION = 1 / 20  # ranking a large pool is slow


def create_local_store(spec: Spec, masker: CardMasker | None = None) -> LocalStore:
    """Return the store of a new stream. Pass `masker` if its input has the tokens of another stream."""
    store = LocalStore()
    store.masker = masker or store.masker
    if (masked := store.masker.mask_spec(document := msgspec.to_builtins(spec))) is not document:
        spec = load_spec(masked)
    store.tables[Table.STATE] |= encode_initial_state(LearnerSet(spec)) | {"spec": encode_spec(spec)}
    return store


def _find_run_end(entries: list[InputEntry]) -> int:
    """Count the entries to decode together: before a command, or up to a spec, which changes the decoding."""
    for index, entry in enumerate(entries):
        if entry.command is not None:
            return index
        if entry.spec is not None:
            return index + 1
    return len(entries)


class StreamDriver:
    """Runs one stream, which it loads from `store`. It never writes to `store` itself.

    Commit each ChangeSet before requesting the next. If a commit fails, discard the driver.
    `signing_key` signs River models, which are pickled. `ids_repeat` is explained in LabelJoiner.
    `failures` are the errors of learners to quarantine on loading.
    """

    def __init__(
        self,
        stream_name: str,
        store: StateStore,
        signing_key: bytes | None = None,
        *,
        ids_repeat: bool = True,
        failures: Sequence[LearnerError] = (),
    ) -> None:
        self.stream_name, self.store = stream_name, store
        self._signing_key, self._ids_repeat = signing_key, ids_repeat
        self.has_unpublished_experts, self._next_explain_time = True, 0.0
        self._isolation_limit = sys.maxsize  # on the batch size, while searching for a learner's failure
        self._load_checkpoint(list(failures))

    @property
    def learner_set(self) -> LearnerSet:
        return self._checkpoint.learner_set

    @property
    def state(self) -> StreamState:
        return self._checkpoint.state

    def process_entries(self, entries: Sequence[InputEntry]) -> Iterator[ChangeSet]:
        """Process the entries that follow the stored cursor, in batches of bounded CPU time."""
        unfinished = list(entries)
        while unfinished:
            if self._checkpoint.recovery:
                yield self.publish()
            if unfinished[0].command is not None:
                yield self._process_command(unfinished.pop(0))
                continue
            offset = self.state.position.message_offset
            for batch in decode_entries(unfinished[: _find_run_end(unfinished)], self._decoder):
                yield from self._process_batch(
                    batch.slice_rows(min(offset, len(batch)), len(batch)), unfinished
                )
                offset = max(0, offset - len(batch))
                if self._checkpoint.recovery:
                    break

    def process_messages(self, batches: Iterable[MessageBatch]) -> Iterator[ChangeSet]:
        """Process historical data at full speed. A message with no time arrives at time 0."""
        yield from self.process_recorded_messages(
            dataclasses.replace(batch, arrival_times=np.where(batch.times == NO_TIME, 0, batch.times))
            for batch in batches
        )
        # A worker would now be idle, and its ticks would confirm a last jump and fire the remaining timers.
        while (
            not self.state.join.watermark.uses_arrival_time and (time_ms := self.get_next_tick_time()) < NEVER
        ):
            for tick in decode_entries([InputEntry(b"", time_ms)], self._decoder):
                yield from self._process_batch(tick, None)

    def process_recorded_messages(self, batches: Iterable[MessageBatch]) -> Iterator[ChangeSet]:
        """Process historical data that has its own arrival times and ticks."""
        for batch in split_at_refits(batches, lambda: self.learner_set):
            yield from self._process_batch(align_batch(batch, self.learner_set.schema), None)

    def publish(self) -> ChangeSet:
        """Return the changes that bring the stored experts up to date, after any spec that recovery needs."""
        change_set = ChangeSet()
        if recovery := self._checkpoint.recovery:
            (spec, error), self._checkpoint.recovery = recovery, None
            self._change_spec(
                InputEntry(b"", self.state.monitoring.last_message_time or 0, spec=spec), change_set
            )
            if change_set.rejections:
                raise make_stop_error(error)
        sweep_lists(self.store, self.state.monitoring.last_message_time or 0, change_set)
        self._checkpoint.save_changes(change_set, None, 0)
        self._publish_experts(change_set)
        return change_set

    def migrate_card_data(self) -> Iterator[ChangeSet]:
        """Mask the card data that an earlier release stored. Call this before processing any input."""
        learner_set = self.learner_set
        yield from migrate_card_data(self._checkpoint, self.store)
        if self.learner_set is not learner_set:
            self._build_pipeline(self._processor.versions)

    def apply_command(self, command: Command, time_ms: int) -> ChangeSet:
        """Apply a command of historical data. Raise InvalidInput or Conflict if it is rejected."""
        change_set = ChangeSet()
        self._run_command(command, InputEntry(b"", time_ms), change_set)
        self._checkpoint.save_changes(change_set, None, 0)
        return change_set

    def get_next_tick_time(self) -> int:
        return self._processor.joiner.get_next_tick_time()

    def expect_repeated_ids(self) -> None:
        self._ids_repeat = True
        self._build_pipeline(self._processor.versions)

    def discard_partial_entry(self) -> None:
        """Forget the position within an entry whose remaining messages will never be given to this driver."""
        self.state.position.message_offset = 0

    def _process_command(self, entry: InputEntry) -> ChangeSet:
        change_set = ChangeSet(entries=[entry])
        try:
            reply = Reply(result=self._run_command(decode_command(entry.command or b""), entry, change_set))
        except (InvalidInput, Conflict) as error:
            reply = Reply(conflict=str(error)) if isinstance(error, Conflict) else Reply(rejection=str(error))
            # The command's text is not logged, because it can hold a value to erase.
            message, reason = InvalidMessage.from_bytes(b"", ""), f"a command was not applied: {error}"
            change_set.rejections = [
                log_rejection(message, reason, entry.arrival_time, self.state.monitoring)
            ]
        if entry.reply_address and reply != Reply():
            change_set.replies = [(entry.reply_address, reply)]
        self.state.position.entry_count += 1
        self.discard_partial_entry()
        if self._checkpoint.needs_snapshot or change_set.writes.get(Table.TIMERS):  # the pipeline caches both
            self._build_pipeline(self._processor.versions)
            self._publish_experts(change_set)
        self._checkpoint.save_changes(change_set, None, 0)
        return change_set

    def _run_command(self, command: Command, entry: InputEntry, change_set: ChangeSet) -> Document | None:
        context = CommandContext(entry, self.store, self._checkpoint, self._processor.versions, change_set)
        result, change_set.command = run_command(command, context), command
        return result

    def _process_batch(self, batch: MessageBatch, unfinished: list[InputEntry] | None) -> Iterator[ChangeSet]:
        """Process `batch` in parts, and remove its entries from `unfinished` as they are completed.

        Historical data has no entries and no waiting callers, so its parts have no limit on CPU time.
        """
        start, batch = 0, self.store.masker.mask_input(batch, self.learner_set.schema)
        while start < len(batch) and not self._checkpoint.recovery:
            max_steps = min(
                sys.maxsize if unfinished is None else self._sizer.max_steps, self._isolation_limit
            )
            part = batch.slice_rows(start, min(start + min(max_steps, self._sizer.max_prefetch), len(batch)))
            try:
                change_set, message_count = self._process_part(part, max_steps, unfinished)
            except LearnerError as error:
                self._isolate_failure(error, max_steps)
            else:
                start += message_count
                yield change_set
        self._isolation_limit = sys.maxsize

    def _isolate_failure(self, error: LearnerError, max_steps: int) -> None:
        """Reload, to retry with fewer steps. Once the failing step is alone, quarantine the learner there."""
        failures = self._checkpoint.failures
        if max_steps == 1:
            failures, self._isolation_limit = [*failures, strip_traceback(error)], sys.maxsize
        else:
            self._isolation_limit = max(min(max_steps, self._processor.last_step_count) // 4, 1)
        self._load_checkpoint(failures)

    def _process_part(
        self, batch: MessageBatch, max_timers: int, unfinished: list[InputEntry] | None
    ) -> tuple[ChangeSet, int]:
        start_time, start_cpu_time = time.monotonic(), time.thread_time()
        result = self._processor.process_batch(batch, max_timers)
        change_set, message_count, inputs = result.change_set, result.message_count, result.inputs
        self._sizer.record_duration(self._processor.last_step_count, time.thread_time() - start_cpu_time)
        self._sizer.record_progress(len(batch), message_count)
        record_bytes = max(map(len, change_set.writes[Table.RECORDS].values()), default=0)
        self.state.max_record_bytes = max(self.state.max_record_bytes, record_bytes)
        self.has_unpublished_experts |= inputs is not None
        if unfinished is not None:
            change_set.entries = unfinished[: self._advance_position(batch, message_count)]
            if change_set.entries and change_set.entries[-1].spec is not None:
                self._change_spec(change_set.entries[-1], change_set)
            del unfinished[: len(change_set.entries)]
        is_explain_due = self._checkpoint.needs_snapshot or start_time > self._next_explain_time
        self._checkpoint.save_changes(
            change_set, inputs, time.monotonic() - start_time, result.unchanged_fields
        )
        if unfinished is not None and is_explain_due:
            self._publish_experts(change_set)
        return change_set, message_count

    def _advance_position(self, batch: MessageBatch, message_count: int) -> int:
        """Move past the first `message_count` messages of `batch`, and count the completed entries."""
        ends, position = [end for end in batch.entry_ends if end <= message_count], self.state.position
        position.entry_count += len(ends)
        position.message_offset = (
            message_count - ends[-1] if ends else position.message_offset + message_count
        )
        return len(ends)

    def _change_spec(self, entry: InputEntry, change_set: ChangeSet) -> None:
        try:
            document = msgspec.json.decode(entry.spec or b"", type=dict[str, Any])
            spec = load_spec(self.learner_set.spec.inherit_mature_setting(document))
            joiner = self._processor.joiner
            self._checkpoint.learner_set = apply_spec_change(self.learner_set, spec, entry, self.state)
        except (InvalidInput, Conflict, ValueError, RecursionError) as error:
            message, reason = (
                InvalidMessage.from_bytes(entry.spec or b"", ""),
                f"this spec was not applied: {error}",
            )
            change_set.rejections.append(
                log_rejection(message, reason, entry.arrival_time, self.state.monitoring)
            )
            return
        change_set.update(joiner.prepare_for_spec(spec))
        change_set.update(self._processor.versions.add_version(describe_spec_version(spec, self.state)))
        self.state.spec.version = self._processor.versions.current_number
        self._build_pipeline(self._processor.versions)

    def _load_checkpoint(self, failures: list[LearnerError]) -> None:
        try:
            self._checkpoint = Checkpoint(self.stream_name, self.store, self._signing_key, failures)
            versions = SpecVersions(self.store, self.state.spec.version)
            if self.state.join.counters.events:
                _ = versions.current  # load it now, so that its absence is reported as corruption
            else:  # the first version is stored with its first record
                versions[versions.current_number] = describe_spec_version(self.learner_set.spec, self.state)
        except LearnerError as error:
            self._load_checkpoint([*failures, strip_traceback(error)])
        except (ValueError, KeyError) as error:
            raise make_corruption_error(error) from error
        else:
            self._build_pipeline(versions)

    def _build_pipeline(self, versions: SpecVersions) -> None:
        learner_set = self.learner_set
        self._processor = BatchProcessor(
            learner_set, self.state, versions, self.store, ids_repeat=self._ids_repeat
        )
        self._decoder, self._sizer = TypedDecoder(learner_set.schema), BatchSizer(learner_set)
        self.has_unpublished_experts = True
        if any(learner.kind == "boosted" for learner in learner_set.spec.learners):
            preload_xgboost()  # so that a missing library is reported now, and no caller waits for the import
        _ = learner_set.shared_circuit  # compile it now, so that the first caller does not wait

    def _publish_experts(self, change_set: ChangeSet) -> None:
        if self.has_unpublished_experts:
            start_time = time.monotonic()
            change_set.writes[Table.STATE]["experts"] = msgspec.json.encode(
                self.learner_set.explain_learners()
            )
            interval = max(
                MIN_EXPLAIN_INTERVAL_SECONDS, (time.monotonic() - start_time) / MAX_EXPLAIN_TIME_FRACTION
            )
            self._next_explain_time, self.has_unpublished_experts = time.monotonic() + interval, False
