"""Applies the commands of a stream's input. Each has its own ChangeSet, and moves no clock."""

from stream_learner.engine.command_context import CommandContext
from stream_learner.engine.erasure.phases import run_erasure_step
from stream_learner.messages.commands import Command, Erasure, ListChange, ListDeletion, RejectedEvent
from stream_learner.messages.outputs import Document
from stream_learner.pipeline.monitoring import monitor_rejected_event
from stream_learner.state.list_commands import require_unused_list
from stream_learner.state.list_editor import apply_list_change, delete_list_part


def run_command(command: Command, context: CommandContext) -> Document | None:
    """Return the result, or None for no reply. After InvalidInput or Conflict, nothing has changed."""
    store, change_set = context.store, context.change_set
    match command:
        case ListChange():
            return apply_list_change(store, command, context.entry.arrival_time, change_set)
        case ListDeletion(list_name):
            require_unused_list(list_name, context.checkpoint.learner_set.spec)
            return {"deleted": delete_list_part(store, list_name, change_set)}
        case RejectedEvent(event_id, reason):
            monitoring, time = context.checkpoint.state.monitoring, context.entry.arrival_time
            change_set.rejections = [monitor_rejected_event(event_id, reason, time, monitoring)]
            return {"logged": True}
        case Erasure():
            return run_erasure_step(command, context)
