"""Computes the votes of several pools, evaluating each rule that they share once."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stream_learner.experts.conjunctions import Conjunctions
from stream_learner.experts.pool import Adviser, Pool
from stream_learner.features.schema import Schema
from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.rules.circuit import BLOCK_ROWS


class SharedCircuit:
    """Evaluates pools of rules, conjunctions and advisers.

    >>> pools = [Pool(["a > 1", "a > 2"]), Pool([Adviser("model"), "a > 2"])]
    >>> circuit = SharedCircuit(pools, Schema(["a"], [], []))
    >>> shared_votes = circuit.evaluate(np.array([[2.0], [3.0]]))
    >>> circuit.get_pool_votes(1, shared_votes, {"model": np.array([True, False])})
    array([[1, 2]])
    """

    def __init__(self, pools: Sequence[Pool], schema: Schema) -> None:
        self._rule_indices: dict[str, int] = {}
        self._conjunctions: list[Conjunctions] = []
        self._pool_segments = [list(self._register_pool(pool)) for pool in pools]
        self._pool_sizes = list(map(len, pools))
        distinct_pools = [Pool([*self._rule_indices] or ["False"]), *map(Pool, self._conjunctions)]
        self._circuits = [pool.compile_circuit(schema) for pool in distinct_pools]
        self.expert_count = sum(circuit.expert_count for circuit in self._circuits)

    def evaluate(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the packed votes of the distinct rules, then those of each distinct `Conjunctions`."""
        return [circuit.evaluate(rows) for circuit in self._circuits]

    def get_pool_votes(
        self, pool_index: int, shared_votes: list[np.ndarray], adviser_votes: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Return a pool's packed votes, from the result of `evaluate` and each adviser's boolean votes."""
        segments = self._pool_segments[pool_index]
        if len(segments) == 1 and not isinstance(segments[0], str):
            return _select_votes(shared_votes, segments[0])
        votes, column = np.empty((len(shared_votes[0]), self._pool_sizes[pool_index]), np.int64), 0
        for segment in segments:
            if isinstance(segment, str):
                arguments = np.ascontiguousarray(adviser_votes[segment], bool), votes, column
                get_entry_point(_pack_votes, *arguments)(*arguments)
                column += 1
            else:
                selected = _select_votes(shared_votes, segment)
                votes[:, column : (column := column + selected.shape[1])] = selected
        return votes

    def _register_pool(self, pool: Pool) -> Iterator[int | str | np.ndarray]:
        """Yield the segments of `pool`, each as a circuit index, an adviser's name or rule indices."""
        for source_type, sources in itertools.groupby(pool.sources, type):
            if source_type is Adviser:
                yield from (adviser.name for adviser in sources)
            elif source_type is Conjunctions:
                for conjunctions in sources:
                    if conjunctions not in self._conjunctions:
                        self._conjunctions.append(conjunctions)
                    yield 1 + self._conjunctions.index(conjunctions)
            else:
                indices = self._rule_indices
                yield np.array([indices.setdefault(rule, len(indices)) for rule in sources])


def _select_votes(shared_votes: list[np.ndarray], segment: int | np.ndarray) -> np.ndarray:
    return shared_votes[segment] if isinstance(segment, int) else shared_votes[0].take(segment, 1)


@compile_kernel(allocates=False)
def _pack_votes(adviser_votes: np.ndarray, votes: np.ndarray, column: int) -> None:
    for block in range(len(votes)):
        vote_bits, block_votes = np.int64(0), adviser_votes[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
        for row in range(len(block_votes)):
            vote_bits |= np.int64(block_votes[row]) << row
        votes[block, column] = vote_bits
