"""What each phase of an erasure is given."""

from collections.abc import Callable
from typing import NamedTuple

from stream_learner.engine.command_context import CommandContext
from stream_learner.messages.commands import Erasure
from stream_learner.privacy.erased_value import ErasedValue


class Step(NamedTuple):
    erasure: Erasure  # a phase can change it, for the next step
    erased: ErasedValue
    context: CommandContext

    def get_event_ids(self) -> set[str]:
        return {event_id for event_id, _ in self.erasure.events}


# Runs one step from `erasure.cursor`, which is empty at first. Returns the next cursor, or None at the end.
type Phase = Callable[[Step], list[int] | None]
