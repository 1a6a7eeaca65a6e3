"""The learners and rules of each version of a spec. A version is kept while a record refers to it."""

import itertools

import msgspec
import numpy as np

from stream_learner.state.store import Table, TableChanges, TableReader


class SpecVersionState(msgspec.Struct, array_like=True):
    """Encoded as an array, so add fields only at the end."""

    learner_uids: dict[str, int]  # in the order of the bits of a record's `votes`
    served_learner: str
    record_count: int = 0
    rule_uids: list[int] = []
    risk_learner: str | None = None
    amount_feature: str | None = None
    holdout: float = 0
    has_costs: bool = False

    def decode_votes(self, bits: int) -> dict[str, bool]:
        return {name: bool(bits >> index & 1) for index, name in enumerate(self.learner_uids)}


decode_spec_version = msgspec.msgpack.Decoder(SpecVersionState).decode


class SpecVersions(dict[int, SpecVersionState]):
    """Spec versions by number. Each is loaded on first use."""

    def __init__(self, store: TableReader, current_number: int) -> None:
        self._store, self.current_number = store, current_number

    def __missing__(self, number: int) -> SpecVersionState:
        (value,) = self._store.get_values(Table.SPEC_VERSIONS, [str(number)])
        return self.setdefault(number, decode_spec_version(value or b""))

    @property
    def current(self) -> SpecVersionState:
        return self[self.current_number]

    def add_version(self, version: SpecVersionState) -> TableChanges:
        self.current_number += 1
        self[self.current_number] = version
        changes = TableChanges()
        for number in (self.current_number - 1, self.current_number):
            self._save_version(number, changes)
        return changes

    def add_record_counts(self, deltas: list[int], changes: TableChanges) -> None:
        """Add `deltas`, which has an item for each version number, and save the versions that change."""
        for number in itertools.compress(itertools.count(), deltas):
            self[number].record_count += deltas[number]
            self._save_version(number, changes)

    def group_records(self, headers: np.ndarray) -> list[tuple[SpecVersionState, slice | np.ndarray]]:
        """Return each version that served some of these records, with an index that selects them."""
        numbers = headers["spec_version"]
        if not np.count_nonzero(numbers != self.current_number):
            return [(self.current, slice(None))]
        return [(self[number], numbers == number) for number in np.unique(numbers).tolist()]

    def _save_version(self, number: int, changes: TableChanges) -> None:
        if self[number].record_count or number == self.current_number:
            changes.writes[Table.SPEC_VERSIONS][str(number)] = msgspec.msgpack.encode(self[number])
        else:
            del self[number]
            changes.deletes[Table.SPEC_VERSIONS].append(str(number))
