"""Table.RECORDS, stored as the pages of Table.RECORD_PAGES.

Redis spends about 60 bytes on each hash field, which is as much as a closed record takes. So a hash of the id
selects a page, and the pages are split and merged one at a time, by linear hashing, to stay near one size.
"""

import itertools
import secrets
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from stream_learner.errors import StateError
from stream_learner.migrations.versions import make_corruption_error
from stream_learner.redis_store.compact import page_kernels
from stream_learner.redis_store.compact.buffers import PADDING_BYTES, pack_items
from stream_learner.redis_store.compact.record_codec import MAX_NAME_BYTES, MAX_NAMES, Names
from stream_learner.state.records import list_non_numeric_names
from stream_learner.state.store import Table, TableChanges

PAGE_BYTES = 1024  # the mean size above which pages are split. They are merged below two thirds of it.
MIN_RESIZE_PAGES = 16  # so that few small commits need a read for resizing
MAX_CACHED_RECORDS = 64  # after a commit this small, the next id is often in one of its pages
INDEX_KEY = "index"  # the other keys are page numbers
_decode_records = msgspec.msgpack.Decoder(list[bytes | None]).decode
_decode_pages = msgspec.msgpack.Decoder(list[bytes]).decode
_decode_ids = msgspec.msgpack.Decoder(list[str]).decode

type ValueReader = Callable[[Table, Sequence[str]], Sequence[bytes | None]]


class PageIndex(msgspec.Struct, array_like=True):
    """Encoded as an array, so add fields only at the end."""

    seed: int = msgspec.field(default_factory=lambda: secrets.randbits(62))  # so that no ids always collide
    page_count: int = 1
    record_count: int = 0
    byte_count: int = 0
    names: list[str] = []  # of non-numeric features, which records abbreviate


