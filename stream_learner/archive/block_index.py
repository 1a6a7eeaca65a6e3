"""An index from the hash of an id or a value to the blocks that may contain it.

A posting is 64 bits: the first 40 of a hash, then a block number. Postings are stored as sorted runs in a
buffer tree. A node covers the hashes with one prefix, and once it is full, it moves its postings to its 16
children. So a write appends a few rows, and a lookup reads one small node on each level.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables

type NodePostings = dict[int, np.ndarray]  # a node is numbered by its prefix, preceded by a 1 bit

BLOCK_MASK = np.uint64(2**24 - 1)
NODE_CAPACITY = (
    8192  # the least. Capacities differ, so that a level's nodes do not all overflow in one write.
)
MAX_RUNS = 16  # of one node
_ROOT, _LEVEL_BITS, _LEVEL_COUNT = 1, 4, 7
_MAX_QUERY_NODES = 500
_columns = tables.postings.c


def make_postings(hashes: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    return _sort_unique((hashes & ~BLOCK_MASK | blocks.astype(np.uint64)).ravel())


class BlockIndex:
    """The index of one `kind` of block of one stream."""

    def __init__(self, connection: sa.Connection, stream_id: int, kind: int) -> None:
        self._connection, self._key = connection, {"stream_id": stream_id, "kind": kind}
        self._is_own = sa.and_(_columns.stream_id == stream_id, _columns.kind == kind)

    def find_blocks(self, hashes: np.ndarray) -> list[int]:
        """Return, in order, the blocks that contain any of `hashes`, and rarely others."""
        prefixes, blocks = _sort_unique(hashes & ~BLOCK_MASK), [np.empty(0, np.uint64)]
        for _, postings in self._read_nodes(_list_nodes(prefixes)):
            blocks.append(postings[_test_membership(postings & ~BLOCK_MASK, prefixes)] & BLOCK_MASK)
        return list(_sort_unique(np.concatenate(blocks)).tolist())

    def add_postings(self, postings: np.ndarray, first_block: int = 0) -> None:
        """Add sorted `postings`. Each node that this rewrites loses its postings before `first_block`."""
        pending = {_ROOT: postings} if len(postings) else {}
        while pending:
            batches = itertools.batched(pending.items(), _MAX_QUERY_NODES, strict=False)
            pending = {
                child: run
                for batch in batches
                for child, run in self._add_runs(dict(batch), first_block).items()
            }

    def remove_postings(self, postings: np.ndarray) -> None:
        """Remove sorted `postings`."""
        for nodes in itertools.batched(_list_nodes(postings), _MAX_QUERY_NODES, strict=False):
            changed = {}
            for node, stored in self._read_nodes(nodes):
                if (is_removed := _test_membership(stored, postings)).any():
                    changed[node] = np.sort(stored[~is_removed])
            self._delete_nodes(changed)
            self._insert_runs(changed)

    def remove_all_postings(self) -> None:
        self._connection.execute(tables.postings.delete().where(self._is_own))

    def _add_runs(self, runs: NodePostings, first_block: int) -> NodePostings:
        """Add a run to each node, and return the postings that move to their children."""
        query = sa.select(_columns.node, sa.func.count(), sa.func.sum(_columns.posting_count))
        query = query.where(self._is_own, _columns.node.in_(runs)).group_by(_columns.node)
        merged_nodes = [
            node
            for node, run_count, posting_count in self._connection.execute(query)
            if run_count >= MAX_RUNS or _is_overflowing(node, int(posting_count) + len(runs[node]))
        ]
        for node, stored in self._read_nodes(merged_nodes):
            runs[node] = _sort_unique(np.append(stored[stored & BLOCK_MASK >= first_block], runs[node]))
        self._delete_nodes(merged_nodes)
        moved: NodePostings = {}
        for node in [node for node, run in runs.items() if _is_overflowing(node, len(run))]:
            run = runs.pop(node)
            children = _get_nodes(run, node.bit_length() // _LEVEL_BITS + 1)
            starts = np.flatnonzero(children[1:] != children[:-1]) + 1
            moved.update(zip(children[[0, *starts]].tolist(), np.split(run, starts), strict=True))
        self._insert_runs(runs)
        return moved

    def _read_nodes(self, nodes: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        for batch in itertools.batched(nodes, _MAX_QUERY_NODES, strict=False):
            runs = defaultdict(list)
            query = sa.select(_columns.node, _columns.run).where(self._is_own, _columns.node.in_(batch))
            for node, run in self._connection.execute(query.execution_options(binary_results=True)):
                runs[node].append(run)
            yield from ((node, np.frombuffer(b"".join(data), "<u8")) for node, data in runs.items())

    def _delete_nodes(self, nodes: Collection[int]) -> None:
        if nodes:
            self._connection.execute(tables.postings.delete().where(self._is_own, _columns.node.in_(nodes)))

    def _insert_runs(self, runs: NodePostings) -> None:
        rows = [
            {**self._key, "node": node, "posting_count": len(run), "run": run.astype("<u8").tobytes()}
            for node, run in runs.items()
            if len(run)
        ]
        if rows:
            self._connection.execute(tables.postings.insert(), rows)


def _is_overflowing(node: int, posting_count: int) -> bool:
    is_leaf = node >> _LEVEL_BITS * (_LEVEL_COUNT - 1)
    return not is_leaf and posting_count > NODE_CAPACITY + node * 2654435761 % NODE_CAPACITY


def _get_nodes(postings: np.ndarray, level: int) -> np.ndarray:
    prefix_bits = _LEVEL_BITS * level
    return np.asarray(postings >> np.uint64(64 - prefix_bits) | np.uint64(1 << prefix_bits))


def _list_nodes(postings: np.ndarray) -> list[int]:
    """Return the nodes that can hold `postings`. A parent precedes its children, as postings move down."""
    levels = [_get_nodes(postings, level) for level in range(1, _LEVEL_COUNT)]
    return [_ROOT, *_sort_unique(np.concatenate(levels)).tolist()] if len(postings) else []


def _test_membership(values: np.ndarray, sorted_values: np.ndarray) -> np.ndarray:
    return np.asarray(sorted_values.take(sorted_values.searchsorted(values), mode="clip") == values)


def _sort_unique(values: np.ndarray) -> np.ndarray:
    """Like `np.unique`, whose hash table is several times slower than a sort."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
