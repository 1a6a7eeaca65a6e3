"""Upgrades a learner's saved state, from a pickle or from a stream's snapshot."""

from typing import Any

import numpy as np

from stream_learner.errors import StateError
from stream_learner.migrations.versions import FORMAT_VERSION


def check_pickle_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StateError(
            f"this estimator was saved in format {version} by a newer release, and this release reads "
            f"formats up to {FORMAT_VERSION}: upgrade stream-learner"
        )


def upgrade_estimator_state(
    state: dict[str, Any], expert_ids: np.ndarray | None = None, max_cost: int = 1
) -> dict[str, Any]:
    """Return `state` in the current format. `expert_ids` is None for a learner without a pool.

    A state has no format number. Formats 2 and 3 are identical. Format 1 is recognised by "counters", an
    int64 array of all the scalars, and refers to experts by their index in the pool.
    """
    if "counters" not in state:
        return state
    state = dict(state)
    labelled, mistakes, last_mistake, *scalars = np.frombuffer(state.pop("counters"), np.int64).tolist()
    state |= {"labelled": labelled, "mistakes": mistakes, "last_mistake": last_mistake, "cost": mistakes}
    if expert_ids is None:
        return state
    expert_count = len(expert_ids)
    state |= {"experts": expert_ids.tobytes(), "edits": 0}
    # Format 1 did not measure dissent. The mistakes (or cost) so far keep the tight bound valid in its place.
    if "alive" in state:  # Find-S and Halving
        _, state["contradictions"], state["last_contradiction"], _ = scalars
        state["alive"] = expert_ids[np.frombuffer(state["alive"], np.uint32)].tobytes()
    elif "exponents" in state:  # Winnow
        state["positives"], rule_count, state["missed"], state["since_choice"], state["wait"] = scalars
        state["chosen"] = expert_ids[np.frombuffer(state["chosen"], np.uint32)[:rule_count]].tobytes()
    elif "paths" in state:  # Fixed Share. A path's cost is 2^24 for each mistake, plus its switch costs.
        path_costs, losses = (np.frombuffer(state[key], np.int64) for key in ("paths", "losses"))
        state["slips"] = np.minimum(path_costs >> 24, losses).tobytes()
        state |= {"dissent": mistakes, "first_experts": expert_count, "edited_at": 0, "stayed": 0}
    else:  # Weighted Majority
        _, state["cost"] = scalars
        state |= {"handicaps": bytes(8 * expert_count), "factors": np.ones(expert_count).tobytes()}
        state |= {"dissent": state["cost"] / max_cost, "first_weight": expert_count}
    return state
