"""Exact searches over version spaces. A set of hypotheses is a bitset: an integer with one bit for each."""

import functools
from collections.abc import Callable, Iterator, Sequence

from stream_learner.theory.validation import StepBudget


class GameSearch:
    """Searches the game in which an adversary picks instances and labels, and a learner predicts the labels.

    `columns[i]` is the set of hypotheses that predict True on instance i.
    """

    def __init__(self, columns: Sequence[int], hypothesis_count: int, budget: StepBudget) -> None:
        self.all_hypotheses = (1 << hypothesis_count) - 1
        self._instance_by_column = {column: index for index, column in reversed(list(enumerate(columns)))}
        self._budget, self._steps_per_split = budget, count_split_steps(hypothesis_count)
        self.can_force_any_learner = functools.cache(self._can_force_any_learner)
        self.can_force_halving = functools.cache(self._can_force_halving)

    def find_max_mistakes(self, can_force: Callable[[int, int], bool]) -> int:
        """Return the largest mistake count for which `can_force(all_hypotheses, count)` is true."""
        mistake_count = 0
        while can_force(self.all_hypotheses, mistake_count + 1):
            mistake_count += 1
        return mistake_count

    def find_forcing_instance(self, space: int, mistake_count: int) -> int | None:
        """Return an instance after which, with either label, `mistake_count` − 1 mistakes can be forced."""
        for instance, minority, majority in self._generate_splits(space):
            if _is_large_enough(minority, mistake_count - 1) and all(
                self.can_force_any_learner(subset, mistake_count - 1) for subset in (minority, majority)
            ):
                return instance
        return None

    def find_largest_shattered_set(self) -> list[int]:
        largest: list[int] = []
        columns = sorted(self._instance_by_column, key=self._instance_by_column.__getitem__)
        while instances := self._find_shattered_set([self.all_hypotheses], columns, len(largest) + 1):
            largest = instances
        return largest

    def _generate_splits(self, space: int) -> Iterator[tuple[int, int, int]]:
        """Yield (instance, minority, majority) wherever `space` disagrees. False wins a tie."""
        self._budget.consume_steps(self._steps_per_split * (len(self._instance_by_column) + 1))
        space_size = space.bit_count()
        distinct_splits = {space & column: index for column, index in self._instance_by_column.items()}
        for positive, instance in distinct_splits.items():
            if 0 < (positive_count := positive.bit_count()) < space_size:
                minority = positive if 2 * positive_count <= space_size else space ^ positive
                yield instance, minority, space ^ minority

    def _can_force_any_learner(self, space: int, mistake_count: int) -> bool:
        return not mistake_count or self.find_forcing_instance(space, mistake_count) is not None

    def _can_force_halving(self, space: int, mistake_count: int) -> bool:
        """The adversary may also let Halving be right, to reshape its version space for a later mistake."""
        if not mistake_count:
            return True
        stack, visited = [space], {space}
        while stack:
            splits = list(self._generate_splits(stack.pop()))
            minorities = [subset for _, subset, _ in splits if _is_large_enough(subset, mistake_count - 1)]
            if any(self.can_force_halving(minority, mistake_count - 1) for minority in minorities):
                return True
            if minorities:  # otherwise no subset of this space splits evenly enough either
                majorities = {subset for *_, subset in splits if _is_large_enough(subset, mistake_count)}
                stack += sorted(majorities - visited, key=int.bit_count)
                visited |= majorities
        return False

    def _find_shattered_set(self, blocks: list[int], columns: list[int], set_size: int) -> list[int] | None:
        """Return `set_size` instances that are shattered by every block: the hypotheses of one dichotomy."""
        if not set_size:
            return []
        self._budget.consume_steps(self._steps_per_split * len(blocks))
        min_votes = 1 << set_size - 1
        for block in blocks:
            self._budget.consume_steps(self._steps_per_split * len(columns))
            max_votes = block.bit_count() - min_votes
            columns = [column for column in columns if min_votes <= (block & column).bit_count() <= max_votes]
            if len(columns) < set_size:
                return None
        for index in range(len(columns) - set_size + 1):
            refined_blocks = refine_partition(blocks, columns[index])
            instances = self._find_shattered_set(refined_blocks, columns[index + 1 :], set_size - 1)
            if instances is not None:
                return [self._instance_by_column[columns[index]], *instances]
        return None


def count_split_steps(hypothesis_count: int) -> int:
    """One step splits up to 1,024 hypotheses by their votes on one instance."""
    return -(-hypothesis_count // 1024)


def refine_partition(blocks: list[int], column: int) -> list[int]:
    return [subset for block in blocks for subset in (block & column, block & ~column)]


def _is_large_enough(space: int, mistake_count: int) -> bool:
    """By Halving's bound, forcing k mistakes takes at least 2^k hypotheses."""
    return space.bit_count() >> mistake_count > 0
