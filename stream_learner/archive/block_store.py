"""Stores the events or the messages of one stream in blocks of consecutive positions, and indexes them."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.block_index import BlockIndex, make_postings
from stream_learner.archive.event_rows import EventRows
from stream_learner.archive.fragments import Fragment, encrypt_parts, generate_secret
from stream_learner.archive.message_rows import MessageRows
from stream_learner.archive.progress import BLOCK_ROWS
from stream_learner.archive.value_hashes import ValueHasher

MAX_FRAGMENTS = 16  # of a block that is not yet full
MAX_QUERY_BLOCKS = 64
_keys = tables.block_keys


def group_by_block(positions: np.ndarray) -> dict[int, np.ndarray]:
    """Return the indices of each block's positions, in their order."""
    order = (blocks := positions // BLOCK_ROWS).argsort(kind="stable")
    distinct_blocks, starts = np.unique(blocks[order], return_index=True)
    return dict(zip(distinct_blocks.tolist(), np.split(order, starts)[1:], strict=True))


def batch_blocks(blocks: Collection[int]) -> Iterator[tuple[int, ...]]:
    return itertools.batched(blocks, MAX_QUERY_BLOCKS, strict=False)


@functools.cache  # building a statement takes longer than running it
def _make_fragment_query(table: sa.Table, kind: int, parts: tuple[str, ...]) -> sa.Select[*tuple[Any, ...]]:
    stream_id, blocks = (
        sa.bindparam("stream_id", type_=sa.BigInteger),
        sa.bindparam("blocks", type_=sa.BigInteger, expanding=True),
    )
    query = sa.select(table.c.block, _keys.c.secret, *(table.c[name] for name in parts))
    query = query.join_from(table, _keys, _keys.c.block == table.c.block).where(_keys.c.kind == kind)
    for columns in (table.c, _keys.c):
        query = query.where(columns.stream_id == stream_id, columns.block.in_(blocks))
    return query.execution_options(binary_results=True)


class BlockStore[Rows: (EventRows, MessageRows)]:
    """A small write adds a fragment. A block's fragments are merged when it is full, or has too many."""

    def __init__(
        self, connection: sa.Connection, stream_id: int, hasher: ValueHasher, row_type: type[Rows]
    ) -> None:
        self._connection, self._stream_id, self._hasher = connection, stream_id, hasher
        self._row_type: type[Rows] = row_type
        self._table: sa.Table = row_type.TABLE
        self._is_own = self._table.c.stream_id == stream_id
        self._is_own_key = sa.and_(_keys.c.stream_id == stream_id, _keys.c.kind == row_type.KIND)
        self.index = BlockIndex(connection, stream_id, row_type.KIND)

    def list_blocks(
        self, *conditions: sa.ColumnElement[bool], limit: int | None = None, reverse: bool = False
    ) -> list[int]:
        block = self._table.c.block
        query = sa.select(block).distinct().where(self._is_own, *conditions).limit(limit)
        return list(self._connection.scalars(query.order_by(block.desc() if reverse else block)))

    def read_fragments(self, blocks: Collection[int], parts: Collection[str]) -> list[Fragment]:
        """Read `parts` of `blocks`, in no particular order."""
        query = _make_fragment_query(self._table, self._row_type.KIND, names := tuple(parts))
        rows = self._connection.execute(query, {"stream_id": self._stream_id, "blocks": list(blocks)})
        return [
            Fragment(block, secret, dict(zip(names, values, strict=True))) for block, secret, *values in rows
        ]

    def read_rows(self, blocks: Collection[int], parts: Collection[str] = ()) -> Rows | None:
        """Return the rows of `blocks` in order, or None if there are none."""
        fragments = self.read_fragments(blocks, parts or self._row_type.PARTS)
        return self._sort_rows(list(map(self._row_type.decode_fragment, fragments))) if fragments else None

    def add_rows(self, rows: Rows) -> None:
        """Add rows whose positions are increasing and unused."""
        groups, columns = group_by_block(rows.headers["position"]), self._table.c
        for blocks in batch_blocks(groups):
            query = sa.select(columns.block, sa.func.count(), sa.func.sum(columns.row_count), _keys.c.secret)
            query = query.join_from(self._table, _keys, _keys.c.block == columns.block)
            query = query.where(self._is_own, self._is_own_key, columns.block.in_(blocks))
            new_rows, secrets = {block: rows.take_rows(groups[block]) for block in blocks}, {}
            for block, fragment_count, row_count, secret in self._connection.execute(
                query.group_by(columns.block, _keys.c.secret)
            ).all():
                secrets[block] = secret
                is_full = row_count + len(groups[block]) == BLOCK_ROWS
                if (is_full or fragment_count >= MAX_FRAGMENTS) and (stored := self.read_rows([block])):
                    new_rows[block] = self._sort_rows([stored, new_rows[block]])
                    self._connection.execute(self._table.delete().where(self._is_own, columns.block == block))
            self._insert_fragments(new_rows, secrets)
        self.index.add_postings(self._compute_postings(rows), first_block=min(self.list_blocks(limit=1)))

    def rewrite_blocks(
        self,
        blocks: Collection[int],
        edit_rows: Callable[[Rows], Rows | None],
        *,
        keeps_postings: bool = False,
    ) -> None:
        """Replace each block's rows with those that `edit_rows` returns, unless it returns None.

        `edit_rows` must not add an indexed value. Each edited block gets a new key.
        Removing postings rewrites index nodes, so `keeps_postings` leaves them to expire with their blocks.
        """
        removed_postings = [np.empty(0, np.uint64)]
        for block in blocks:
            if not (rows := self.read_rows([block])) or not (edited_rows := edit_rows(rows)):
                continue
            self._connection.execute(self._table.delete().where(self._is_own, self._table.c.block == block))
            self._connection.execute(_keys.delete().where(self._is_own_key, _keys.c.block == block))
            if len(edited_rows.headers):
                self._insert_fragments({block: edited_rows}, {})
            if not keeps_postings:
                old_postings, new_postings = map(self._compute_postings, (rows, edited_rows))
                removed_postings.append(np.setdiff1d(old_postings, new_postings, assume_unique=True))
        self.index.remove_postings(np.sort(np.concatenate(removed_postings)))
        if not self.list_blocks(limit=1):
            self.index.remove_all_postings()

    def _compute_postings(self, rows: Rows) -> np.ndarray:
        hashes, row_indices = rows.compute_hashes(self._hasher)
        return make_postings(hashes, rows.headers["position"][row_indices] // BLOCK_ROWS)

    def _sort_rows(self, blocks: Sequence[Rows]) -> Rows:
        rows = self._row_type.concat_rows(blocks)
        return rows.take_rows(rows.headers["position"].argsort())

    def _insert_fragments(self, block_rows: dict[int, Rows], secrets: dict[int, bytes]) -> None:
        """Insert a fragment into each block, and a key for each block that is not in `secrets`."""
        new_secrets = {block: generate_secret() for block in block_rows.keys() - secrets.keys()}
        if new_secrets:
            key = {"stream_id": self._stream_id, "kind": self._row_type.KIND}
            key_rows = [{**key, "block": block, "secret": secret} for block, secret in new_secrets.items()]
            self._connection.execute(_keys.insert(), key_rows)
        fragments = [
            {
                "stream_id": self._stream_id,
                "block": block,
                "row_count": len(rows.headers),
                "first_time": int(rows.headers["time"].min()),
                "last_time": int(rows.headers["time"].max()),
                "first_received_at": int(rows.headers["received_at"].min()),
                **encrypt_parts(rows.encode_parts(), secrets.get(block) or new_secrets[block]),
            }
            for block, rows in block_rows.items()
        ]
        self._connection.execute(self._table.insert(), fragments)
