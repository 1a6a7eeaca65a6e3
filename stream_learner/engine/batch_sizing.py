"""Chooses batch sizes. No result depends on where a batch ends."""

import sys
from collections.abc import Callable, Iterable, Iterator

from stream_learner.advisers.boosted import Boosted
from stream_learner.messages.batch import MessageBatch, concat_batches
from stream_learner.messages.chunking import MAX_CHUNK_MESSAGES
from stream_learner.messages.decoder import get_max_batch_size
from stream_learner.messages.message import NO_LABEL
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import RiverSpec

MAX_BATCH_CPU_SECONDS = 0.2
MIN_INITIAL_STEPS, MAX_INITIAL_STEPS, INITIAL_EXPERT_VOTES = 8, 4096, 20_000_000
MAX_GROWTH = 8
MIN_PREFETCH = 64  # messages
BATCHES_BETWEEN_REFITS = 3  # the most that are merged, which bounds the memory
# Labels can wait to be learnt, so a refit can seem imminent for long. Batches must still grow meanwhile.
MIN_LABEL_FRACTION, MAX_MIN_LABELS = 1 / 16, 4000


class BatchSizer:
    """`max_steps` limits the next batch's messages and timers. `max_prefetch` limits only its messages."""

    def __init__(self, learner_set: LearnerSet) -> None:
        has_river_model = any(isinstance(learner, RiverSpec) for learner in learner_set.spec.learners)
        expert_count = sum(learner.expert_count or 1 for learner in learner_set.learners.values())
        step_count = 0 if has_river_model else min(INITIAL_EXPERT_VOTES // expert_count, MAX_INITIAL_STEPS)
        self.max_steps, self.max_prefetch = max(step_count, MIN_INITIAL_STEPS), sys.maxsize

    def record_duration(self, step_count: int, cpu_seconds: float) -> None:
        """Aim for MAX_BATCH_CPU_SECONDS, so that a slow stream cannot delay the others for long."""
        target = int(step_count * min(MAX_BATCH_CPU_SECONDS / max(cpu_seconds, 1e-9), MAX_GROWTH))
        if step_count and (cpu_seconds > MAX_BATCH_CPU_SECONDS or target > self.max_steps):
            self.max_steps = min(max(target, 1), MAX_CHUNK_MESSAGES)

    def record_progress(self, batch_size: int, processed_count: int) -> None:
        """Limit the next batch to twice `processed_count`, since records are loaded for all its messages."""
        if processed_count < batch_size or processed_count == self.max_prefetch:
            self.max_prefetch = max(2 * processed_count, MIN_PREFETCH)


def split_at_refits(
    batches: Iterable[MessageBatch], get_learner_set: Callable[[], LearnerSet]
) -> Iterator[MessageBatch]:
    """Regroup `batches` so that each ends just after it starts a `boosted` refit.

    The refit then runs on another core during the rest of that batch and the start of the next. Each batch
    must be processed before the next is requested.
    """
    parts: list[MessageBatch] = []
    label_count, assumes_negative = 0, get_learner_set().spec.unlabelled == "negative"
    capacity, refit_label_count = _get_limits(get_learner_set(), label_count)
    for batch in batches:
        while len(batch):
            # With assumed negatives, labels are learnt at about the rate at which events arrive.
            label_counts = (
                label_count + (batch.is_event if assumes_negative else batch.labels != NO_LABEL).cumsum()
            )
            size = min(capacity, int(label_counts.searchsorted(refit_label_count)) + 1, len(batch))
            capacity, label_count = capacity - size, int(label_counts[size - 1])
            parts.append(batch.slice_rows(0, size))
            batch = batch.slice_rows(size, len(batch))
            if capacity == 0 or label_count == refit_label_count:
                merged, parts = concat_batches(parts), []
                yield merged
                capacity, refit_label_count = _get_limits(get_learner_set(), label_count)
    if parts:
        yield concat_batches(parts)


def _get_limits(learner_set: LearnerSet, label_count: int) -> tuple[int, int]:
    """Return the next batch's maximum size, and the total label count at which it ends."""
    max_size = get_max_batch_size(learner_set.schema)
    distances = [
        learner.labels_to_next_fit
        for learner in learner_set.learners.values()
        if isinstance(learner, Boosted)
    ]
    if not distances:
        return max_size, sys.maxsize
    min_distance = min(int(label_count * MIN_LABEL_FRACTION), MAX_MIN_LABELS)
    return BATCHES_BETWEEN_REFITS * max_size, label_count + max(min(distances), min_distance)
