"""Adds the state and the learners to each commit, and loads them again.

Learners are saved as a snapshot, or as a journal of the examples since the last one, whichever is cheaper.
"""

import json
import time
from collections.abc import Container, Sequence

import msgspec

from stream_learner.engine.journal import encode_journal_chunk, replay_journal
from stream_learner.engine.quarantine import QuarantinedLearner, find_recovery_spec, strip_traceback
from stream_learner.engine.snapshots import LearnerSnapshot, SnapshotStore
from stream_learner.messages.message import NO_LABEL
from stream_learner.migrations.versions import check_format_version
from stream_learner.pipeline.learner_errors import LearnerError
from stream_learner.pipeline.prediction import LearnerInputs
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import Spec
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.score_state import BoundSnapshot
from stream_learner.state.store import StateStore, Table
from stream_learner.state.stream_state import STATE_FIELDS, StreamState
from stream_learner.state.submitted_spec import decode_spec

MAX_JOURNAL_SECONDS = 0.5  # of work to repeat on loading, or more if the snapshot is large
SNAPSHOT_BYTES_PER_SECOND = 30_000_000
CHUNK_OVERHEAD_BYTES = 100  # Redis's cost for one journal chunk


def encode_spec(spec: Spec) -> bytes:
    """The standard library's JSON keeps infinite parameters, which msgspec would write as null."""
    return json.dumps(msgspec.to_builtins(spec)).encode()


class Checkpoint:
    """Loads a stream's `state` and `learner_set` from `store`.

    `failures` are the errors of learners to quarantine, which no snapshot records yet. Raises LearnerError if
    another learner fails on the journal.
    """

    def __init__(
        self, stream_name: str, store: StateStore, signing_key: bytes | None, failures: Sequence[LearnerError]
    ) -> None:
        self._store, self._snapshots = store, SnapshotStore(stream_name, store, signing_key)
        self.failures = list(failures)
        # A spec to apply before any input, and the failure that makes it necessary.
        self.recovery: tuple[bytes, LearnerError] | None = None
        version, spec, chunk_count, *values = store.get_values(
            Table.STATE, ["format", "spec", "chunks", *STATE_FIELDS]
        )
        check_format_version(version)
        self.state = StreamState.decode(values)
        self._stored_fields = dict(zip(STATE_FIELDS, values, strict=True))
        decoded_spec = decode_spec(spec or b"")
        self.learner_set = LearnerSet(decoded_spec, self.state.spec.feature_types, check_limits=False)
        is_new = self._load_learners()
        # The learner set whose structure the stored snapshot has, if it is still complete.
        self._saved_learner_set = None if is_new or failures else self.learner_set
        self._chunk_count, start_time = int(chunk_count or 0), time.monotonic()
        chunks = [chunk or b"" for chunk in store.get_values(Table.JOURNAL, self._get_chunk_keys())]
        replay_journal(chunks, self.learner_set)
        self._journal_bytes, self._journal_seconds = sum(map(len, chunks)), time.monotonic() - start_time

    @property
    def needs_snapshot(self) -> bool:
        """Whether the learner set has changed since the last snapshot, so the journal cannot describe it."""
        return self.learner_set is not self._saved_learner_set

    def request_snapshot(self) -> None:
        """Make the next `save_changes` replace the stored spec, snapshot and journal."""
        self._saved_learner_set = None

    def save_changes(
        self,
        change_set: ChangeSet,
        inputs: LearnerInputs | None,
        seconds: float,
        unchanged_fields: Container[str] = (),
    ) -> None:
        """Add the checkpoint's changes to `change_set`, whose batch took `seconds` to learn from `inputs`.

        `unchanged_fields` are STATE_FIELDS that the batch cannot have changed, and so need no encoding.
        """
        fields = change_set.writes[Table.STATE]
        if inputs and len(steps := (inputs.labels != NO_LABEL).nonzero()[0]):
            # Estimate the size first, to avoid encoding a chunk that a snapshot would replace.
            row_bytes = 8 * len(steps) * len(inputs.rows.numeric_names)
            self._journal_seconds += seconds
            self._journal_bytes += CHUNK_OVERHEAD_BYTES + row_bytes
            if not (self.needs_snapshot or self._is_journal_too_long()):
                chunk = change_set.writes[Table.JOURNAL][str(self._chunk_count)] = encode_journal_chunk(
                    inputs, steps
                )
                self._journal_bytes += len(chunk) - row_bytes
                self._chunk_count += 1
                fields["chunks"] = b"%d" % self._chunk_count
        if self.needs_snapshot:
            fields["spec"] = encode_spec(self.learner_set.spec)
        if self.needs_snapshot or self._is_journal_too_long():
            self._save_snapshot(change_set)
            unchanged_fields = ()  # a new spec, or a learner that cannot be saved, changes any field
        encoded = self.state.encode(unchanged_fields)
        fields |= {name: value for name, value in encoded.items() if value != self._stored_fields[name]}
        self._stored_fields.update(encoded)

    def _load_learners(self) -> bool:
        """Return whether the stream is new, and so has no snapshot."""
        snapshots = self._snapshots.read_snapshots()
        is_new = not snapshots and not self.state.position.entry_count
        for name, learner in self.learner_set.learners.items():
            self.state.scores.learners[name].quarantine_reason = None
            try:
                self._snapshots.load_learner(name, learner, LearnerSnapshot() if is_new else snapshots[name])
            except LearnerError as error:
                self._quarantine_learner(strip_traceback(error))
        for failure in self.failures:
            self._quarantine_learner(failure)
        return is_new

    def _quarantine_learner(self, error: LearnerError) -> None:
        if spec := find_recovery_spec(error, self.learner_set.spec, self._store):
            self.recovery = spec, error
        self.learner_set.replace_learner(error.learner_name, replacement := QuarantinedLearner(error))
        counters = self.state.scores.learners[error.learner_name]
        counters.quarantine_reason, counters.bounds = replacement.reason, BoundSnapshot()

    def _is_journal_too_long(self) -> bool:
        max_seconds = max(MAX_JOURNAL_SECONDS, self._snapshots.byte_count / SNAPSHOT_BYTES_PER_SECOND)
        return self._journal_bytes > self._snapshots.byte_count or self._journal_seconds > max_seconds

    def _save_snapshot(self, change_set: ChangeSet) -> None:
        snapshots, learners = {}, self.learner_set.learners
        for name in learners:
            try:
                snapshots[name] = self._snapshots.dump_learner(name, learners[name])
            except LearnerError as error:
                self._quarantine_learner(strip_traceback(error))
                # A learner with no signing key is new: the state stored under its name is another learner's.
                snapshots[name] = (
                    self._snapshots.dump_learner(name, learners[name])
                    if error.is_permanent
                    else LearnerSnapshot()
                )
        self._snapshots.write_snapshots(snapshots, change_set)
        change_set.writes[Table.STATE]["chunks"], change_set.writes[Table.JOURNAL] = b"0", {}
        change_set.deletes[Table.JOURNAL] = self._get_chunk_keys()
        self._chunk_count, self._journal_bytes, self._journal_seconds = 0, 0, 0.0
        self._saved_learner_set, self.failures = self.learner_set, []

    def _get_chunk_keys(self) -> list[str]:
        return list(map(str, range(self._chunk_count)))
