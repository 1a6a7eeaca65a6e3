"""The Find-S algorithm."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_learner.bounds import find_s_bound
from stream_learner.errors import InvalidInput
from stream_learner.experts.grid import Grid
from stream_learner.features.values import Features
from stream_learner.jit import inline_function
from stream_learner.learners import literals
from stream_learner.learners.elimination import EliminationLearner, eliminate_hypotheses, record_contradiction
from stream_learner.learners.kernel_loop import LabelledStep, build_kernel
from stream_learner.learners.labels import NO_LABEL, POSITIVE_LABEL
from stream_learner.learners.pac import PacStatement, compute_pac_bound
from stream_learner.learners.serialization import SavedState
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.rules.circuit import BLOCK_ROWS
from stream_learner.rules.type_inference import FeatureTypeCollector


class FindSState(NamedTuple):
    survivors: np.ndarray  # the literals of the hypothesis
    scalars: np.ndarray


@inline_function
def compute_vote(state: FindSState, votes: np.ndarray, bit: int) -> tuple[int, int]:
    """Predict True if the example satisfies every literal."""
    return (1, 0) if state.scalars[0].covered_mask & bit else (0, 1)


@inline_function
def update_state(state: FindSState, votes: np.ndarray, step: LabelledStep) -> None:
    """On a false negative, remove the literals that the example does not satisfy."""
    if bool(step.positive_weight) != step.label:
        if step.label:
            eliminate_hypotheses(state, votes, step.bit, step.bit)
        else:
            record_contradiction(state, step)
        _update_coverage(state, votes, 0, BLOCK_ROWS)


@inline_function
def _update_coverage(state: FindSState, votes: np.ndarray, start: int, stop: int) -> None:
    """Set a bit of `covered_mask` for each step of the block that satisfies every literal."""
    covered_mask = -1
    for index in range(state.scalars[0].survivor_count):
        covered_mask &= votes[state.survivors[index]]
    state.scalars[0].covered_mask = covered_mask


class FindS(EliminationLearner):
    """Maintains the most specific conjunction that covers every positive example.

    The hypothesis starts with every literal, and each false negative removes the literals that it does not
    satisfy. If some conjunction is always right, the learner makes at most n + 1 mistakes on n attributes.

    Parameters
    ----------
    grid
        The thresholds and values that literals may use. A numeric feature with k thresholds counts as k + 1
        attributes. Without a grid, values are compared for equality, as in the textbook.
    restart
        A false positive proves that no conjunction fits. Store it in `contradiction` and restart, so that
        the bound holds on any data. If False, negatives are ignored and `bound` becomes None.

    Examples
    --------
    >>> model = FindS()
    >>> model.learn_one({"sky": "sunny", "wind": "strong"}, True)
    >>> model.learn_one({"sky": "sunny", "wind": "light"}, True)
    >>> model.hypothesis, model.mistakes, model.bound
    ("sky == 'sunny'", 2, 3)

    References
    ----------
    Mitchell (1997), Machine Learning, chapters 2 and 7.
    """

    _kernel = build_kernel(compute_vote, update_state, _update_coverage)

    def __init__(self, grid: Grid | None = None, restart: bool = True) -> None:
        if not isinstance(grid, Grid | None):
            raise InvalidInput(f"grid must be a Grid or None, got {type(grid).__name__}")
        self.grid, self._equalities = grid, literals.EqualityLiterals()
        self._grid_literals = literals.build_grid_literals(grid or Grid())
        super().__init__([literal for literal, _ in self._grid_literals], restart)
        survivors = np.arange(len(self.experts), dtype=np.uint32)
        self._state = FindSState(survivors, self._make_survivor_scalars(covered_mask=0))

    @property
    def classical_bound(self) -> int | None:
        if self.grid is None:
            attribute_count = len(self._equalities.literal_indices)
        else:
            attribute_count = sum(len(cuts) + 1 for cuts in self.grid.cuts.values()) + len(self.grid.values)
        return None if self._is_refuted else find_s_bound(attribute_count, self.restarts)

    @property
    def expert_count(self) -> None:
        return None

    @property
    def hypothesis(self) -> str:
        """The current hypothesis, as a rule."""
        if self.grid is None:
            return " and ".join(self._equalities.format_literals(self._survivor_indices)) or "True"
        implications = dict(self._grid_literals[index] for index in self._survivor_indices)
        implied = set(implications.values())
        strongest = [literal for literal in implications if literal not in implied]
        return "False" if "False" in implications else " and ".join(strongest) or "True"

    def pac(self, delta: float = 0.05) -> PacStatement | None:
        """Bound the true error of the j-th hypothesis, which has fitted s examples, by ln(j(j+1)/δ) / s.

        The current hypothesis has j = `mistakes` + 1. Returns None if s is too small.
        """
        update_count = self._get_scalar("mistakes")
        union_size = (update_count + 1) * (update_count + 2)
        example_count = self.labelled - self._get_scalar("last_mistake")
        return compute_pac_bound("the present hypothesis", union_size, example_count, delta)

    def explain(self) -> dict[str, Any]:
        return super().explain() | {"hypothesis": self.hypothesis, "pac": self.pac()}

    def debug_one(self, x: Features, experts: int = 5) -> str:
        """Describe the prediction for `x`, with up to `experts` literals that `x` does not satisfy."""
        survivors = self._survivor_indices
        if self.grid is None:
            unsatisfied = self._equalities.format_unsatisfied(literals.convert_to_categories(x), survivors)
        else:
            votes = self._evaluate_experts(x)
            unsatisfied = [self.experts.get_name(index) for index in survivors if not votes[index]]
        lines = [f"Prediction: {self.predict_one(x)}", f"Hypothesis: {self.hypothesis}"]
        return "\n".join(lines + [f"Not satisfied: {literal}" for literal in unsatisfied[:experts]])

    def register_features(self, collector: FeatureTypeCollector) -> None:
        collector.add_grid(self.grid or Grid())

    # Without a grid the literals are not known in advance, so `EqualityLiterals` computes their votes.

    def process_steps(self, batch: LearnerBatch) -> np.ndarray:
        if self.grid is not None:
            return super().process_steps(batch)
        self._check_recent_examples()
        steps = zip([literals.convert_to_categories(x) for x in batch.features], batch.labels, strict=True)
        scores = np.array([self._process_categories(x, bytes([label])) for x, label in steps])
        self._capture_contradiction(batch)
        return scores

    def process_votes(self, batch: LearnerBatch, votes: np.ndarray) -> np.ndarray:
        return self.process_steps(batch) if self.grid is None else super().process_votes(batch, votes)

    def _process_declined(self, x: Features, row: bytes, label: bytes) -> float:
        if self.grid is None:
            return self._process_categories(literals.convert_to_categories(x), label)
        return super()._process_declined(x, row, label)

    def _process_categories(self, x: literals.Categories, label: bytes) -> float:
        if not x.keys() <= self._equalities.literal_indices.keys():
            if label == NO_LABEL:
                return 0.0  # the hypothesis requires a feature that was always missing to be missing
            self._resize_survivors([*self._survivor_indices.tolist(), *self._equalities.add_features(x)])
        if label == POSITIVE_LABEL and literals.FALSE_LITERAL in self._survivor_indices:
            self._equalities.first_positive = x
        votes = self._equalities.compute_votes(x)
        return float(self._get_runner().process_votes(votes, np.empty((1, 0)), label)[0])

    def _resize_survivors(self, indices: list[int]) -> None:
        self._reset_runner()
        literal_count = len(self._equalities.literal_indices) + 1
        self._state = self._state._replace(survivors=np.zeros(literal_count, np.uint32))
        self._set_survivors(indices)

    def dump_state(self) -> SavedState:
        return super().dump_state() | {"equalities": self._equalities.dump_state(self._survivor_indices)}

    def load_state(self, state: SavedState) -> None:
        super().load_state(state)
        if self.grid is None:
            self._resize_survivors(self._equalities.load_state(state["equalities"]))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"grid": Grid(cuts={"https": [0.5], "is_popular": [0, 0.5]}, values={"ip_in_url": [0, 1]})}
