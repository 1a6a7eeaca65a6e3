"""A weighted vote whose costs have no upper limit: the code that its two algorithms have in common.

A mistake multiplies an expert's weight by exp(-cost / scale), where scale = typical cost / ln(1/β). Those
factors underflow, so each expert has a *penalty*: minus the logarithm of its weight. The *potential* is
scale times the amount by which the logarithm of the total weight has fallen. At every label,

    cost of the learner's mistakes <= potential + dissent,

and potential + scale × an expert's normalised penalty is that expert's cost + scale × ln(1 / its prior).
Only the potential and the dissent are in the unit of the costs, so the inequality also holds while the
typical cost is being estimated.
"""

import abc
import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stream_learner import bounds
from stream_learner.jit import inline_function
from stream_learner.learners.kernel_loop import KernelRunner, LabelledStep
from stream_learner.learners.labels import POSITIVE_LABEL, UNLABELLED
from stream_learner.learners.serialization import ExpertIndexMap, SavedState
from stream_learner.learners.unbounded_costs import create_cost_means, fill_missing_costs

# The default typical cost is a percentile of the sum of an event's two costs, and is fixed after this many
# labels. The percentile is high because the events on which experts disagree tend to be the expensive ones.
TYPICAL_COST_LABELS, TYPICAL_COST_PERCENTILE = 100, 90
MAX_STEP_PENALTY = 1e300
_SCALARS = np.dtype(
    [
        (name, "<f8")
        for name in ("learning_rate", "alpha", "scale", "potential", "dissent", "log_total_weight")
    ]
    + [("sample_count", "<i8"), ("total_weight", "<i8")]
)
_compute_dissent = inline_function(bounds.compute_cost_dissent)


class CostVoteState(NamedTuple):
    weights: np.ndarray
    penalties: np.ndarray
    losses: np.ndarray
    comparator_losses: np.ndarray  # Fixed Share: the loss of the best sequence that ends with each expert
    cost_sample: np.ndarray  # sorted
    cost_means: np.ndarray
    scalars: np.ndarray


