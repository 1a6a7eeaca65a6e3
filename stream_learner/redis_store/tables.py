"""Reads a stream's tables with no lease, while its owner can commit."""

from collections.abc import Iterator, Sequence

from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.state.store import Table
lazy from stream_learner.redis_store.compact.profile_codec import unpack_states
lazy from stream_learner.redis_store.compact.tables import CompactTables

SCAN_PAGE_FIELDS = 2000


class RedisTables:
    """A TableReader. Only reading records or profiles imports numba."""

    def __init__(self, connection: RedisConnection, stream_name: str) -> None:
        self._connection, self._stream_name, self.keys = connection, stream_name, StreamKeys(stream_name)
        self.masker = connection.masker

    def get_values(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]:
        if table in (Table.RECORDS, Table.PROFILES):
            return CompactTables(self._read_fields).get_values(table, keys)
        return self._read_fields(table, keys)

    def scan_table(self, table: Table) -> Iterator[tuple[bytes, bytes]]:
        """Yield each key that exists throughout the scan, with its value, at least once."""
        cursor = None
        while cursor != 0:
            cursor, items = self.scan_page(table, cursor or 0, SCAN_PAGE_FIELDS)
            yield from zip(map(str.encode, items), items.values(), strict=True)

    def scan_page(self, table: Table, cursor: int, count: int) -> tuple[int, dict[str, bytes]]:
        """Return the next cursor and about `count` items. A scan starts and ends with the cursor 0.

        An odd cursor is in the pages of records. They come last, because an old record can move to a page.
        """
        if cursor % 2:
            cursor, records = CompactTables(self._read_fields).pages.scan_records(cursor // 2, count)
            return cursor and 2 * cursor + 1, records
        with self._connection.use_client() as redis:
            cursor, fields = redis.hscan(self.keys.get_table_key(table), cursor // 2, count=count)
        values = unpack_states([*fields.values()]) if table == Table.PROFILES else fields.values()
        items = {key.decode(): value or b"" for key, value in zip(fields, values, strict=True)}
        return 2 * cursor or int(table == Table.RECORDS), items

    def _read_fields(self, table: Table, keys: Sequence[str]) -> Sequence[bytes | None]:
        with self._connection.use_client() as redis:
            return list(redis.hmget(self.keys.get_table_key(table), keys)) if keys else []
