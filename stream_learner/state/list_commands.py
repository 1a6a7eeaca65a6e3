"""The sender's side of a change to a list, which can take several commands."""

from collections.abc import Callable, Sequence

import msgspec

from stream_learner.errors import Conflict
from stream_learner.messages.commands import MAX_LIST_SIZE, ListChange, ListDeletion
from stream_learner.messages.outputs import Document
from stream_learner.spec.model import Spec
from stream_learner.state.list_editor import make_full_list_error
from stream_learner.state.list_reader import ListReader, ListSummary, find_spec_lists
from stream_learner.state.store import TableReader


def mask_list_change(change: ListChange, store: TableReader) -> ListChange:
    add, remove = ([*map(store.masker.mask_list_value, values)] for values in (change.add, change.remove))
    return msgspec.structs.replace(change, add=add, remove=remove)


def run_list_changes(
    changes: Sequence[ListChange],
    send_change: Callable[[ListChange], Document | None],
    store: TableReader,
    now_ms: int,
) -> Document:
    """Send the parts of one change, and combine their results. A part that still waits has no result."""
    changes = [mask_list_change(change, store) for change in changes]
    if len(changes) > 1:
        _check_capacity(changes, ListReader(store), now_ms)
    results = list(filter(None, map(send_change, changes)))
    if len(results) < len(changes):
        return {"list": changes[0].list_name, "applied": False}
    return results[-1] | {key: sum(result[key] for result in results) for key in ("added", "removed")}


def run_list_deletion(
    list_name: str, send_deletion: Callable[[ListDeletion], Document], store: TableReader, spec: Spec
) -> None:
    ListReader(store).require_list(list_name, spec)
    require_unused_list(list_name, spec)
    while not send_deletion(ListDeletion(list_name))["deleted"]:
        pass


def require_unused_list(list_name: str, spec: Spec) -> None:
    if (rule_names := find_spec_lists(spec).get(list_name)) is not None:
        reader = f"rule {rule_names[0]!r}" if rule_names else "the spec's `lists`"
        raise Conflict(f"list {list_name!r} cannot be deleted while {reader} names it")


def _check_capacity(changes: Sequence[ListChange], reader: ListReader, now_ms: int) -> None:
    """Reject the whole change now, if a later part of it would be rejected."""
    name = changes[0].list_name
    size = reader.count_values(name, reader.read_catalog().get(name, ListSummary()), now_ms)
    if (size := size + sum(len(change.add) for change in changes)) > MAX_LIST_SIZE:
        values = (value for change in changes for value in change.add + change.remove)
        size -= sum(member.expires_at > now_ms for member in reader.read_members(name, values))
        if size > MAX_LIST_SIZE:
            raise make_full_list_error(name, size)
