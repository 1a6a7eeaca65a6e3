"""Replaces a category value throughout a stream's spec and learners, with no new spec version.

Each expert and column keeps its index, and so what it has learnt: nothing restarts, and every bound holds.
"""

import functools
import io
import json
import pickle
from collections.abc import Callable
from typing import Any

import msgspec

from stream_learner.advisers.river_model import RiverModel
from stream_learner.engine.checkpoint import Checkpoint
from stream_learner.engine.quarantine import QuarantinedLearner
from stream_learner.learners.base import Learner
from stream_learner.learners.pool_learner import PoolLearner
from stream_learner.learners.serialization import SavedState, decode_expert_indices
from stream_learner.privacy.spec_literals import LiteralEditor
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import Spec
from stream_learner.state.store import StateStore, Table

VERSIONS_PER_PAGE = 10
_EXPERT_ID_KEYS = ("experts", "alive", "chosen")  # of a pool learner's saved state


def replace_in_learners(
    checkpoint: Checkpoint,
    store: StateStore,
    editor: LiteralEditor,
    edit_examples: Callable[[SavedState], SavedState],
) -> None:
    """Edit the spec in force, the latest submitted spec and the learners, and request a snapshot.

    `edit_examples` edits the events in a learner's saved state.
    """
    old = new = checkpoint.learner_set
    if (document := editor.edit_spec(old_document := msgspec.to_builtins(old.spec))) is not old_document:
        new = LearnerSet(
            msgspec.convert(document, Spec), checkpoint.state.spec.feature_types, check_limits=False
        )
    for name, learner in old.learners.items():
        if isinstance(learner, QuarantinedLearner):
            new.replace_learner(name, learner)
            continue
        state = learner.dump_state()
        edited_state = _edit_state(edit_examples(state), learner, new.learners[name], editor)
        if new is not old or edited_state != state:
            new.learners[name].load_state(edited_state)
    checkpoint.learner_set = new
    checkpoint.request_snapshot()
    while (submitted := store.get_values(Table.STATE, ["given"])[0]) and not _replace_json(
        store, Table.STATE, "given", submitted, editor.edit_spec
    ):
        pass


def replace_in_history(
    store: StateStore, cursor: int, editor: LiteralEditor, edit_note: Callable[[str], str | None]
) -> int:
    """Edit one page of Table.SUBMITTED_SPECS. Return the next cursor, or 0 at the end."""

    def edit_version(version: list[Any]) -> list[Any]:
        """The items are those of `spec_history.StoredVersion`."""
        notes = [note and edit_note(note) for note in version[5:]]
        return [*version[:3], editor.edit_spec(version[3]), *version[4:5], *notes]

    cursor, page = store.scan_page(Table.SUBMITTED_SPECS, cursor, VERSIONS_PER_PAGE)
    for key, value in page.items():
        _replace_json(store, Table.SUBMITTED_SPECS, key, value, edit_version)
    return cursor


def _replace_json(
    store: StateStore, table: Table, key: str, value: bytes, edit: Callable[[Any], Any]
) -> bool:
    """Return False if a client has changed `value` meanwhile."""
    edited = edit(document := json.loads(value))
    return edited == document or store.replace_value(table, key, value, msgspec.json.encode(edited))


def _edit_state(state: SavedState, old: Learner, new: Learner, editor: LiteralEditor) -> SavedState:
    """An expert's id is a hash of its rule, and the name of a category's column is a rule."""
    state = dict(state)
    if new is not old and isinstance(old, PoolLearner) and isinstance(new, PoolLearner):
        for key in state.keys() & _EXPERT_ID_KEYS:
            indices = decode_expert_indices(state[key], old.experts.expert_ids)
            state[key] = new.experts.expert_ids[indices].tobytes()
    if "columns" in state:
        state["columns"] = _edit_names(state["columns"], editor)
    if "trees" in state:
        state["trees"] = state["trees"] | {"columns": _edit_names(state["trees"]["columns"], editor)}
    if new is not old and isinstance(old, RiverModel):
        state["model"] = _edit_pickled_names(state["model"], editor)
    return state


def _edit_names(names: list[Any], editor: LiteralEditor) -> list[Any]:
    return [editor.edit_rule(name) if " == " in str(name) else name for name in names]


def _edit_pickled_names(data: bytes, editor: LiteralEditor) -> bytes:
    """`data` comes from a model in this process, so it is safe to load."""
    edit_name = functools.cache(editor.edit_rule)

    class NameEditor(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            is_edited = type(value) is str and " == " in value and edit_name(value) != value
            return edit_name(value) if is_edited else None

    class NameLoader(pickle.Unpickler):
        def persistent_load(self, name: str) -> str:
            return name

    NameEditor(file := io.BytesIO(), protocol=5).dump(pickle.loads(data))
    return pickle.dumps(NameLoader(io.BytesIO(file.getvalue())).load(), protocol=5)
