"""Attributes an exception to the learner that raised it, so that the engine can quarantine that learner."""

import textwrap
from collections.abc import Callable

from stream_learner.errors import StateError

# Each is called with a learner's name when its code starts, and with "" when it ends. This lets a parent
# process name the learner that has killed its child.
learner_observers: list[Callable[[str], object]] = []


class LearnerError(StateError):
    """`is_permanent` is false if fixing the worker's configuration, such as its signing key, resolves it."""

    def __init__(self, learner_name: str, reason: str, *, is_permanent: bool) -> None:
        super().__init__(f"learner {learner_name!r} has failed: {reason}")
        self.learner_name, self.reason, self.is_permanent = learner_name, reason, is_permanent


class catch_learner_errors:
    """A context manager. It is a class because `contextmanager` would cost as much as a small vote."""

    def __init__(self, learner_name: str, operation: str) -> None:
        self._learner_name, self._operation = learner_name, operation

    def __enter__(self) -> None:
        for observer in learner_observers:
            observer(self._learner_name)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        for observer in learner_observers:
            observer("")
        if isinstance(error, Exception):
            reason = textwrap.shorten(f"{type(error).__name__} in {self._operation}: {error}", 300)
            raise LearnerError(self._learner_name, reason, is_permanent=True) from error
