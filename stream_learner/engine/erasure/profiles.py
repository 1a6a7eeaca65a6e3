"""Erases the profile states whose key has the value, and its hash from the distinct values of other keys."""

import numpy as np

from stream_learner.engine.erasure.step import Step
from stream_learner.features.aggregates.distinct_values import MAX_HASH, TABLE_SIZE
from stream_learner.features.aggregates.state import (
    LAYOUT_TAG_COLUMN,
    decode_states,
    encode_states,
    get_state_width,
    split_columns,
)
from stream_learner.features.profile_keys import hash_key, split_key_parts
from stream_learner.features.profile_layouts import Block, Layout
from stream_learner.features.profiles import Profile
from stream_learner.state.profile_expiries import ProfileExpiries
from stream_learner.state.store import Table

KEYS_PER_STEP = 5000
ERASED_HASH = 1  # takes the value's entry, so that the key's counts stay consistent with its tables


def delete_own_states(step: Step) -> None:
    profiles = step.context.checkpoint.learner_set.derived.profiles
    step.context.change_set.deletes[Table.PROFILES] += [
        profile.key_prefix + step.erased.text for profile in profiles if profile.by == [step.erased.feature]
    ]


def erase_profile_keys(step: Step) -> list[int] | None:
    """Scan the expiry queues, which list every stored key, also of profiles that have left the spec."""
    profiles = {
        profile.key_prefix: profile for profile in step.context.checkpoint.learner_set.derived.profiles
    }
    feature = step.erased.feature

    def edit_keys(prefix: str, keys: list[str]) -> dict[str, None]:
        if (profile := profiles.get(prefix)) and feature in profile.distinct:
            _erase_distinct_value(step, keys)
            return {}
        return _delete_states(step, [key for key in keys if _has_value(step, profile, key[len(prefix) :])])

    unrelated_prefixes = [prefix for prefix in profiles if feature not in profiles[prefix].category_inputs]
    return ProfileExpiries(step.context.store).edit_keys(
        step.erasure.cursor, KEYS_PER_STEP, edit_keys, step.context.change_set, unrelated_prefixes
    )


def _has_value(step: Step, profile: Profile | None, key_text: str) -> bool:
    """The columns of a profile that has left the spec are unknown, so any part of its key can match."""
    if profile and len(profile.by) == 1:
        return key_text == step.erased.text
    if step.erased.text not in key_text and "\\" not in key_text:
        return False
    if not profile:
        return step.erased.text in (key_text, *split_key_parts(key_text))
    return split_key_parts(key_text)[profile.by.index(step.erased.feature)] == step.erased.text


def _delete_states(step: Step, keys: list[str]) -> dict[str, None]:
    """Return the keys to remove from the queue. A state that began after the first step is kept."""
    states = decode_states(step.context.store.get_values(Table.PROFILES, keys), get_state_width(0, 0))
    is_old = split_columns(states, 0, 0).first_rank <= step.erasure.event_count
    deleted_keys = [keys[index] for index in np.flatnonzero(is_old)]
    step.context.change_set.deletes[Table.PROFILES] += deleted_keys
    return dict.fromkeys(deleted_keys)


def _erase_distinct_value(step: Step, keys: list[str]) -> None:
    stored_states = step.context.store.get_values(Table.PROFILES, keys)
    tags = decode_states(stored_states, LAYOUT_TAG_COLUMN + 1)[:, LAYOUT_TAG_COLUMN]
    block, value_hash = Block("distinct", (step.erased.feature,)), hash_key(step.erased.text)
    for tag in set(tags.tolist()) - {0}:
        (encoded_layout,) = step.context.store.get_values(Table.STATE, [f"layout:{int(tag)}"])
        if block not in (layout := Layout.decode(encoded_layout or b"")).blocks:
            continue
        indices = np.flatnonzero(tags == tag)
        states = decode_states([stored_states[index] for index in indices.tolist()], layout.width)
        entries = layout.split_blocks(states.view(np.int64))[block][:, -2 * TABLE_SIZE :]
        is_erased = entries & MAX_HASH == value_hash
        entries[is_erased] += ERASED_HASH - value_hash
        if (is_changed := is_erased.any(axis=1)).any():
            changed_keys = [keys[index] for index in indices[is_changed]]
            encoded_states = encode_states(states[is_changed])
            step.context.change_set.writes[Table.PROFILES] |= zip(changed_keys, encoded_states, strict=True)
