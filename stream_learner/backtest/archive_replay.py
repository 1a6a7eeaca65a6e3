"""Replays a stream's archived input, with its recorded arrival times, ticks and list changes."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

import msgspec

from stream_learner.archive.entries import Command as ArchivedCommand
from stream_learner.archive.stream_archive import StreamArchive
from stream_learner.backtest.replay import CommitObserver, ListValues, commit_replay, create_replay_stream
from stream_learner.backtest.result import ReplayResult
from stream_learner.engine.driver import StreamDriver
from stream_learner.errors import Conflict, InvalidInput, NotFound
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.commands import Command
from stream_learner.spec.model import Spec
from stream_learner.state.change_set import ChangeSet

INCOMPLETE_NOTE = (
    "The archive lacks part of the stream's input, because it started later, or because events have expired "
    "or been erased. So the replay can differ from what was served, even with the same spec."
)


def replay_archive(
    stream_name: str,
    spec: Spec,
    archive: StreamArchive,
    lists: ListValues,
    on_commit: CommitObserver | None = None,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> ReplayResult:
    """Compute what a stream would have predicted with `spec` from its first archived message on.

    `lists` are the lists before that message.
    """
    summary = archive.get_summary()
    if not summary["events"]:
        raise NotFound(f"the archive has no events of stream {stream_name!r}")
    masker = archive.handle.live_tables.masker if archive.handle.live_tables else None
    driver, store = create_replay_stream(stream_name, spec, lists, ids_repeat=True, masker=masker)

    def process_input() -> Iterator[ChangeSet]:
        for item in archive.read_input():
            yield from _process_item(driver, item)
            on_progress(driver.state.join.counters.events, summary["events"])

    result = commit_replay(driver, store, process_input(), on_commit)
    return dataclasses.replace(result, notes=[] if summary["is_complete"] else [INCOMPLETE_NOTE])


def _process_item(driver: StreamDriver, item: MessageBatch | ArchivedCommand) -> Iterator[ChangeSet]:
    if isinstance(item, MessageBatch):
        yield from driver.process_recorded_messages([item])
        return
    # The replayed spec can forbid a command, such as the deletion of a list that it reads.
    with contextlib.suppress(Conflict, InvalidInput):
        yield driver.apply_command(msgspec.convert(item.document, Command), item.arrival_time)
