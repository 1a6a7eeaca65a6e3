"""Copies the outboxes of its streams to the SQL archive, and deletes what the archive must not keep."""

import contextlib
import logging
import math
import random
import secrets
import threading
import time
from collections.abc import Iterator

from stream_learner.archive.database import Archive
from stream_learner.durations import parse_duration_ms
from stream_learner.errors import ArchiveUnavailable, Conflict, NotFound, StoreError, StreamLearnerError
from stream_learner.redis_store.archiver_registry import (
    list_archivers,
    select_archiver,
    send_archiver_heartbeat,
)
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import ARCHIVER_CHANNEL, StreamKeys
from stream_learner.redis_store.leases import list_stream_names
from stream_learner.redis_store.outbox_reader import OutboxReader, consume_deleted_archives
from stream_learner.redis_store.subscription import Subscription
from stream_learner.settings import Settings
from stream_learner_workers.archive_copy import compute_database_id, copy_outbox
from stream_learner_workers.task_config import REDIS_TIMEOUT_SECONDS

CYCLE_SECONDS = 1.0  # unless a reader waits. A longer cycle makes fewer and larger transactions.
STOP_POLL_SECONDS = 0.1
HEARTBEATS_PER_LEASE = 4
MAX_EXPIRY_INTERVAL_SECONDS = 3600
SLOW_STEP_SECONDS = 10
_SLOW_STEP_ERROR = (
    f"the archive's database has not responded for over {SLOW_STEP_SECONDS} s: it is frozen, overloaded, "
    "or busy with an erasure"
)

logger = logging.getLogger(__name__)


class Archiver:
    """It can be killed at any point: the database commits first, and skips an entry that it already has."""

    def __init__(self, redis_url: str, settings: Settings) -> None:
        assert settings.archive_url
        self._connection = RedisConnection(redis_url, REDIS_TIMEOUT_SECONDS)
        self._archive, self._database_id = (
            Archive(settings.archive_url),
            compute_database_id(settings.archive_url),
        )
        self.name = f"{self._database_id}:{secrets.token_hex(8)}"
        self._lease_seconds, self._keep_ms = settings.lease_seconds, parse_duration_ms(settings.keep_archive)
        self._copies: dict[str, tuple[OutboxReader, Iterator[bool]]] = {}  # in progress, by stream name
        self._subscription: Subscription | None = None
        self._step_start_time = math.inf
        self._next_expiry_time, self._logged_error = 0.0, ""
        self._stop_event = threading.Event()

    def run(self) -> None:
        """Run until `stop`, through outages of Redis and of the database."""
        heartbeat_thread = threading.Thread(target=self._send_heartbeats, daemon=True)
        heartbeat_thread.start()
        with contextlib.closing(self._connection), contextlib.closing(self._archive):
            while not self._stop_event.is_set():
                try:
                    self._run_cycle()
                except StoreError:  # the worker logs the outages of Redis
                    self._close_subscription()
                    self._stop_event.wait(CYCLE_SECONDS)
            self._close_subscription()
            heartbeat_thread.join()

    def stop(self) -> None:
        self._stop_event.set()

    def _run_cycle(self) -> None:
        self._subscription = self._subscription or Subscription(self._connection, ARCHIVER_CHANNEL)
        deadline = time.monotonic() + CYCLE_SECONDS
        while self._subscription.receive_message(0) is not None:  # this cycle serves all waiting readers
            pass
        for reader in self._find_assigned_outboxes():
            if reader.stream_name not in self._copies:
                steps = copy_outbox(reader, self._archive.open_stream(reader.archive_id), self._database_id)
                self._copies[reader.stream_name] = reader, steps
        self._advance_copies()
        with self._time_step():
            self._delete_obsolete_rows()
        while not (self._copies or self._stop_event.is_set()) and time.monotonic() < deadline:
            if self._subscription.receive_message(STOP_POLL_SECONDS) is not None:
                return

    def _find_assigned_outboxes(self) -> Iterator[OutboxReader]:
        """Yield a reader of each outbox that has entries, and that is this archiver's to copy."""
        stream_names = {StreamKeys(name).outbox: name for name in list_stream_names(self._connection)}
        archiver_names = [self.name, *list_archivers(self._connection)]
        for key in self._connection.find_nonempty_streams(list(stream_names)):
            reader = OutboxReader(self._connection, stream_names[key])
            selected_name = select_archiver(archiver_names, reader.stream_name, reader.database_id)
            if reader.archive_id and selected_name == self.name:
                yield reader

    def _advance_copies(self) -> None:
        """Run one transaction for each stream, so that a long backlog of one does not delay the others."""
        for name, (reader, steps) in random.sample(list(self._copies.items()), len(self._copies)):
            del self._copies[name]
            try:
                with self._time_step():
                    if next(steps, False):
                        self._copies[name] = reader, steps
            except ArchiveUnavailable as error:  # trying the other streams could take a timeout each
                self._copies.clear()
                self._report_to_all_streams(str(error))
                return
            except NotFound, Conflict:  # the stream has been deleted, or another archiver has copied it
                pass
            except StreamLearnerError as error:
                _report_error(reader, str(error))
            except Exception as error:
                _report_error(
                    reader, f"unexpected {type(error).__name__}: the worker's log has the traceback", error
                )

    def _report_to_all_streams(self, description: str) -> None:
        for reader in self._find_assigned_outboxes():
            _report_error(reader, description)

    @contextlib.contextmanager
    def _time_step(self) -> Iterator[None]:
        self._step_start_time = time.monotonic()
        try:
            yield
        finally:
            self._step_start_time = math.inf

    def _delete_obsolete_rows(self) -> None:
        try:
            for archive_id in consume_deleted_archives(self._connection):
                self._archive.open_stream(archive_id).delete_rows()
            if time.monotonic() > self._next_expiry_time:
                self._archive.delete_expired(int(time.time() * 1000) - self._keep_ms)
                interval = min(self._keep_ms / 1000 / 10, MAX_EXPIRY_INTERVAL_SECONDS)
                self._next_expiry_time = time.monotonic() + interval
        except StreamLearnerError as error:
            if str(error) != self._logged_error:
                logger.warning("the archiver cannot delete obsolete rows: %s; retrying", error)
            self._logged_error = str(error)

    def _send_heartbeats(self) -> None:
        """A thread of its own keeps the streams assigned, and reports a database that does not respond."""
        interval = 0.0
        while not self._stop_event.wait(interval):
            interval = self._lease_seconds / HEARTBEATS_PER_LEASE
            with contextlib.suppress(StoreError):
                send_archiver_heartbeat(self._connection, self.name, int(self._lease_seconds * 1000))
                if time.monotonic() > self._step_start_time + SLOW_STEP_SECONDS:
                    self._report_to_all_streams(_SLOW_STEP_ERROR)
        with contextlib.suppress(StoreError):
            send_archiver_heartbeat(self._connection, self.name, 0)

    def _close_subscription(self) -> None:
        if self._subscription:
            self._subscription.close()
        self._subscription = None


def _report_error(reader: OutboxReader, description: str, cause: Exception | None = None) -> None:
    if reader.report_error(description):
        logger.error(
            "the archive of stream %s is behind: %s", reader.stream_name, description, exc_info=cause
        )
