"""The compiled loop that runs every algorithm: it iterates over blocks and steps, and counts mistakes.

An algorithm is a named tuple of arrays (its state) and the functions passed to `build_kernel`. Steps are
processed in blocks of 64. `votes` has one int64 for each expert, in which bit i is the vote on step i.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from stream_learner.jit import compile_kernel, get_entry_point, inline_function
from stream_learner.jit_tuples import PackedTuple
from stream_learner.learners.costs import CostFunction
from stream_learner.learners.example_buffer import DECLINED, ExampleBuffer
from stream_learner.learners.labels import NO_LABEL, UNLABELLED
from stream_learner.rules.circuit import BLOCK_ROWS, Circuit

CHUNK_WORDS = 2**17  # votes are computed 1 MiB at a time, so that they stay in the CPU cache

type BlockHook = Callable[[Any, np.ndarray, int, int], None]


class LabelledStep(NamedTuple):
    bit: int  # selects this step in `votes`
    label: bool
    positive_weight: int
    negative_weight: int
    label_count: int  # including this label
    cost: Any  # of a wrong vote, given `label`; an integer, except in a CostVote
    prediction_cost: Any  # of the prediction, if it were wrong; independent of `label`
    mean_cost: float  # of the two types of error
    is_run_end: bool  # whether the next step is unlabelled, and another follows it in the block


@inline_function
def is_wrong(vote_bits: int, step: LabelledStep) -> bool:
    return (vote_bits & step.bit != 0) != step.label


@inline_function
def _compute_score(positive_weight: int, negative_weight: int) -> float:
    """Return the positive fraction of the weight. Despite rounding, it exceeds 0.5 exactly when True wins."""
    prediction, total_weight = positive_weight > negative_weight, positive_weight + negative_weight
    score = 0.5 if positive_weight == negative_weight else positive_weight / total_weight
    return score if (score > 0.5) == prediction else 0.5000000000000001 if prediction else 0.5


@inline_function
def _skip_hook(state: Any, votes: np.ndarray, first: int, second: int) -> None:
    pass


def build_kernel(
    compute_vote: Callable[[Any, np.ndarray, int], tuple[Any, Any]],
    update_state: Callable[[Any, np.ndarray, LabelledStep], None],
    before_block: BlockHook = _skip_hook,
    after_block: BlockHook = _skip_hook,
) -> Any:
    """Return a kernel that fills `scores` and returns the last score. For each block it calls:

    before_block(state, votes, start, stop)                   with the block's range of steps
    compute_vote(state, votes, bit)                           on each step; returns both sides' weights
    update_state(state, votes, step)                          on each labelled step
    after_block(state, votes, positive_mask, labelled_mask)   if any step was labelled
    """

    def run_blocks(
        state: Any, counters: np.ndarray, blocks: np.ndarray, scores: np.ndarray, labels: bytes, costs: Any
    ) -> float:
        counts, score = counters[0], 0.0
        for block_index in range(len(blocks)):
            votes, start = blocks[block_index], block_index * BLOCK_ROWS
            stop = start + BLOCK_ROWS if start + BLOCK_ROWS < len(labels) else len(labels)
            positive_mask = labelled_mask = np.int64(0)
            before_block(state, votes, start, stop)
            for index in range(start, stop):
                bit = 1 << index - start
                positive, negative = compute_vote(state, votes, bit)
                scores[index] = score = _compute_score(positive, negative)
                if labels[index] == UNLABELLED:
                    continue
                label, cost_row = labels[index] == 1, index if len(costs) > 1 else 0
                cost = costs[cost_row, 1 if label else 0]
                prediction_cost = costs[cost_row, 0 if positive > negative else 1]
                counts.labelled += 1
                if (positive > negative) != label:
                    counts.mistakes += 1
                    counts.cost += cost
                    counts.last_mistake = counts.labelled
                mean_cost = (costs[cost_row, 0] + costs[cost_row, 1]) / 2
                is_run_end = index + 2 < stop and labels[index + 1] == UNLABELLED
                step = LabelledStep(
                    bit,
                    label,
                    positive,
                    negative,
                    counts.labelled,
                    cost,
                    prediction_cost,
                    mean_cost,
                    is_run_end,
                )
                update_state(state, votes, step)
                positive_mask |= bit if label else 0
                labelled_mask |= bit
            if labelled_mask:
                after_block(state, votes, positive_mask, labelled_mask)  # type: ignore[arg-type]
        return score

    # The disk cache identifies a kernel by its module and name, which must differ between algorithms.
    run_blocks.__module__ = compute_vote.__module__
    run_blocks.__qualname__ = compute_vote.__module__.rpartition(".")[2]
    return compile_kernel(run_blocks, allocates=False)


def get_chunk_size(expert_count: int) -> int:
    """Return the number of steps whose votes fit in CHUNK_WORDS, and at least one block."""
    return max(CHUNK_WORDS // expert_count, 1) * BLOCK_ROWS


@dataclasses.dataclass
class KernelRunner:
    """Calls an algorithm's kernel with its state, the votes of its pool and the cost of each step."""

    kernel: Any
    state: Any
    counters: np.ndarray
    get_circuit: Callable[[], Circuit]
    compute_costs: CostFunction
    fixed_costs: np.ndarray | None  # the result of `compute_costs`, if that does not depend on the rows
    buffer: ExampleBuffer | None = None
    _cost_type: ClassVar[type[np.number]] = np.int64

    def process_votes(self, votes: np.ndarray, rows: np.ndarray, labels: bytes) -> np.ndarray:
        scores = np.empty(len(labels))
        self._run_kernel(np.ascontiguousarray(votes), scores, labels, self.compute_costs(rows, len(labels)))
        return scores

    def process_rows(self, rows: np.ndarray, labels: bytes, columns: np.ndarray | None) -> np.ndarray:
        return self.process_votes(self.get_circuit().evaluate(rows, columns), rows, labels)

    def process_row(self, row: bytes, label: bytes) -> float:
        """Process one encoded row in `buffer`, after supplying whatever that needs to accept it."""
        buffer = self.buffer = self.buffer or self._create_buffer()
        if self.fixed_costs is None and label != NO_LABEL:
            row += self._compute_row_costs(row).tobytes()
        if (score := buffer.process_row(row, label)) == DECLINED:
            self._renew_buffer(buffer)
            score = buffer.process_row(row, label)
        return score

    def sync_state(self) -> None:
        """Apply any deferred updates to `state`."""

    def bind_buffer(self, buffer: ExampleBuffer, min_loss: np.ndarray | None = None) -> ExampleBuffer:
        state = cast(functools.partial[float], self._run_kernel).args[0]
        buffer.bind_kernel(self.kernel, state, self.counters, self.get_circuit(), min_loss)
        return buffer

    def _create_buffer(self) -> ExampleBuffer:
        return self.bind_buffer(ExampleBuffer(self.get_circuit().row_width, self.fixed_costs))

    def _renew_buffer(self, buffer: ExampleBuffer) -> None:
        """Make `buffer` accept the next row. Only one that retains rows can decline a complete row."""

    def _compute_row_costs(self, row: bytes) -> np.ndarray:
        return self.compute_costs(row, 1)

    @functools.cached_property
    def _run_kernel(self) -> Callable[..., float]:
        """The kernel, as a function of (votes, scores, labels, costs)."""
        state = PackedTuple(self.state), self.counters
        votes, costs = np.empty((0, 0), np.int64), np.empty((0, 2), self._cost_type)
        return functools.partial(get_entry_point(self.kernel, *state, votes, np.empty(0), b"", costs), *state)
