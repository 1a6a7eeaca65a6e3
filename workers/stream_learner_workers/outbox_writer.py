"""Builds the commands that add a commit to its stream's outbox."""

import logging

from stream_learner.engine.checkpoint import encode_spec
from stream_learner.engine.driver import StreamDriver
from stream_learner.engine.spec_change import describe_spec_version
from stream_learner.messages import commands as input_commands
from stream_learner.messages.commands import Erasure, encode_command
from stream_learner.redis_store.applied_versions import find_submitted_version
from stream_learner.redis_store.archiver_registry import list_archivers
from stream_learner.redis_store.commit import Command
from stream_learner.redis_store.keys import ARCHIVER_CHANNEL
from stream_learner.redis_store.leases import Lease
from stream_learner.redis_store.outbox import create_archive_id
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.outbox_entry import OutboxEntry, OutboxSpec, encode_outbox_entry, pack_batch
from stream_learner_workers.task_config import TaskConfig

logger = logging.getLogger(__name__)


class OutboxWriter:
    """Create it just after loading `driver`, and discard it with the driver.

    Once a stream has an archive, a worker with no archive appends too, so that a change of owner leaves no
    gap. Such a worker pauses the outbox if it is full and no archiver is running.
    """

    _has_id: bool
    _is_paused: bool

    def __init__(self, lease: Lease, driver: StreamDriver, config: TaskConfig) -> None:
        self._lease, self._keys, self._driver, self._config = lease, lease.keys, driver, config
        self._read_stored_outbox()
        self._spec_version, self._event_count = driver.state.spec.version, driver.state.join.counters.events
        self._start_commands = self._build_start_commands() if config.has_archive else []

    def build_commands(self, change_set: ChangeSet) -> list[Command]:
        """Call this with each ChangeSet, in order, and commit the commands with it."""
        if not self._has_id:
            return []
        commands, self._start_commands = self._start_commands, []
        entry, state = OutboxEntry(self._event_count), self._driver.state
        self._event_count = state.join.counters.events
        if change_set.processed and not self._is_paused:
            entry.batch = pack_batch(change_set.processed)
        if state.spec.version != self._spec_version:
            entry.spec = self._pack_spec()
        if command := _select_command(change_set):
            entry.command = encode_command(command), change_set.entries[0].arrival_time
        old_free_bytes = self._free_bytes
        if entry.batch or entry.spec or entry.command:
            commands += self._build_append_commands(entry)
        if self._free_bytes <= 0 and not (self._config.has_archive or self._is_paused):
            commands += self._build_pause_commands(old_free_bytes - self._free_bytes)
        return commands

    def _build_start_commands(self) -> list[Command]:
        """The entry also makes an archiver check its database, which can be new, on an idle stream."""
        key = self._keys.archive
        entry = OutboxEntry(self._event_count, self._is_paused or not self._has_id, spec=self._pack_spec())
        self._has_id, self._is_paused = True, False
        return [
            ("HSETNX", key, ["id", create_archive_id()]),
            ("HSET", key, ["limit", self._config.max_outbox_bytes]),
            ("HDEL", key, ["paused"]),
            *self._build_append_commands(entry),
            # A backfill must start before labels and timers discard the features of the earlier events.
            ("PUBLISH", "", [ARCHIVER_CHANNEL, self._lease.stream_name]),
        ]

    def _build_append_commands(self, entry: OutboxEntry) -> list[Command]:
        data = encode_outbox_entry(entry)
        self._free_bytes -= len(data)
        return [
            ("XADD", self._keys.outbox, [b"*", b"data", data]),
            ("HINCRBY", self._keys.archive, [b"bytes", len(data)]),
        ]

    def _build_pause_commands(self, uncommitted_bytes: int) -> list[Command]:
        self._read_stored_outbox()
        self._free_bytes -= uncommitted_bytes
        if self._free_bytes > 0 or list_archivers(self._lease.connection):
            return []
        logger.error(
            "stream %s is no longer archived: its outbox is full, and no worker has an archive",
            self._lease.stream_name,
        )
        self._is_paused = True
        return [("HSET", self._keys.archive, ["paused", 1])]

    def _pack_spec(self) -> OutboxSpec:
        spec, state = self._driver.learner_set.spec, self._driver.state
        self._spec_version = state.spec.version
        tables = StreamTables(self._lease.connection, self._lease.stream_name)
        number = find_submitted_version(tables, state.spec, state.spec.version)
        return OutboxSpec(state.spec.version, describe_spec_version(spec, state), encode_spec(spec), number)

    def _read_stored_outbox(self) -> None:
        with self._lease.connection.use_client() as redis:
            archive_id, paused, *sizes = redis.hmget(self._keys.archive, "id", "paused", "limit", "bytes")
        self._has_id, self._is_paused = bool(archive_id), bool(paused)
        self._free_bytes = int(sizes[0] or 0) - int(sizes[1] or 0)  # archivers can only free more


def _select_command(change_set: ChangeSet) -> input_commands.Command | None:
    """An erasure's first step erases from the archive, in order. Its last ends the value's time in Redis."""
    if not isinstance(command := change_set.command, Erasure):
        return command
    is_forwarded = command.is_first_step or not change_set.next_command
    return Erasure(command.token, command.feature, command.value) if is_forwarded else None
