"""Saved state identifies experts by id, so it can be loaded into a pool with another order or membership."""

from typing import Any

import numpy as np

from stream_learner.rules.hashing import find_id_indices

type SavedState = dict[str, Any]  # plain values and bytes, so that a snapshot needs no pickle


class ExpertIndexMap:
    """Maps each expert of a pool to its column in saved arrays. `saved_indices` is -1 for a new expert."""

    def __init__(self, expert_ids: np.ndarray, saved_ids: np.ndarray) -> None:
        is_identical = np.array_equal(expert_ids, saved_ids)
        self.saved_count = len(saved_ids)
        self.saved_indices = (
            np.arange(len(saved_ids)) if is_identical else find_id_indices(expert_ids, saved_ids)
        )
        self.is_new = self.saved_indices < 0
        self.new_count = int(self.is_new.sum())
        self.is_edited = self.new_count > 0 or len(expert_ids) != len(saved_ids)

    def find_retained_minimum(self, saved_values: np.ndarray) -> int:
        """Return the argmin of `saved_values` over the retained experts, or over all if none is retained."""
        retained = self.saved_indices[~self.is_new]
        return int(retained[saved_values[retained].argmin()] if len(retained) else saved_values.argmin())

    def load_array(self, target: np.ndarray, data: bytes, template_index: int) -> None:
        """Copy saved columns into `target`. Each new expert gets the saved column `template_index`."""
        saved_array = np.frombuffer(data, target.dtype).reshape(-1, self.saved_count)
        target[...] = saved_array[:, np.where(self.is_new, template_index, self.saved_indices)]


def decode_expert_indices(saved_ids: bytes, expert_ids: np.ndarray) -> np.ndarray:
    """Return the index in `expert_ids` of each saved id."""
    return find_id_indices(np.frombuffer(saved_ids, np.uint64), expert_ids)
