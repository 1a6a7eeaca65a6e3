"""Compiles the learners' kernels in a second process, while the first compiles those of the pipeline.

The processes share only the disk cache. The second works in the reverse of the order in which the pipeline
calls the learners, so where they meet, at most one kernel is compiled twice.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from stream_learner.advisers.boosted import Boosted
from stream_learner.advisers.linear import Linear
from stream_learner.experts.grid import Grid
from stream_learner.features.schema import Schema
from stream_learner.jit_cache import is_cache_empty
from stream_learner.learners.find_s import FindS
from stream_learner.learners.fixed_share import FixedShare
from stream_learner.learners.halving import Halving
from stream_learner.learners.labels import POSITIVE_LABEL
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.learners.weighted_majority import WeightedMajority
from stream_learner.learners.winnow import Winnow
lazy from stream_learner.pipeline.transitions import apply_messages


@contextlib.contextmanager
def compile_in_background() -> Iterator[None]:
    """Run the second process until the context exits, if no earlier run has filled the cache."""
    is_frozen = hasattr(sys, "frozen")  # `sys.executable` is then the application, not Python
    if is_frozen or (os.process_cpu_count() or 1) == 1 or not is_cache_empty(apply_messages):
        yield
        return
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # this process compiles whatever the other has not
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)  # cache files are replaced atomically
        yield


def compile_learners() -> None:
    grid, rules = Grid({"x": [0]}), ["x > 0"]
    schema, pool_learners = Schema(["x"], [], []), (FixedShare, Winnow, WeightedMajority, Halving)
    batch = LearnerBatch.from_dicts([{"x": 1}], POSITIVE_LABEL, schema)
    for learner in (*(make_learner(rules) for make_learner in pool_learners), FindS(grid), Linear(grid)):
        learner.process_steps(batch)
    boosted = Boosted(grid)
    boosted.process_steps(batch)
    boosted.reasons_one({})


if __name__ == "__main__":
    compile_learners()