@inline_function
def update_scale(state: CostVoteState, step: LabelledStep) -> None:
    """Add the step's costs to the sample, until that is full. `step.label` is never read."""
    scalars, sample = state.scalars[0], state.cost_sample
    if scalars.sample_count < len(sample) and 0 < step.mean_cost < math.inf:
        index = scalars.sample_count
        while index and sample[index - 1] > step.mean_cost:
            sample[index], index = sample[index - 1], index - 1
        sample[index] = step.mean_cost
        typical_cost = 2 * sample[scalars.sample_count * TYPICAL_COST_PERCENTILE // 100]
        scalars.scale = typical_cost / scalars.learning_rate
        scalars.sample_count += 1


@inline_function
def add_dissent(state: CostVoteState, step: LabelledStep, log_fraction: float) -> None:
    """`log_fraction` is the logarithm of the fraction of the weight that voted against the prediction."""
    scalars = state.scalars[0]
    scalars.dissent += _compute_dissent(log_fraction, step.prediction_cost, scalars.scale)


@inline_function
def convert_to_penalty(state: CostVoteState, cost: float) -> float:
    """Return the penalty of a wrong vote. If it would overflow, the potential takes the whole cost."""
    scalars = state.scalars[0]
    if cost / scalars.scale > MAX_STEP_PENALTY:
        scalars.potential += cost
        return MAX_STEP_PENALTY
    return cost / scalars.scale  # type: ignore[no-any-return]


class CostVote(abc.ABC):
    """The state of one algorithm. `penalties` are minus the logarithms of the initial weights."""

    kernel: ClassVar[Any]
    _weight_type: ClassVar[type]
    _expert_arrays = ("weights", "penalties", "losses", "comparator_losses")
    _other_arrays = ("cost_sample", "cost_means", "scalars")

    def __init__(self, penalties: np.ndarray, beta: float, typical: float | None, alpha: float = 0) -> None:
        scalars = np.zeros(1, _SCALARS)
        scalars["learning_rate"], scalars["alpha"] = -math.log(beta), alpha
        scalars["scale"] = (typical or 1) / -math.log(beta)
        self.state = CostVoteState(
            weights=np.zeros(len(penalties), self._weight_type),
            penalties=penalties,
            losses=np.zeros(len(penalties)),
            comparator_losses=np.zeros(len(penalties)),
            cost_sample=np.zeros(0 if typical else TYPICAL_COST_LABELS),
            cost_means=create_cost_means(),
            scalars=scalars,
        )
        self._initialize_weights()

    @abc.abstractmethod
    def _initialize_weights(self) -> None:
        """Set the weights from the penalties."""

    @abc.abstractmethod
    def _normalize_after_edit(self, index_map: ExpertIndexMap, new_penalty: float) -> float:
        """Add `new_penalty` to the new experts, and return the fall in the log of the total weight."""

    @property
    @abc.abstractmethod
    def best_loss(self) -> float:
        """The cost of the comparator of `bound`."""

    def get_scalar(self, name: str) -> float:
        return float(self.state.scalars[name][0])

    @property
    def bound(self) -> float:
        leader_penalty = self.state.penalties.min().item() + self.get_scalar("log_total_weight")
        comparator_term = self.get_scalar("potential") + leader_penalty * self.get_scalar("scale")
        return float(comparator_term + self.get_scalar("dissent")) * bounds.ROUNDING_ALLOWANCE

    def dump_state(self) -> SavedState:
        names = self._expert_arrays + self._other_arrays
        return {"cost_vote": {name: getattr(self.state, name).tobytes() for name in names}}

    def load_state(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        """New experts copy the retained leader, with a penalty: together they have at most ¼ its weight."""
        state, arrays = self.state, saved["cost_vote"]
        leader = index_map.find_retained_minimum(np.frombuffer(arrays["penalties"]))
        for name in self._expert_arrays:
            index_map.load_array(getattr(state, name), arrays[name], leader)
        for name in self._other_arrays:
            array = getattr(state, name)
            array[...] = np.frombuffer(arrays[name], array.dtype).reshape(array.shape)
        if index_map.is_edited:
            scale = self.get_scalar("scale")
            new_penalty = math.log(max(index_map.new_count, 1) / (bounds.MAX_EDIT_GROWTH - 1))
            state.losses[index_map.is_new] += new_penalty * scale
            state.scalars["potential"] += max(self._normalize_after_edit(index_map, new_penalty), 0) * scale


@dataclasses.dataclass
class CostVoteRunner(KernelRunner):
    """Fills in the missing costs of the labelled steps, and applies the sample weights."""

    _cost_type = np.float64

    def __post_init__(self) -> None:
        if self.fixed_costs is not None:
            self.fixed_costs = self.fixed_costs.astype(np.float64)

    def process_votes(
        self, votes: np.ndarray, rows: np.ndarray, labels: bytes, weights: np.ndarray | None = None
    ) -> np.ndarray:
        scores, costs = np.empty(len(labels)), self._compute_filled_costs(rows, labels)
        costs = costs if weights is None else costs * weights[:, None]
        self._run_kernel(np.ascontiguousarray(votes), scores, labels, costs)
        return scores

    def _compute_row_costs(self, row: bytes) -> np.ndarray:
        return self._compute_filled_costs(row, POSITIVE_LABEL)  # either label has the same costs

    def _compute_filled_costs(self, rows: bytes | np.ndarray, labels: bytes) -> np.ndarray:
        costs = self.compute_costs(rows, len(labels))
        if costs.dtype == np.float64:  # integer costs are never missing
            fill_missing_costs(costs, np.frombuffer(labels, np.uint8) != UNLABELLED, self.state.cost_means)
        return np.asarray(costs, np.float64)
