"""Stores the learners' complete state, in parts small enough for any Redis, with pickles signed.

The first part is in the commit. The others are staged before it, one at a time, so Redis is never blocked for
long. Staged parts alternate between two slots, so the last snapshot is intact until the next commit.
"""

import hashlib
import hmac

import msgspec

from stream_learner.advisers.river_model import RiverModel
from stream_learner.engine.quarantine import QuarantinedLearner
from stream_learner.errors import StateError
from stream_learner.learners.base import Learner
from stream_learner.pipeline.learner_errors import LearnerError, catch_learner_errors
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.store import StateStore, Table

PART_BYTES = 1_000_000  # below the lowest `proto-max-bulk-len`
MAX_LEARNER_BYTES = 200_000_000
_FIELDS = ["snapshot", "snapshot_parts", "snapshot_side"]


class LearnerSnapshot(msgspec.Struct, array_like=True):
    state: bytes = b""  # empty if the learner was quarantined before it was first saved
    signature: bytes = b""
    failure: str | None = None  # the reason for a permanent quarantine


class SnapshotStore:
    def __init__(self, stream_name: str, store: StateStore, signing_key: bytes | None) -> None:
        self._stream_name, self._store, self._signing_key = stream_name, store, signing_key
        self._part_count = self._slot = self.byte_count = 0

    def read_snapshots(self) -> dict[str, LearnerSnapshot]:
        first_part, part_count, slot = self._store.get_values(Table.STATE, _FIELDS)
        if first_part is None:
            return {}
        self._part_count, self._slot = int(part_count or 1), int(slot or 0)
        parts = (
            self._store.get_values(Table.STATE, [field])[0] or b"" for field in self._get_staged_fields()
        )
        self.byte_count = len(payload := b"".join([first_part, *parts]))
        return msgspec.msgpack.decode(payload, type=dict[str, LearnerSnapshot])

    def write_snapshots(self, snapshots: dict[str, LearnerSnapshot], change_set: ChangeSet) -> None:
        self.byte_count = len(payload := msgspec.msgpack.encode(snapshots))
        first_part, *parts = (
            payload[start : start + PART_BYTES] for start in range(0, len(payload), PART_BYTES)
        )
        change_set.deletes[Table.STATE] += self._get_staged_fields()
        self._part_count, self._slot = 1 + len(parts), 1 - self._slot
        change_set.staged_writes = dict(zip(self._get_staged_fields(), parts, strict=True))
        change_set.writes[Table.STATE] |= zip(
            _FIELDS, [first_part, b"%d" % self._part_count, b"%d" % self._slot], strict=True
        )

    def dump_learner(self, name: str, learner: Learner) -> LearnerSnapshot:
        if isinstance(learner, QuarantinedLearner):  # keep its stored state
            snapshot = self.read_snapshots().get(name, LearnerSnapshot())
            snapshot.failure = learner.error.reason if learner.error.is_permanent else None
            return snapshot
        with catch_learner_errors(name, "saving"):
            if len(state := msgspec.msgpack.encode(learner.dump_state())) > MAX_LEARNER_BYTES:
                raise OverflowError(f"its state has grown past {MAX_LEARNER_BYTES:,} bytes")
        return LearnerSnapshot(state, self._sign_state(name, learner, state))

    def load_learner(self, name: str, learner: Learner, snapshot: LearnerSnapshot) -> None:
        if snapshot.failure:
            raise LearnerError(name, snapshot.failure, is_permanent=True)
        signature = self._sign_state(name, learner, snapshot.state)
        if not snapshot.state:
            return
        if not hmac.compare_digest(snapshot.signature, signature):
            reason = (
                "its saved model was not signed with this worker's key, so it was not loaded: "
                "set STREAM_LEARNER_SIGNING_KEY to the key that the stream was run with"
            )
            raise LearnerError(name, reason, is_permanent=False)
        try:
            learner.load_state(msgspec.msgpack.decode(snapshot.state))
        except Exception as error:
            reason = (
                str(error) if isinstance(error, StateError) else f"its saved state is corrupt ({error!r})"
            )
            # A bound does not hold across missed labels, so only a model without one can resume later.
            raise LearnerError(name, reason, is_permanent=not isinstance(learner, RiverModel)) from error

    def _get_staged_fields(self) -> list[str]:
        return [f"snapshot:{self._slot}:{part}" for part in range(1, self._part_count)]

    def _sign_state(self, name: str, learner: Learner, state: bytes) -> bytes:
        if not isinstance(learner, RiverModel):
            return b""
        if not self._signing_key:
            reason = (
                "it is a River model, whose saved state must be signed: "
                "set STREAM_LEARNER_SIGNING_KEY to the same secret on every worker"
            )
            raise LearnerError(name, reason, is_permanent=False)
        return hmac.digest(
            self._signing_key, f"{self._stream_name}\n{name}\n".encode() + state, hashlib.sha256
        )
