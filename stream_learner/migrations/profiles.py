"""Upgrades the pickled state of `Profile` and `Profiles`.

Format 2 pickled each object's attributes, with no format number. It pickled a `Layout` as its two constructor
arguments, which need no upgrade.
"""

from typing import Any

from stream_learner.errors import StateError
from stream_learner.migrations.versions import FORMAT_VERSION


def upgrade_profile_state(state: dict[str, Any]) -> dict[str, Any]:
    return _upgrade_state(state, {"_patience": "idle_timeout_ms", "features": "feature_names"})


def upgrade_transformer_state(state: dict[str, Any]) -> dict[str, Any]:
    renamed_keys = {
        "_profiles": "definitions",
        "_states": "states",
        "_clock": "watermark_ms",
        "_events": "event_count",
        "_next_sweep": "next_cleanup",
    }
    upgraded = _upgrade_state(state, renamed_keys)
    if "format" in state:
        return upgraded
    # Format 2 counted an event only when it was learnt, so none is pending.
    watermark_ms = upgraded["watermark_ms"]
    return upgraded | {
        "id": None,
        "max_pending": 100_000,
        "pending": {"events": {}, "evicted": None},
        "last_learnt": (0, watermark_ms),
        "last_time_ms": watermark_ms,
    }


def _upgrade_state(state: dict[str, Any], renamed_keys: dict[str, str]) -> dict[str, Any]:
    if "format" not in state:
        return {renamed_keys.get(key, key): value for key, value in state.items()}
    if state["format"] > FORMAT_VERSION:
        raise StateError(
            f"these profiles were saved in format {state['format']}, and this release reads formats up to "
            f"{FORMAT_VERSION}: upgrade stream-learner"
        )
    return state
