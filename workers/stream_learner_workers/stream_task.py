"""One stream's loop: read input, run the engine, commit."""

import contextlib
import logging
import time
from collections.abc import Generator, Sequence

from stream_learner.engine.driver import StreamDriver
from stream_learner.errors import StoreError, StreamLearnerError, Unavailable
from stream_learner.messages.entry import InputEntry, count_entry_bytes
from stream_learner.pipeline.learner_errors import LearnerError
from stream_learner.redis_store.aof_rewrites import request_aof_rewrite
from stream_learner.redis_store.leases import Lease
from stream_learner.redis_store.stream_store import MAX_UNCHECKED_ENTRIES, LeaseLostError, RedisStreamStore
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.upgrade import open_store
from stream_learner_workers import read_sizing
from stream_learner_workers.crash_guard import Probation
from stream_learner_workers.outbox_writer import OutboxWriter
from stream_learner_workers.scheduler import Scheduler, Sleep, Task, TaskCoroutine, WaitForSlice
from stream_learner_workers.task_config import TaskConfig

# A batch needs no time slice if it is this small, and the previous batch took less than this CPU time.
MAX_LIGHT_BYTES, MAX_LIGHT_CPU_SECONDS = 8000, 0.02
MAX_BLOCK_MS = 2000  # of one read
MIN_IDLE_MS = 50  # before the experts are ranked, and between ticks while no timer is overdue
MIN_TRIM_INTERVAL_MS = 60_000  # between commits that only trim old predictions
MAX_TRANSIENT_FAILURES = 2  # consecutive failures that are not reported, although Redis responds afterwards

logger = logging.getLogger(__name__)


