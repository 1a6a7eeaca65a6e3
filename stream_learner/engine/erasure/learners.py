"""Erases the value from the learners and from the spec, and the value's events from the training samples."""

import msgspec
import numpy as np

from stream_learner.advisers.boosted import Boosted
from stream_learner.engine.erasure.step import Step
from stream_learner.engine.value_replacement import replace_in_history, replace_in_learners
from stream_learner.learners.serialization import SavedState
from stream_learner.privacy.erased_value import make_placeholder
from stream_learner.privacy.spec_literals import LiteralEditor, make_eraser
from stream_learner.state.decision_state import decode_retired_rules


def erase_from_learners(step: Step) -> None:
    """This takes a new snapshot, which deletes the journal."""
    checkpoint, erased, erased_ids = step.context.checkpoint, step.erased, step.get_event_ids()

    def edit_examples(state: SavedState) -> SavedState:
        example = state.get("contradiction")
        if example and (
            example["id"] in erased_ids or erased.matches_value(example["x"].get(erased.feature))
        ):
            state = state | {"contradiction": None}
        required = state.get("equalities", {}).get("required")
        if required and erased.matches_value(required.get(erased.feature)):
            required = required | {erased.feature: make_placeholder(step.erasure.token)}
            state = state | {"equalities": state["equalities"] | {"required": required}}
        return state

    replace_in_learners(checkpoint, step.context.store, editor := _make_editor(step), edit_examples)
    sequence_numbers = np.array([number for _, number in step.erasure.events if number >= 0], np.int64)
    for learner in checkpoint.learner_set.learners.values():
        if isinstance(learner, Boosted):
            learner.erase_examples(sequence_numbers)
    if retired_rules := decode_retired_rules(checkpoint.state.spec.retired_rules):
        for rule in retired_rules:
            rule.when = editor.edit_rule(rule.when)
            if rule.when.endswith("...") and erased.is_in_text(
                rule.when
            ):  # truncated, so it cannot be parsed
                rule.when = "..."
        checkpoint.state.spec.retired_rules = msgspec.msgpack.encode(retired_rules)


def erase_from_spec_history(step: Step) -> list[int] | None:
    cursor = replace_in_history(
        step.context.store,
        (step.erasure.cursor or [0])[0],
        _make_editor(step),
        lambda note: None if step.erased.is_in_text(note) else note,
    )
    return [cursor] if cursor else None


def _make_editor(step: Step) -> LiteralEditor:
    is_number = step.erased.feature in step.context.checkpoint.learner_set.schema.numbers
    return make_eraser(step.erased, step.erasure.token, is_number=is_number)
