"""Upgrades the pickled state of a `Grid`.

`Conjunctions`, `Chain` and `Pool` need no upgrade: formats 1 and 2 pickled them as constructor calls with
positional arguments, so the order of those parameters must not change.
"""

from typing import Any


def upgrade_grid_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return `state` in the current format. Format 1 had no "paired" key, and paired every test."""
    return {"paired": {}} | state