class StreamTask(Task):
    """After any error, discards the engine and loads it again, so the task can stop at any point.

    `failures` are the errors of learners to quarantine on loading.
    """

    _store: RedisStreamStore
    _engine: StreamDriver

    def __init__(
        self,
        lease: Lease,
        scheduler: Scheduler,
        config: TaskConfig,
        probation: Probation,
        failures: Sequence[LearnerError] = (),
    ) -> None:
        super().__init__(lease.keys.input, self._run_with_retries())
        self.lease, self._scheduler = lease, scheduler
        self._config, self._probation, self._failures = config, probation, failures
        retention_ms = config.retention.predictions_ms
        self._trim_interval_ms = min(max(MIN_TRIM_INTERVAL_MS, retention_ms // 100), retention_ms)
        self._was_slow = False
        self._reported_error: str | None = None
        self._quarantined: set[tuple[str, str]] = set()  # learner names and reasons
        self._failure_count = self._transient_failure_count = 0

    def _run_with_retries(self) -> TaskCoroutine:
        """Start within a time slice, and return when the lease is lost."""
        while not self.is_stopped:
            try:
                yield from self._load_and_run()
                return
            except Exception as error:
                retry_delay = self._handle_failure(error)
            if retry_delay is None:
                return
            yield Sleep(retry_delay, wake_on_input=False)
            yield WaitForSlice()

    def _load_and_run(self) -> TaskCoroutine:
        self._check_shard_available()
        yield from self._probation.start_probation()
        self._store = RedisStreamStore(self.lease, self._config.retention)
        try:
            self._load_engine()
            for request in self._run_loop():
                self._store.release_connection()
                yield request
        finally:
            self._store.release_connection()

    def _load_engine(self) -> None:
        store, signing_key = open_store(self._store), self._config.signing_key
        self._engine = StreamDriver(self.lease.stream_name, store, signing_key, failures=self._failures)
        is_migrated = False
        for change_set in self._engine.migrate_card_data():
            self._store.commit(change_set)
            is_migrated = True
        if is_migrated:
            request_aof_rewrite(self.lease.connection)
        self._outbox = OutboxWriter(self.lease, self._engine, self._config)
        self._read_count, self._has_heavy_backlog = 1, False
        self._next_trim_time = self._store.get_time_ms() + self._trim_interval_ms
        if not self._reported_error:  # a commit clears the error, which must stay until a batch succeeds
            change_set = self._engine.publish()
            self._store.commit(change_set, extra_commands=self._outbox.build_commands(change_set))
            self._failures = ()  # the snapshot has recorded them
        self._log_quarantined_learners()

    def _run_loop(self) -> TaskCoroutine:
        store, engine = self._store, self._engine
        while not self.is_stopped:
            if self._has_heavy_backlog:
                yield from self._acquire_slice(0)
            if self._has_heavy_backlog or self._probation.is_active or self._has_overdue_timers():
                entries = store.read_entries(self._read_count)
            else:
                entries = yield from self._wait_for_input()
            if entries:
                yield from self._process_entries(entries)
                entries.clear()  # free their memory before the task waits
            elif self._probation.is_active:
                self._probation.end_probation()
            elif self._has_overdue_timers():  # one tick at a time, so that new input waits for at most one
                self.lease.append_tick()
                self._has_heavy_backlog = True  # the tick needs a time slice
            elif self._has_heavy_backlog:
                self._has_heavy_backlog = False
            elif engine.has_unpublished_experts or store.get_time_ms() > self._next_trim_time:
                self._commit_changes(engine.publish())
            elif engine.get_next_tick_time() <= store.get_time_ms():
                self.lease.append_tick()
            else:
                self._transient_failure_count = 0

    def _has_overdue_timers(self) -> bool:
        return self._engine.get_next_tick_time() == 0

    def _wait_for_input(self) -> Generator[Sleep, None, list[InputEntry]]:
        """Return new entries, or none if other work may be due."""
        store, engine, scheduler = self._store, self._engine, self._scheduler
        scheduler.end_slice(self)
        due_time = min(engine.get_next_tick_time(), self._next_trim_time)
        wait_ms = max(0 if engine.has_unpublished_experts else due_time - store.get_time_ms(), MIN_IDLE_MS)
        with scheduler.reserve_blocking_read() as is_reserved:
            if is_reserved:
                entries = store.read_entries(self._read_count, int(min(wait_ms, MAX_BLOCK_MS)))
                if entries or wait_ms <= MAX_BLOCK_MS or not scheduler.is_oversubscribed:
                    return entries
                wait_ms -= MAX_BLOCK_MS
        self.is_notified = False
        self.lease.request_wakeup()
        if entries := store.read_entries(self._read_count):
            return entries
        yield Sleep(wait_ms / 1000, wake_on_input=True)
        self._check_shard_available()
        return store.read_entries(self._read_count)

    def _process_entries(self, entries: list[InputEntry]) -> TaskCoroutine:
        """This can return before all `entries` are processed. The remainder is then read again."""
        low_priority = self._scheduler.has_other_callers(self)
        target_bytes = (
            read_sizing.LOW_PRIORITY_BATCH_BYTES if low_priority else read_sizing.TARGET_BATCH_BYTES
        )
        byte_count = count_entry_bytes(entries)
        has_more = self._store.has_more_input or byte_count > read_sizing.TARGET_BATCH_BYTES
        if byte_count > 2 * target_bytes:
            byte_count, has_more = read_sizing.truncate_entries(entries, target_bytes), True
        has_slice, seconds = self._has_heavy_backlog, 0.0
        change_sets, remaining_count = self._engine.process_entries(entries), len(entries)
        while remaining_count and not self.is_stopped:
            if (
                self._is_heavy(byte_count)
                and not has_slice
                and not (yield from self._acquire_slice(byte_count))
            ):
                self._has_heavy_backlog = True
                return
            start_time, start_cpu_time, has_slice = time.monotonic(), time.thread_time(), False
            change_set = next(change_sets)
            remaining_count -= len(change_set.entries)
            self._commit_changes(
                change_set, defer=has_more and not (change_set.replies or self._failure_count)
            )
            self._was_slow = time.thread_time() - start_cpu_time >= MAX_LIGHT_CPU_SECONDS
            seconds += time.monotonic() - start_time
        self._read_count = read_sizing.compute_read_count(len(entries), byte_count, seconds, target_bytes)
        if not has_more:  # the next entries can have any size
            self._read_count = min(self._read_count, MAX_UNCHECKED_ENTRIES)
        self._has_heavy_backlog = has_more and self._is_heavy(byte_count)

    def _is_heavy(self, byte_count: int) -> bool:
        return byte_count > MAX_LIGHT_BYTES or self._was_slow

    def _acquire_slice(self, buffered_bytes: int) -> Generator[WaitForSlice, None, bool]:
        """Return False if the task would have to wait, and the worker cannot buffer its input meanwhile."""
        if self._scheduler.try_start_slice(self):
            return True
        self._store.flush()
        if buffered_bytes and not self._scheduler.can_buffer(buffered_bytes):
            return False
        yield WaitForSlice(buffered_bytes)
        self._check_shard_available()
        return True

    def _check_shard_available(self) -> None:
        self.lease.connection.check_shard_available(self.input_key)

    def _commit_changes(self, change_set: ChangeSet, *, defer: bool = False) -> None:
        self._store.commit(change_set, defer=defer, extra_commands=self._outbox.build_commands(change_set))
        if self._probation.is_active:
            self._probation.record_commit()
        if change_set.replies:
            self._scheduler.record_reply(self)
        self._log_quarantined_learners()
        if self._reported_error:
            logger.info("stream %s has resumed", self.lease.stream_name)
        self._next_trim_time, self._reported_error = self._store.get_time_ms() + self._trim_interval_ms, None
        self._failure_count = self._transient_failure_count = 0

    def _log_quarantined_learners(self) -> None:
        learners = self._engine.state.scores.learners.items()
        quarantined = {(name, reason) for name, learner in learners if (reason := learner.quarantine_reason)}
        for name, reason in quarantined - self._quarantined:
            logger.error("stream %s continues without learner %s: %s", self.lease.stream_name, name, reason)
        self._quarantined = quarantined

    def _handle_failure(self, error: Exception) -> float | None:
        """Return the seconds to wait before retrying, or None if the lease is lost."""
        if self.is_stopped:
            return None
        self._failure_count += 1
        is_transient = isinstance(error, LeaseLostError | Unavailable)
        with contextlib.suppress(StoreError, LeaseLostError):
            self._check_shard_available()
            if self._probation.is_active and not is_transient:  # the process has survived this error
                self._probation.end_probation()
            if is_transient and self._transient_failure_count < MAX_TRANSIENT_FAILURES:
                has_lease = self.lease.increment_fencing_counter()
                self._transient_failure_count += 1
                return 0.1 if has_lease else None
            if not self.lease.report_error(description := _describe_error(error)):
                return None  # the error came from reading what the next owner had written
            if description != self._reported_error:
                exc_info = None if is_transient or isinstance(error, StreamLearnerError) else error
                logger.error(
                    "stream %s has stopped: %s", self.lease.stream_name, description, exc_info=exc_info
                )
            self._reported_error = description
        return min(0.1 * self._failure_count, 1) if is_transient else min(0.25 * self._failure_count, 5)


def _describe_error(error: Exception) -> str:
    if isinstance(error, LeaseLostError | Unavailable):
        return (
            f"Redis responds, but this stream's reads or commits keep failing ({str(error) or 'rejected'}). "
            "No data is lost, and the worker keeps retrying: check Redis's log and its request size limits"
        )
    if isinstance(error, StreamLearnerError):
        return str(error)
    return (
        f"unexpected {type(error).__name__}: {str(error)[:500]}. No data is lost, and the worker keeps "
        "retrying: its log has the traceback"
    )
