"""Changes Table.LISTS. Each function reads committed values, so call at most one for each ChangeSet."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from stream_learner.errors import Conflict
from stream_learner.messages.commands import (
    MAX_COMMAND_VALUES,
    MAX_LIST_SIZE,
    ListChange,
    convert_to_list_value,
)
from stream_learner.messages.outputs import Document
from stream_learner.spec.model import MAX_LISTS
from stream_learner.state.list_reader import (
    CATALOG_KEY,
    CHUNK_SIZE,
    NO_EXPIRY,
    ChunkSummary,
    ListItem,
    ListReader,
    ListSummary,
    Member,
    get_announcement_key,
    get_case_key,
    get_chunk_key,
    get_member_key,
)
from stream_learner.state.store import Table, TableChanges, TableReader

_encode = msgspec.msgpack.Encoder().encode


def apply_list_change(store: TableReader, change: ListChange, now_ms: int, changes: TableChanges) -> Document:
    """Return the numbers of values added and removed, and the new size. A value added again is renewed."""
    reader, name = ListReader(store), change.list_name
    catalog = reader.read_catalog()
    if name not in catalog and len(catalog) >= MAX_LISTS:
        raise Conflict(f"a stream has at most {MAX_LISTS:,} lists: delete one to create {name!r}")
    old_size = reader.count_values(name, catalog.setdefault(name, ListSummary()), now_ms)
    editor, added_values = _ListEditor(reader, name, catalog[name]), dict.fromkeys(change.add)
    editor.sweep_items(now_ms)
    removed_count = editor.remove_values({*change.remove} - added_values.keys(), now_ms)
    added_count = len(added_values) - editor.remove_values(added_values, now_ms)
    if (size := old_size - removed_count + added_count) > MAX_LIST_SIZE:
        raise make_full_list_error(name, size)
    expires_at = now_ms + change.ttl_ms if change.ttl_ms else NO_EXPIRY
    editor.append_values(added_values, now_ms, expires_at, change.author)
    catalog[name].updated_at = now_ms
    editor.save_changes(catalog, changes)
    return {"list": name, "added": added_count, "removed": removed_count, "size": size, "applied": True}


def delete_list_part(store: TableReader, list_name: str, changes: TableChanges) -> bool:
    """Remove some values of a list. Return True if that was all of them, and the list is deleted."""
    reader = ListReader(store)
    catalog = reader.read_catalog()
    editor = _ListEditor(reader, list_name, catalog.get(list_name, ListSummary()))
    editor.sweep_items(NO_EXPIRY)
    if is_deleted := not editor.summary.stored_count:
        catalog.pop(list_name, None)
        changes.deletes[Table.STATE].append(get_announcement_key(list_name))
    editor.save_changes(catalog, changes)
    return is_deleted


def sweep_lists(store: TableReader, now_ms: int, changes: TableChanges) -> None:
    """Delete a bounded number of expired values. This changes no result."""
    reader = ListReader(store)
    catalog = reader.read_catalog()
    if name := next((name for name, summary in catalog.items() if summary.first_expiry <= now_ms), None):
        editor = _ListEditor(reader, name, catalog[name])
        editor.sweep_items(now_ms)
        editor.save_changes(catalog, changes)


def erase_value(store: TableReader, value: Any, changes: TableChanges) -> int:
    """Remove `value` from every list, even if it has expired. Return the number of lists that stored it."""
    reader, text = ListReader(store), store.masker.mask_list_value(convert_to_list_value(value) or "")
    catalog, names = reader.read_catalog(), reader.find_lists(text, -1)
    for name in names:
        editor = _ListEditor(reader, name, catalog[name])
        editor.remove_values([text], -1)
        editor.save_changes(catalog, changes)
    return len(names)


def make_full_list_error(list_name: str, size: int) -> Conflict:
    return Conflict(f"list {list_name!r} would have {size:,} values, and the limit is {MAX_LIST_SIZE:,}")


class _ListEditor:
    """Edits the chunks of one list in memory, and keeps the members and the summaries equal to them."""

    def __init__(self, reader: ListReader, list_name: str, summary: ListSummary) -> None:
        self._reader, self._list_name, self.summary = reader, list_name, summary
        self._chunk_summaries = reader.read_chunk_summaries(list_name)
        self._chunks: dict[int, list[ListItem]] = {}  # the loaded ones, by number
        self._members: dict[str, Member | None] = {}  # the changed ones, by value

    def sweep_items(self, now_ms: int) -> None:
        """Remove the expired items of a bounded number of chunks."""
        numbers = (number for number, chunk in self._chunk_summaries.items() if chunk.first_expiry <= now_ms)
        selected = itertools.islice(numbers, 2 * MAX_COMMAND_VALUES // CHUNK_SIZE)
        self._remove_items(selected, lambda item: item.expires_at <= now_ms)

    def remove_values(self, values: Iterable[str], now_ms: int) -> int:
        """Return the number of `values` that were in the list, and had not expired."""
        members = self._reader.read_members(self._list_name, values)
        sequences = {member.sequence for member in members}
        numbers = {sequence // CHUNK_SIZE for sequence in sequences}
        self._remove_items(numbers, lambda item: item.sequence in sequences)
        return sum(member.expires_at > now_ms for member in members)

    def append_values(self, values: Iterable[str], now_ms: int, expires_at: int, author: str | None) -> None:
        for value in values:
            sequence = self.summary.next_sequence
            if (number := sequence // CHUNK_SIZE) not in self._chunks:
                self._load_chunks([number])
            self._chunks[number].append(ListItem(value, sequence, now_ms, expires_at, author))
            self._members[value] = Member(sequence, expires_at)
            self.summary.next_sequence += 1
            self.summary.stored_count += 1

    def save_changes(self, catalog: dict[str, ListSummary], changes: TableChanges) -> None:
        name, summaries = self._list_name, self._chunk_summaries
        for number, items in self._chunks.items():
            summaries.pop(number, None)
            if expiries := [item.expires_at for item in items]:
                summaries[number] = ChunkSummary(len(items), min(expiries), max(expiries))
        self.summary.first_expiry = min((item.first_expiry for item in summaries.values()), default=NO_EXPIRY)
        fields: dict[str, object] = {CATALOG_KEY: catalog, get_chunk_key(name): summaries}
        fields |= {get_chunk_key(name, number): items for number, items in self._chunks.items()}
        fields |= self._build_member_groups()
        changes.writes[Table.LISTS] |= {key: _encode(value) for key, value in fields.items() if value}
        changes.deletes[Table.LISTS] += [key for key, value in fields.items() if not value]

    def _build_member_groups(self) -> dict[str, dict[str, Member]]:
        keys = [get_member_key(self._list_name, value) for value in self._members]
        groups = self._reader.read_member_groups(keys)
        for key, (value, member) in zip(keys, self._members.items(), strict=True):
            groups.setdefault(key, {}).pop(get_case_key(value), None)
            if member:
                groups[key][get_case_key(value)] = member
        return groups

    def _remove_items(self, numbers: Iterable[int], is_removed: Callable[[ListItem], bool]) -> None:
        self._load_chunks(numbers := list(numbers))
        for number in numbers:
            items = self._chunks[number]
            self._members |= {item.value: None for item in items if is_removed(item)}
            self._chunks[number] = [item for item in items if not is_removed(item)]
            self.summary.stored_count -= len(items) - len(self._chunks[number])

    def _load_chunks(self, numbers: list[int]) -> None:
        new_numbers = [number for number in numbers if number not in self._chunks]
        stored = [number for number in new_numbers if number in self._chunk_summaries]
        self._chunks |= {number: [] for number in new_numbers}
        self._chunks |= zip(stored, self._reader.read_chunks(self._list_name, stored), strict=True)
