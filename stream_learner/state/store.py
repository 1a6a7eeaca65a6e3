"""The engine's view of storage: tables of bytes to read and change."""

import dataclasses
import enum
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol

lazy from stream_learner.privacy.masking import CardMasker


class Table(enum.StrEnum):
    """A stream's key-value tables. Each value is the suffix of the table's Redis key."""

    STATE = "state"
    RECORDS = "events"
    RECORD_PAGES = "records"  # the form in which Redis holds RECORDS: see redis_store/compact
    TIMERS = "deadlines"
    HISTORY = "history"
    JOURNAL = "journal"
    SPEC_VERSIONS = "epochs"
    GATE_BLOCKS = "periods"
    DELAYED_LABELS = "held"
    PROFILES = "profiles"
    PROFILE_EXPIRIES = "idle"
    DECISION_DETAILS = "notes"
    DECISION_HISTORY = "traffic"
    SUBMITTED_SPECS = "specs"
    LISTS = "lists"


class Log(enum.StrEnum):
    """A stream's logs of JSON Lines. Each value is the suffix of the log's Redis key."""

    PREDICTIONS = "predictions"
    MISTAKES = "mistakes"
    REJECTIONS = "rejected"


class TableReader(Protocol):
    masker: CardMasker  # with the hash key of the stored tokens

    def get_values(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]: ...


class StateStore(TableReader, Protocol):
    def get_total_bytes(self, table: Table, keys: Sequence[str]) -> int:
        """Return about how many bytes `get_values` would load."""

    def finish_reads(self) -> None:
        """Signal that this batch has no more reads, so the store can send the previous commit meanwhile."""

    def scan_page(self, table: Table, cursor: int, count: int) -> tuple[int, dict[str, bytes]]:
        """Return the next cursor and about `count` items. A scan starts and ends with the cursor 0."""

    # These two write at once, outside any ChangeSet, so their callers must be idempotent.

    def replace_value(self, table: Table, key: str, old_value: bytes, value: bytes) -> bool:
        """Write a value that clients write too. Return False if it is no longer `old_value`."""

    def rewrite_log(self, log: Log, token: str, edit_lines: Callable[[bytes], bytes]) -> bool:
        """Do a bounded part of the rewrite `token`. Return True once it is complete."""


@dataclasses.dataclass(slots=True)
class TableChanges:
    """Deletes and writes by table. Deletes are applied first."""

    writes: dict[Table, dict[str, bytes]] = dataclasses.field(default_factory=lambda: defaultdict(dict))
    deletes: dict[Table, list[str]] = dataclasses.field(default_factory=lambda: defaultdict(list))

    def update(self, other: TableChanges) -> None:
        """Append `other`, whose deletes cancel the writes so far. `other` must not be used afterwards."""
        for table, keys in other.deletes.items():
            self.deletes[table] += keys
            for key in keys if table in self.writes else ():
                self.writes[table].pop(key, None)
        for table, values in other.writes.items():
            if table in self.writes:
                self.writes[table].update(values)
            else:
                self.writes[table] = values
