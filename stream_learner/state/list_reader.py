"""The layout of Table.LISTS, and its queries. No list is ever held in memory.

    catalog           a ListSummary for each list
    NAME=LOWERCASE    a Member for each value with this lowercase text, so that a lookup reads one field
    NAME#NUMBER       a chunk: the ListItems with CHUNK_SIZE consecutive sequence numbers, for paging
    NAME#             a ChunkSummary for each chunk that has items

Times are arrival times. An expired value is absent from every result, but is stored until it is swept.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from stream_learner.errors import InvalidInput, NotFound
from stream_learner.messages.commands import convert_to_list_value
from stream_learner.messages.outputs import Document
from stream_learner.rules.references import find_list_names, require_known_lists
from stream_learner.spec.model import Spec, prefix_errors
from stream_learner.state.store import Table, TableReader

CATALOG_KEY = "catalog"
CHUNK_SIZE = 250
KEYS_PER_READ, CHUNKS_PER_READ = 5000, 64
MAX_PAGE_SIZE = 10_000
NO_EXPIRY = 2**62


class ListSummary(Struct):
    updated_at: int = field(default=0, name="updated_at")
    stored_count: int = field(default=0, name="stored")  # includes expired values
    next_sequence: int = field(default=0, name="next_sequence")
    first_expiry: int = field(default=NO_EXPIRY, name="first_expiry")


class ChunkSummary(Struct, array_like=True, gc=False):
    item_count: int
    first_expiry: int
    last_expiry: int


class Member(Struct, array_like=True, gc=False):
    sequence: int
    expires_at: int


class ListItem(Struct, array_like=True, gc=False):
    value: str
    sequence: int
    added_at: int
    expires_at: int
    author: str | None


_decode_members = msgspec.msgpack.Decoder(dict[str, Member]).decode
_decode_items = msgspec.msgpack.Decoder(list[ListItem]).decode
_decode_catalog = msgspec.msgpack.Decoder(dict[str, ListSummary]).decode
_decode_chunk_summaries = msgspec.msgpack.Decoder(dict[int, ChunkSummary]).decode


def get_member_key(list_name: str, value: str) -> str:
    return f"{list_name}={value.lower()}"


def get_case_key(value: str) -> str:
    """The key of `value` among the members that differ only in case. Most values need none."""
    return "" if value == value.lower() else value


def get_chunk_key(list_name: str, number: int | str = "") -> str:
    return f"{list_name}#{number}"


def get_announcement_key(list_name: str) -> str:
    """The field of Table.STATE that shows that a list exists, while its first change waits in the input."""
    return f"list:{list_name}"


def find_spec_lists(spec: Spec) -> dict[str, list[str]]:
    """Return the lists that `spec` declares or reads, each with the names of the rules that read it."""
    rule_names: dict[str, list[str]] = {name: [] for name in spec.lists}
    for rule in spec.rules:
        for name in find_list_names(rule.when):
            rule_names.setdefault(name, []).append(rule.name)
    return rule_names


class ListReader:
    def __init__(self, store: TableReader) -> None:
        self._store = store

    def read_catalog(self) -> dict[str, ListSummary]:
        (value,) = self._store.get_values(Table.LISTS, [CATALOG_KEY])
        return _decode_catalog(value) if value else {}

    def read_chunk_summaries(self, list_name: str) -> dict[int, ChunkSummary]:
        (value,) = self._store.get_values(Table.LISTS, [get_chunk_key(list_name)])
        return _decode_chunk_summaries(value) if value else {}

    def read_chunks(self, list_name: str, numbers: Iterable[int]) -> Iterator[list[ListItem]]:
        keys = (get_chunk_key(list_name, number) for number in numbers)
        return (_decode_items(value) if value else [] for value in self._read_values(keys, CHUNKS_PER_READ))

    def read_member_groups(self, keys: Collection[str]) -> dict[str, dict[str, Member]]:
        """Return the members at each of `keys` that has some, by `get_case_key`."""
        values = zip(keys, self._read_values(keys, KEYS_PER_READ), strict=True)
        return {key: _decode_members(value) for key, value in values if value}

    def read_members(self, list_name: str, values: Iterable[str]) -> list[Member]:
        """Return the stored members among `values`, even if they have expired."""
        keys = {value: get_member_key(list_name, value) for value in values}
        groups = self.read_member_groups(keys.values())
        members = (groups[key].get(get_case_key(value)) for value, key in keys.items() if key in groups)
        return list(filter(None, members))

    def find_existing(self, names: Sequence[str], spec: Spec | None) -> set[str]:
        """Return those of `names` that a new rule may read, on a stream whose latest spec is `spec`."""
        if spec is None or not names:
            return set()
        announcements = self._store.get_values(Table.STATE, list(map(get_announcement_key, names)))
        existing = {*itertools.compress(names, announcements), *self.read_catalog(), *find_spec_lists(spec)}
        return existing.intersection(names)

    def require_list(self, list_name: str, spec: Spec) -> None:
        if not self.find_existing([list_name], spec):
            raise NotFound(f"there is no list named {list_name[:80]!r}: add a value to create it")

    def find_lists(self, value: Any, now_ms: int) -> list[str]:
        """Return the names of the lists that hold `value`."""
        if (text := convert_to_list_value(value)) is None:
            return []
        names, text = sorted(self.read_catalog()), self._store.masker.mask_list_value(text)
        groups = self.read_member_groups(keys := [get_member_key(name, text) for name in names])
        members = zip(names, (groups.get(key, {}).get(get_case_key(text)) for key in keys), strict=True)
        return [name for name, member in members if member and member.expires_at > now_ms]

    def count_values(self, list_name: str, summary: ListSummary, now_ms: int) -> int:
        if summary.first_expiry > now_ms:
            return summary.stored_count
        chunks = self.read_chunk_summaries(list_name)
        mixed = [number for number, item in chunks.items() if item.first_expiry <= now_ms < item.last_expiry]
        items = itertools.chain.from_iterable(self.read_chunks(list_name, mixed))
        unexpired_count = sum(chunk.item_count for chunk in chunks.values() if chunk.first_expiry > now_ms)
        return unexpired_count + sum(item.expires_at > now_ms for item in items)

    def describe_lists(self, spec: Spec, now_ms: int) -> Document:
        catalog, rule_names = self.read_catalog(), find_spec_lists(spec)
        documents = [
            {
                "name": name,
                "size": self.count_values(name, catalog.get(name, ListSummary()), now_ms),
                "updated_at": catalog[name].updated_at if name in catalog else None,
                "rules": rule_names.get(name, []),
            }
            for name in sorted({*catalog, *rule_names})
        ]
        return {"lists": documents}

    def read_page(
        self, list_name: str, spec: Spec, now_ms: int, search: str | None, before: int | None, limit: int
    ) -> Document:
        """Return the values that contain `search`, in any case, newest first from sequence `before`."""
        if not 1 <= limit <= MAX_PAGE_SIZE:
            raise InvalidInput(f"`limit` must be from 1 to {MAX_PAGE_SIZE:,}, got {limit}")
        self.require_list(list_name, spec)
        summary = self.read_catalog().get(list_name, ListSummary())
        stop = summary.next_sequence if before is None else before
        search = self._store.masker.mask_list_value((search or "").strip())
        matches = self._search_items(list_name, search.lower(), stop, now_ms)
        items = list(itertools.islice(matches, limit + 1))
        return {
            "name": list_name,
            "size": self.count_values(list_name, summary, now_ms),
            "values": list(map(_describe_item, items[:limit])),
            "next": items[limit - 1].sequence if len(items) > limit else None,
        }

    def _search_items(self, list_name: str, text: str, stop: int, now_ms: int) -> Iterator[ListItem]:
        keys = (
            get_chunk_key(list_name, number)
            for number, chunk in sorted(self.read_chunk_summaries(list_name).items(), reverse=True)
            if number * CHUNK_SIZE < stop and chunk.last_expiry > now_ms
        )
        for encoded in filter(None, self._read_values(keys, CHUNKS_PER_READ)):
            if text.isascii() and text.encode() not in encoded.lower():  # much faster than decoding
                continue
            for item in reversed(_decode_items(encoded)):
                if text in item.value.lower() and item.sequence < stop and item.expires_at > now_ms:
                    yield item

    def _read_values(self, keys: Iterable[str], keys_per_read: int) -> Iterator[bytes | None]:
        for group in itertools.batched(keys, keys_per_read, strict=False):
            yield from self._store.get_values(Table.LISTS, group)


def _describe_item(item: ListItem) -> Document:
    expires_at = None if item.expires_at == NO_EXPIRY else item.expires_at
    return {"value": item.value, "added_at": item.added_at, "expires_at": expires_at, "author": item.author}


def validate_list_references(spec: Spec, old_spec: Spec | None, store: TableReader) -> None:
    """Raise SpecError if a rule of `spec` reads a list that neither exists nor is declared."""
    names = [name for name in find_spec_lists(spec) if name not in spec.lists]
    known_names = {*spec.lists, *ListReader(store).find_existing(names, old_spec)}
    for rule in spec.rules:
        with prefix_errors(f"rules: {rule.name!r}"):
            require_known_lists(rule.when, known_names)
