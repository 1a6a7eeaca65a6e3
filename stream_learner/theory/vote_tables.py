"""Computes a pool's votes on given instances, up to a size limit."""

import itertools
from collections.abc import Iterable

lazy import numpy as np

from stream_learner.errors import InvalidInput
lazy from stream_learner.experts.pool import Experts, Pool
lazy from stream_learner.features.values import Features
lazy from stream_learner.learners.labels import encode_label

MAX_INSTANCES = 100_000
MAX_VOTES = 20_000_000


def collect_instances[Item](instances: Iterable[Item]) -> list[Item]:
    """Return `instances` as a list. Too many, or an infinite iterable, raise InvalidInput."""
    items = list(itertools.islice(instances, MAX_INSTANCES + 1))
    if len(items) > MAX_INSTANCES:
        raise InvalidInput(f"there are more instances than the limit of {MAX_INSTANCES:,}")
    return items


def check_table_size(hypothesis_count: int, instance_count: int) -> None:
    if hypothesis_count * instance_count > MAX_VOTES:
        raise InvalidInput(
            f"{hypothesis_count:,} hypotheses on {instance_count:,} instances "
            f"exceed the limit of {MAX_VOTES:,} votes"
        )


def tabulate_votes(experts: Experts, instances: list[Features]) -> tuple[Pool, np.ndarray]:
    """Return the pool of `experts`, and its votes with shape (instances, experts)."""
    pool = Pool(experts)
    check_table_size(len(pool), len(instances))
    for index, x in enumerate(instances):
        if not hasattr(x, "get"):
            raise InvalidInput(f"instance {index} must be a dict of features, got {type(x).__name__}")
    return pool, pool.compute_votes(instances)


def tabulate_examples(
    experts: Experts, examples: Iterable[tuple[Features, object]]
) -> tuple[Pool, np.ndarray, np.ndarray]:
    """Return the pool of `experts`, its votes on the (x, y) pairs in `examples`, and their labels."""
    pairs = collect_instances(examples)
    for index, pair in enumerate(pairs):
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise InvalidInput(f"example {index} must be a pair of features and a label, got {pair!r:.80}")
    pool, votes = tabulate_votes(experts, [x for x, _ in pairs])
    return pool, votes, np.frombuffer(b"".join(encode_label(y) for _, y in pairs), bool)


def pack_bitset(flags: np.ndarray) -> int:
    """Return the integer whose bit i is flags[i]."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
