"""What a batch gives its caller to commit."""

import dataclasses
from collections.abc import Sequence

from stream_learner.messages.commands import Command
from stream_learner.messages.entry import InputEntry
from stream_learner.messages.outputs import Mistake, Rejection, Reply
from stream_learner.state.store import TableChanges
lazy from stream_learner.state.predictions import Predictions
lazy from stream_learner.state.processed_batch import ProcessedBatch


@dataclasses.dataclass(slots=True)
class ChangeSet(TableChanges):
    """Everything that one batch changes or outputs. It must be committed atomically."""

    entries: Sequence[InputEntry] = ()  # the input entries that the batch completes
    # Fields of Table.STATE that nothing reads until the commit, so they can be written before it.
    staged_writes: dict[str, bytes] = dataclasses.field(default_factory=dict)
    command: Command | None = None  # if the only entry is a command, and it was applied
    next_command: Command | None = None  # to append to the input, with the reply address of `command`
    processed: ProcessedBatch | None = None
    predictions: Predictions | tuple[()] = ()
    mistakes: list[Mistake] = dataclasses.field(default_factory=list)
    rejections: list[Rejection] = dataclasses.field(default_factory=list)
    replies: list[tuple[bytes, Reply]] = dataclasses.field(default_factory=list)  # with the reply address
