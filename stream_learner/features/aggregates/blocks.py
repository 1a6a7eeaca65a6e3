"""The interface of the optional blocks of a key's state. Blocks read events, and no labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_learner.jit import inline_function

NO_KEY = -1
HISTORY_CODE, LOCATION_CODE, DISTINCT_CODE = range(3)


class BlockType(NamedTuple):
    code: int  # selects the function that the profile kernel calls for each event
    list_features: Callable[[str, list[str]], list[str]]  # takes the column name and the half-lives
    get_width: Callable[[int], int]  # takes the number of half-lives


@inline_function
def compute_decay(elapsed: float, half_life: float) -> float:
    return float(np.exp2(-max(elapsed, 0.0) / half_life))