class RecordPages:
    """Reads records through `get_values`, also while another process commits.

    Earlier releases stored each record in its own field of Table.RECORDS. If `has_old_records`, those are
    read too, and each moves to a page when it is next written.
    """

    def __init__(self, get_values: ValueReader, *, has_old_records: bool) -> None:
        self._get_values, self._has_old_records = get_values, has_old_records
        self._stored_index: bytes | None = None
        self._index, self._names = PageIndex(), _pack_names([])
        self._pages: dict[int, bytes] = {}  # by number: those read since the last commit, or written by it

    def get_records(self, ids: Sequence[str]) -> list[bytes | None]:
        # Old records are read first, so that one that moves in between is found.
        old_records = self._get_values(Table.RECORDS, ids) if self._has_old_records else None
        id_data, pages = pack_items(ids), None
        while pages is None:
            numbers, page_indices = self._locate_pages(id_data)
            pages = self._load_pages(numbers)
        records = self._find_records(id_data, page_indices, pages)
        return [new or old for new, old in zip(records, old_records, strict=True)] if old_records else records

    def get_page_keys(self, ids: Sequence[str]) -> list[str]:
        self._read_pages([])
        return list(map(str, self._locate_pages(pack_items(ids))[0]))

    def scan_records(self, cursor: int, count: int = 1000) -> tuple[int, dict[str, bytes]]:
        """Return the next cursor and about `count` records by id. A scan starts and ends with the cursor 0.

        The scan is by the remainder of an id's hash, which no resizing changes, so it has each record once.
        A cursor is the modulus, which is a power of two, plus the next remainder.
        """
        self._read_pages([])
        modulus = 1 << (cursor or self._index.page_count).bit_length() - 1
        start = cursor % modulus
        stop = min(start + 1 + count * modulus // max(1, self._index.record_count), modulus)
        return modulus + stop if stop < modulus else 0, self._read_remainders(range(start, stop), modulus)

    def convert_changes(self, changes: TableChanges) -> None:
        """Replace the changes to Table.RECORDS with changes to pages. They must then be committed."""
        records: dict[str, bytes | None] = dict.fromkeys(changes.deletes.pop(Table.RECORDS, ()))
        records |= changes.writes.pop(Table.RECORDS, {})
        pages: dict[int, bytes] = {}
        if records:
            pages = self._update_pages(records)
            self._resize_table(pages)
            if self._index.record_count:
                self._stored_index = msgspec.msgpack.encode(self._index)
            else:
                self._set_index(None)
            values = dict(zip(map(str, pages), pages.values(), strict=True)) | {INDEX_KEY: self._stored_index}
            changes.writes[Table.RECORD_PAGES] = {key: value for key, value in values.items() if value}
            changes.deletes[Table.RECORD_PAGES] = [key for key, value in values.items() if not value]
            if self._has_old_records:
                changes.deletes[Table.RECORDS] = list(records)
        self._pages = pages if len(records) <= MAX_CACHED_RECORDS else {}

    def clear_cache(self) -> None:
        self._pages = {}

    def _locate_pages(self, id_data: np.ndarray) -> tuple[list[int], np.ndarray]:
        """Return the numbers of the ids' pages, and each id's index among them."""
        numbers = page_kernels.locate_pages(id_data, self._index.seed, self._index.page_count)
        indices: dict[int, int] = {}
        page_indices = [indices.setdefault(number, len(indices)) for number in numbers.tolist()]
        return list(indices), np.array(page_indices, np.int64)

    def _read_pages(self, numbers: list[int]) -> list[bytes] | None:
        """Return None if the index has changed so that `numbers` must be computed again."""
        stored_index, *pages = self._get_values(Table.RECORD_PAGES, [INDEX_KEY, *map(str, numbers)])
        if stored_index != self._stored_index:
            old_index = self._index
            self._set_index(stored_index)
            if (old_index.seed, old_index.page_count) != (self._index.seed, self._index.page_count):
                return None
        return [page or b"" for page in pages]

    def _set_index(self, stored_index: bytes | None) -> None:
        self._index = msgspec.msgpack.decode(stored_index, type=PageIndex) if stored_index else PageIndex()
        self._stored_index, self._names = stored_index, _pack_names(self._index.names)
        self._pages = {}

    def _find_records(
        self, id_data: np.ndarray, page_indices: np.ndarray, pages: list[bytes]
    ) -> list[bytes | None]:
        try:
            buffer = page_kernels.find_records(id_data, page_indices, pack_items(pages), self._names)
        except ValueError as error:
            raise make_corruption_error(error) from None
        return _decode_records(buffer.data)

    def _read_remainders(self, remainders: Sequence[int], modulus: int) -> dict[str, bytes]:
        pages = None
        while pages is None:
            page_count = self._index.page_count
            hashes = (*range(remainder, max(page_count, modulus), modulus) for remainder in remainders)
            numbers = list({page_kernels.locate_page(id_hash, page_count) for id_hash in hashes})
            pages = self._read_pages(numbers)
        ids = _decode_ids(page_kernels.list_ids(pack_items(pages)).data)
        id_remainders = page_kernels.locate_pages(pack_items(ids), self._index.seed, modulus)
        ids = list(itertools.compress(ids, np.isin(id_remainders, remainders)))
        id_numbers, page_indices = self._locate_pages(id_data := pack_items(ids))
        pages = list(map(dict(zip(numbers, pages, strict=True)).__getitem__, id_numbers))
        records = filter(None, self._find_records(id_data, page_indices, pages))
        return dict(zip(ids, records, strict=True))

    def _load_pages(self, numbers: Sequence[int]) -> list[bytes] | None:
        """Like `_read_pages`, through the cache."""
        if missing_numbers := [number for number in numbers if number not in self._pages]:
            if (pages := self._read_pages(missing_numbers)) is None:
                return None
            self._pages.update(zip(missing_numbers, pages, strict=True))
        pages = [self._pages[number] for number in numbers if number in self._pages]
        return pages if len(pages) == len(numbers) else None

    def _load_own_pages(self, numbers: Sequence[int]) -> list[bytes]:
        if (pages := self._load_pages(numbers)) is None:
            raise StateError("another worker has changed the stream's records")
        return pages

    def _update_pages(self, records: dict[str, bytes | None]) -> dict[int, bytes]:
        if not self._pages:
            self._read_pages([])
        id_data, values = pack_items(list(records)), list(records.values())
        numbers, page_indices = self._locate_pages(id_data)
        old_pages, index = self._load_own_pages(numbers), self._index
        self._add_names(values[-1])
        buffer, record_change = page_kernels.update_pages(
            id_data, pack_items(values), page_indices, pack_items(old_pages), self._names
        )
        pages = _decode_pages(buffer.data)
        index.record_count += record_change
        index.byte_count += sum(map(len, pages)) - sum(map(len, old_pages))
        return dict(zip(numbers, pages, strict=True))

    def _add_names(self, record: bytes | None) -> None:
        """One record of each commit is enough, because a name that is missed only takes more bytes."""
        names = self._index.names
        for name in list_non_numeric_names(record) if record and len(names) < MAX_NAMES else ():
            if name not in names and len(names) < MAX_NAMES and 0 < len(name.encode()) <= MAX_NAME_BYTES:
                names.append(name)
                self._names = _pack_names(names)

    def _resize_table(self, changed_pages: dict[int, bytes]) -> None:
        """Split or merge pages, and add the results to `changed_pages`."""
        index = self._index
        min_count = max(1, min(index.record_count, index.byte_count // PAGE_BYTES))
        target_count = min(max(index.page_count, min_count), min_count * 3 // 2)
        if abs(target_count - index.page_count) < min(MIN_RESIZE_PAGES, index.page_count):
            return
        while (count := index.page_count) != target_count:
            self._pages |= changed_pages
            # Page `number`, in range(bit, 2 * bit), is split from page `number - bit`.
            bit = 1 << (count if count < target_count else count - 1).bit_length() - 1
            index.page_count = min(max(target_count, bit), 2 * bit)
            upper = range(min(count, index.page_count), max(count, index.page_count))
            lower = range(upper.start - bit, upper.stop - bit)
            if count < target_count:
                page_data = pack_items(self._load_own_pages(lower))
                pages = _decode_pages(page_kernels.split_pages(page_data, index.seed, bit).data)
            else:
                pages = self._load_own_pages([*lower, *upper])
                pages = [*map(bytes.__add__, pages, pages[len(lower) :]), *[b""] * len(upper)]
            changed_pages.update(zip([*lower, *upper], pages, strict=True))


def _pack_names(names: list[str]) -> Names:
    encoded = list(map(msgspec.msgpack.encode, names))
    data = np.frombuffer(b"".join(encoded) + bytes(PADDING_BYTES), np.uint8)
    return Names(data, np.array(list(itertools.accumulate(map(len, encoded), initial=0))))
