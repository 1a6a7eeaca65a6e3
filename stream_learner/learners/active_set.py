"""An optimisation of Weighted Majority that changes no score.

An expert whose loss is far above the minimum has weight 0, so the kernel runs only on the other experts: the
active set. The losses of the whole pool are updated separately, 64 steps at a time.
"""

import dataclasses
import functools

import numpy as np

from stream_learner.jit import compile_kernel, get_entry_point, popcount
from stream_learner.learners.example_buffer import ExampleBuffer
from stream_learner.learners.kernel_loop import KernelRunner, get_chunk_size
from stream_learner.learners.labels import UNLABELLED
from stream_learner.rules.circuit import BLOCK_ROWS, SMALL_BLOCK_ROWS

MAX_DEFERRED_ROWS = 256
MAX_CALLS_BETWEEN_REFRESHES = 256
MIN_SPLIT_EXPERTS = 256  # a refresh takes longer than a block of steps on fewer experts


@dataclasses.dataclass
class ActiveSet(KernelRunner):
    """`process_row` evaluates only the active experts, and defers the loss updates of the whole pool."""

    _is_buffer_bound: bool = False  # to the present active set

    def __post_init__(self) -> None:
        state = self.state
        self._get_min_loss = state.scalars["min_loss"].item
        self._table_length = len(state.weight_table)  # an expert this far above the minimum loss has weight 0
        self._has_prior_factors = bool((state.prior_factors != 1).any())
        self._max_loss_per_call = SMALL_BLOCK_ROWS * int(state.scalars["max_cost"][0])
        self._margin = self._max_loss_per_call + self._table_length // 4
        self._leader: tuple[int, int] = -1, 0  # the label count at which it was found, and its index
        self._get_label_count = self.counters["labelled"].item
        self._calls_until_refresh = MAX_CALLS_BETWEEN_REFRESHES
        self._select_active(state.losses, self._get_min_loss())

    def process_votes(self, votes: np.ndarray, rows: np.ndarray, labels: bytes) -> np.ndarray:
        label_count = len(labels) - labels.count(UNLABELLED)
        if (
            label_count > max(self._get_label_count(), BLOCK_ROWS)
            and len(self._active_indices) > MIN_SPLIT_EXPERTS
        ):
            # Most experts fall behind early, so refresh at least whenever the label count has doubled.
            half = len(votes) // 2
            split = half * BLOCK_ROWS
            head_scores = self.process_votes(votes[:half], rows[:split], labels[:split])
            return np.concatenate(
                [head_scores, self.process_votes(votes[half:], rows[split:], labels[split:])]
            )
        if label_count:
            self.sync_state()
            is_within_limit = self._get_min_loss() + self._max_loss_per_call <= self._loss_limit
            if label_count <= SMALL_BLOCK_ROWS and is_within_limit and self._calls_until_refresh:
                self._calls_until_refresh -= 1
                self._update_pool_losses(np.ascontiguousarray(votes), rows, labels)
            else:
                previous_losses = self.state.losses.copy()
                self._update_pool_losses(np.ascontiguousarray(votes), rows, labels)
                self._refresh_active(previous_losses, int(self.state.losses.min()))
        return self._active_runner.process_votes(votes.take(self._active_indices, axis=1), rows, labels)

    def process_rows(self, rows: np.ndarray, labels: bytes, columns: np.ndarray | None) -> np.ndarray:
        if labels.count(UNLABELLED) < len(labels):
            return super().process_rows(rows, labels, columns)
        return self._active_runner.process_rows(rows, labels, columns)

    def sync_state(self) -> None:
        if self.buffer:
            rows, labels = self.buffer.take_learnt_rows()
            if labels:
                self._update_pool_losses(self.get_circuit().evaluate(rows), rows, labels)

    def find_leader(self) -> int:
        """Return the pool index of the expert with the highest weight. This does not need `sync_state`."""
        if self._leader[0] != self._get_label_count():
            active = self._active_runner.state
            if self._has_prior_factors:
                index = (active.prior_factors * (active.losses == self._get_min_loss())).argmax()
            else:
                index = active.losses.argmin()
            self._leader = self._get_label_count(), self._active_indices.item(index)
        return self._leader[1]

    def process_row(self, row: bytes, label: bytes) -> float:
        if self.buffer and not self._is_buffer_bound:
            self._bind_active_experts(self.buffer)
        return super().process_row(row, label)

    def _create_buffer(self) -> ExampleBuffer:
        retained_count = min(MAX_DEFERRED_ROWS, get_chunk_size(len(self.state.losses)))
        buffer = ExampleBuffer(self.get_circuit().row_width, self.fixed_costs, retained_count)
        self._bind_active_experts(buffer)
        return buffer

    def _renew_buffer(self, buffer: ExampleBuffer) -> None:
        self.sync_state()
        self._refresh_active(self.state.losses, self._get_min_loss() + self._max_loss_per_call)
        self._bind_active_experts(buffer)

    def _bind_active_experts(self, buffer: ExampleBuffer) -> None:
        if not self._is_buffer_bound:
            self._active_runner.bind_buffer(buffer, self.state.scalars["min_loss"])
        self._is_buffer_bound = True
        buffer.set_loss_limit(self._loss_limit - self._max_loss_per_call)

    def _update_pool_losses(self, votes: np.ndarray, rows: np.ndarray, labels: bytes) -> None:
        arguments = self.state.losses, votes, labels, self.compute_costs(rows, len(labels))
        get_entry_point(_add_block_losses, *arguments)(*arguments)

    def _refresh_active(self, losses: np.ndarray, next_min_loss: int) -> None:
        """Select again if an inactive expert has weight at `next_min_loss`, or the set can shrink by 25%."""
        self._calls_until_refresh = MAX_CALLS_BETWEEN_REFRESHES
        if next_min_loss > self._loss_limit:  # the inactive experts' losses have usually grown as well
            min_inactive_loss = int(np.delete(losses, self._active_indices).min(initial=2**62))
            self._loss_limit: int = min_inactive_loss - self._table_length
        required_count = np.count_nonzero(losses < next_min_loss + self._margin + self._table_length)
        if next_min_loss > self._loss_limit or required_count < 0.75 * len(self._active_indices):
            self._select_active(losses, next_min_loss)

    def _select_active(self, losses: np.ndarray, next_min_loss: int) -> None:
        # Every inactive expert has weight 0 until the minimum loss exceeds `_loss_limit`.
        self._loss_limit = next_min_loss + self._margin
        self._active_indices = indices = np.flatnonzero(losses < self._loss_limit + self._table_length)
        factors, get_pool_circuit = self.state.prior_factors[indices], self.get_circuit
        weights = np.empty_like(indices)
        state = self.state._replace(losses=losses[indices], weights=weights, prior_factors=factors)
        state.scalars["total_weight"] = state.scalars["leader"] = 0
        get_circuit = functools.cache(lambda: get_pool_circuit().select_experts(indices))
        self._active_runner = KernelRunner(
            self.kernel, state, self.counters, get_circuit, self.compute_costs, self.fixed_costs
        )
        self._is_buffer_bound = False


@compile_kernel(allocates=False)
def _add_block_losses(losses: np.ndarray, blocks: np.ndarray, labels: bytes, costs: np.ndarray) -> None:
    """Add the cost of each wrong vote to its expert's loss, in one pass for each binary digit of `costs`."""
    for block in range(len(blocks)):
        votes, cost_bit, has_higher_bits = blocks[block], 1, True
        while has_higher_bits:
            positive_mask, step_mask, has_higher_bits = np.int64(0), np.int64(0), False
            for index in range(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS):
                if index < len(labels) and labels[index] != UNLABELLED:
                    bit, cost = 1 << index % BLOCK_ROWS, costs[index if len(costs) > 1 else 0, labels[index]]
                    positive_mask |= bit if labels[index] else 0
                    step_mask |= bit if cost & cost_bit else 0
                    has_higher_bits |= cost >= 2 * cost_bit
            if step_mask:
                for expert in range(len(losses)):
                    losses[expert] += popcount((votes[expert] ^ positive_mask) & step_mask) * cost_bit
            cost_bit *= 2
