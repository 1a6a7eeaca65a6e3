"""The phases of an erasure, in order.

A stream has no index by value, so most phases scan a table. Each step does a bounded part of one phase, and
its commit appends the next step to the input. So predictions wait for at most one step, and a new owner
continues from the last commit.
"""

import functools

import msgspec

from stream_learner.engine.command_context import CommandContext
from stream_learner.engine.erasure import events, learners, logs, profiles
from stream_learner.engine.erasure.step import Phase, Step
from stream_learner.messages.commands import Erasure
from stream_learner.messages.outputs import Document
from stream_learner.privacy.erased_value import ErasedValue
from stream_learner.state.list_editor import erase_value
from stream_learner.state.store import Log


def _start_erasure(step: Step) -> None:
    """Do what later events could observe, so that it takes effect in order with them."""
    step.erasure.event_count = step.context.checkpoint.state.join.counters.events
    erase_value(step.context.store, step.erased.text, step.context.change_set)
    profiles.delete_own_states(step)


PHASES: list[Phase] = [
    _start_erasure,
    events.erase_records,
    profiles.erase_profile_keys,
    events.erase_timers,
    learners.erase_from_learners,
    learners.erase_from_spec_history,
    *(functools.partial(logs.erase_log_lines, log) for log in Log),
]


def run_erasure_step(command: Erasure, context: CommandContext) -> Document | None:
    """Return the result after the last step. After any other, set the ChangeSet's `next_command`."""
    erasure = msgspec.structs.replace(command)
    step = Step(erasure, ErasedValue(command.feature, command.value), context)
    erasure.cursor = PHASES[min(command.phase, len(PHASES) - 1)](step) or []
    erasure.phase += not erasure.cursor
    if erasure.phase >= len(PHASES):
        erasure.erased_count += len(erasure.events)
        if not erasure.is_truncated:
            return {"erased": erasure.erased_count}
        erasure.phase, erasure.events, erasure.is_truncated = PHASES.index(events.erase_records), [], False
    context.change_set.next_command = erasure
    return None
