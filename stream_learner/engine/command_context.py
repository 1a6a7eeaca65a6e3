"""What a command reads and changes."""

from typing import NamedTuple

from stream_learner.engine.checkpoint import Checkpoint
from stream_learner.messages.entry import InputEntry
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.spec_versions import SpecVersions
from stream_learner.state.store import StateStore


class CommandContext(NamedTuple):
    """All earlier input is committed to `store`. A command adds its changes to `change_set`."""

    entry: InputEntry
    store: StateStore
    checkpoint: Checkpoint
    versions: SpecVersions
    change_set: ChangeSet
