import math

import pytest

from stream_learner import Grid
from stream_learner.errors import InvalidInput


@pytest.mark.parametrize(
    "build_grid",
    [
        lambda: Grid({"a": [math.nan]}),
        lambda: Grid({"a": [1]}, {"a": [1]}),
        lambda: Grid(values={"a": [""]}),
        lambda: Grid(values={"a": "US"}),
        lambda: Grid({"a": [1]}, paired={"a": [2]}),
        lambda: Grid().conjunctions(-1),
        lambda: Grid.from_sample([]),
        lambda: Grid.from_sample([({"a": 1}, True)]),
    ],
)
def test_invalid_grid_is_rejected(build_grid):
    with pytest.raises(InvalidInput):
        build_grid()
