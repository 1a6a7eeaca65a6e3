"""The versions of a stream's spec. A spec can name a person's value, so each is encrypted like a block."""

from collections.abc import Collection

import msgspec
import sqlalchemy as sa

from stream_learner.archive import codec, tables
from stream_learner.archive.entries import SpecRecord
from stream_learner.archive.fragments import Fragment, encrypt_parts, generate_secret

KIND = 2  # of its keys, after those of events and messages
_DECODER = msgspec.msgpack.Decoder(SpecRecord)
_table, _keys = tables.spec_versions, tables.block_keys


def read_spec_records(
    connection: sa.Connection, stream_id: int, versions: Collection[int] | None = None
) -> dict[int, SpecRecord]:
    """Return the records of `versions`, or of all versions."""
    query = sa.select(_table.c.version, _keys.c.secret, _table.c.record).where(
        _table.c.stream_id == stream_id
    )
    query = query.join_from(_table, _keys, _keys.c.block == _table.c.version)
    query = query.where(_keys.c.stream_id == stream_id, _keys.c.kind == KIND)
    if versions is not None:
        query = query.where(_table.c.version.in_(set(versions)))
    return {
        version: codec.decompress_object(
            Fragment(version, secret, {"record": data}).decrypt_part("record"), _DECODER
        )
        for version, secret, data in connection.execute(query)
    }


def write_spec_record(connection: sa.Connection, stream_id: int, record: SpecRecord) -> None:
    """Replace any stored record of that version, and its key."""
    parts = encrypt_parts({"record": codec.compress_object(record)}, secret := generate_secret())
    for table, key, values in (
        (_table, {"stream_id": stream_id, "version": record.version}, parts),
        (_keys, {"stream_id": stream_id, "kind": KIND, "block": record.version}, {"secret": secret}),
    ):
        connection.execute(table.delete().filter_by(**key))
        connection.execute(table.insert(), {**key, **values})
