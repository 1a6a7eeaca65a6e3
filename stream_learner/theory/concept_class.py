"""A finite concept class on finite instances, and its exact dimensions."""

import dataclasses
import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from stream_learner.errors import InvalidInput
from stream_learner.theory.game_search import GameSearch, count_split_steps, refine_partition
from stream_learner.theory.validation import MAX_STEPS, StepBudget
from stream_learner.theory.vote_tables import check_table_size, collect_instances, pack_bitset, tabulate_votes
lazy from stream_learner.experts.pool import Experts
lazy from stream_learner.features.values import Features


@dataclasses.dataclass(frozen=True)
class Dimensions:
    """VC(C) ≤ Opt(C) ≤ Halving's worst case ≤ log₂|C|, and the indices of a largest shattered set."""

    vc: int
    optimal: int
    halving: int
    log2_size: float
    shattered: list[int]


@dataclasses.dataclass(frozen=True)
class ConceptClass:
    """Hypotheses, represented by their votes on given instances. Build one with `of` or `from_table`.

    Hypotheses that agree on every instance are all kept, since each has a vote in Halving.
    A search that needs more than `max_steps` raises InvalidInput.

    >>> thresholds = ConceptClass.of([f"a > {cut}" for cut in range(8)], [{"a": a} for a in range(8)])
    >>> thresholds.vc_dimension(), thresholds.optimal_mistake_bound()
    (1, 3)
    """

    size: int
    instances: list[Mapping[Any, Any]] = dataclasses.field(repr=False)
    columns: list[int] = dataclasses.field(repr=False)  # for each instance, the bitset of True votes
    max_steps: int = MAX_STEPS

    def __post_init__(self) -> None:
        if not self.size:
            raise InvalidInput("a concept class needs at least one hypothesis, got none")

    @classmethod
    def of(cls, experts: Experts, instances: Iterable[Features], max_steps: int = MAX_STEPS) -> Self:
        """Build the class of any pool: rules, conjunctions, functions of x, or classifiers as now trained."""
        xs = collect_instances(instances)
        pool, votes = tabulate_votes(experts, xs)
        return cls(len(pool), xs, [pack_bitset(row) for row in votes], max_steps)

    @classmethod
    def from_table(cls, concepts: Sequence[str], max_steps: int = MAX_STEPS) -> Self:
        """Build a class from each concept's labels, such as "0110". Instance i is `{"instance": i}`."""
        are_bit_strings = all(isinstance(concept, str) and not concept.strip("01") for concept in concepts)
        if isinstance(concepts, str) or not are_bit_strings:
            raise InvalidInput(f"concepts must be a list of strings of 0 and 1, got {reprlib.repr(concepts)}")
        if len(lengths := set(map(len, concepts))) > 1:
            raise InvalidInput(f"concepts must all have one length, got lengths {reprlib.repr(lengths)}")
        indices = collect_instances(range(max(lengths, default=0)))
        check_table_size(len(concepts), len(indices))
        columns = [int("".join(votes), 2) for votes in zip(*reversed(concepts), strict=True)]
        return cls(len(concepts), [{"instance": index} for index in indices], columns, max_steps)

    def shatters(self, positions: Iterable[int] | None = None) -> bool:
        """Return whether the class has every dichotomy of the instances at `positions` (default: all)."""
        valid_indices = range(len(self.columns))
        indices = set(valid_indices if positions is None else collect_instances(positions))
        if invalid_indices := [index for index in indices if index not in valid_indices]:
            raise InvalidInput(f"positions must be in {valid_indices}, got {reprlib.repr(invalid_indices)}")
        if 1 << len(indices) > self.size:
            return False
        budget, blocks = StepBudget("every dichotomy", self.max_steps), [(1 << self.size) - 1]
        for index in indices:
            budget.consume_steps(len(blocks) * count_split_steps(self.size))
            if not all(blocks := refine_partition(blocks, self.columns[int(index)])):
                return False
        return True

    def shattered_set(self) -> list[Features]:
        """Return a largest shattered set of instances, which is a witness to the VC dimension."""
        return [self.instances[index] for index in self._find_shattered_indices()]

    def vc_dimension(self) -> int:
        return len(self._find_shattered_indices())

    def optimal_mistake_bound(self) -> int:
        """Return Opt(C), the Littlestone dimension: the best learner's mistakes on the hardest sequence."""
        search = self.create_search("the optimal mistake bound")
        return search.find_max_mistakes(search.can_force_any_learner)

    def halving_worst_case(self) -> int:
        """Return the most mistakes that `Halving` makes on a sequence consistent with some hypothesis."""
        search = self.create_search("Halving's worst case")
        return search.find_max_mistakes(search.can_force_halving)

    def dimensions(self) -> Dimensions:
        shattered, optimal = self._find_shattered_indices(), self.optimal_mistake_bound()
        return Dimensions(len(shattered), optimal, self.halving_worst_case(), math.log2(self.size), shattered)

    def create_search(self, goal: str) -> GameSearch:
        return GameSearch(self.columns, self.size, StepBudget(goal, self.max_steps))

    def _find_shattered_indices(self) -> list[int]:
        return self.create_search("the VC dimension").find_largest_shattered_set()
