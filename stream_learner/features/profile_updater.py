"""Loads the states of a batch's keys, applies the batch's updates to them, and encodes them again."""

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from stream_learner.features.aggregates.distinct_values import DISTINCT_VALUES
from stream_learner.features.aggregates.kernel import apply_updates
from stream_learner.features.aggregates.state import LAYOUT_TAG_COLUMN, decode_states, encode_states
from stream_learner.features.profile_keys import KeyColumn, find_keys
from stream_learner.features.profile_layouts import Layout
from stream_learner.features.profiles import Profile
from stream_learner.features.rows import FeatureRows
from stream_learner.features.values import FeatureName


class ProfileChanges(Struct):
    states: dict[str, bytes]  # by storage key
    new_keys: dict[str, list[str]]  # the storage keys that had no state before, by key prefix


class ProfileUpdater:
    """Reads rows whose numeric features are `input_names`, and writes a matrix of `output_names`.

    `get_layout` takes the tag of a state that was stored before its profile was edited.
    """

    def __init__(
        self,
        profiles: Sequence[Profile],
        input_names: Sequence[FeatureName],
        output_names: Sequence[FeatureName],
        get_layout: Callable[[int], Layout],
    ) -> None:
        self._profiles, self._get_layout = profiles, get_layout
        self._plans = [profile.build_plan(input_names, output_names) for profile in profiles]
        self._distinct_names = [
            [block.inputs[0] for block in profile.layout.blocks if block.type is DISTINCT_VALUES]
            for profile in profiles
        ]
        names = itertools.chain(*(profile.by for profile in profiles), *self._distinct_names)
        self._columns = {name: KeyColumn(name) for name in names}

    def update_profiles(
        self,
        rows: FeatureRows,
        updates: np.ndarray,
        output: np.ndarray,
        get_states: Callable[[list[str]], Sequence[bytes | None]],
    ) -> ProfileChanges:
        """Apply `updates`, an array of EVENT_UPDATE. `get_states` is called once, with every storage key."""
        if rows.non_numeric:
            categories = list(map(rows.non_numeric.__getitem__, updates["row_index"].tolist()))
        else:
            categories = [{}] * len(updates)
        texts = {name: column.get_texts(categories) for name, column in self._columns.items()}
        all_keys, profile_keys = [], []
        for profile in self._profiles:
            key_texts, key_indices = find_keys([texts[name] for name in profile.by])
            all_keys += (keys := [profile.key_prefix + text for text in key_texts])
            profile_keys.append((keys, key_indices))
        all_states, changes, stop = get_states(all_keys), ProfileChanges({}, {}), 0
        for profile, plan, distinct_names, (keys, key_indices) in zip(
            self._profiles, self._plans, self._distinct_names, profile_keys, strict=True
        ):
            stored_states = all_states[stop : (stop := stop + len(keys))]
            states = self._load_states(profile, stored_states)
            hashes = [self._columns[name].get_hashes(texts[name]) for name in distinct_names]
            codes = np.array([key_indices, *hashes], np.int64)
            apply_updates(plan, states, updates, codes, rows.numeric_values, output)
            # A label for an unknown key leaves its state empty, and an empty state is not stored.
            encoded = encode_states(states)
            changes.states.update(itertools.compress(zip(keys, encoded, strict=True), encoded))
            if None in stored_states:
                unknown_keys = itertools.compress(keys, map(operator.not_, stored_states))
                if new_keys := list(filter(changes.states.__contains__, unknown_keys)):
                    changes.new_keys[profile.key_prefix] = new_keys
        return changes

    def _load_states(self, profile: Profile, stored_states: Sequence[bytes | None]) -> np.ndarray:
        """Decode `stored_states`, converting those that were stored in another layout."""
        states = decode_states(stored_states, profile.layout.width)
        tags = states[:, LAYOUT_TAG_COLUMN]
        for tag in set(tags.tolist()) - {0, profile.tag}:
            indices = np.flatnonzero(tags == tag).tolist()
            old_states = [stored_states[index] for index in indices]
            states[indices] = profile.layout.convert_states(old_states, self._get_layout(int(tag)))
            tags[indices] = profile.tag
        return states
