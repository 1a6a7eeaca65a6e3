import pickle

import pytest

from stream_learner import Grid
from stream_learner.experts.conjunctions import Chain, Conjunctions
from stream_learner.experts.pool import Adviser, Pool

GRID = Grid({"a": [1, 2]}, {"c": ["x"]}, paired={"a": [1]})
GRID_STATE = {"cuts": {"a": [1, 2]}, "values": {"c": ["x"]}, "paired": {"a": [1]}, "left_out": {}}
SOURCES = ["b > 0", Adviser("model"), GRID.conjunctions(2)]


class Reduction:
    """Pickles as the given `__reduce__` value, to reproduce the pickles of formats 1 and 2."""

    def __init__(self, *value):
        self.value = value

    def __reduce__(self):
        return self.value


@pytest.mark.parametrize(
    ("value", "expected_state"),
    [
        (GRID, GRID_STATE),
        (GRID.conjunctions(2), {"grid": GRID, "k": 2}),
        (Chain(SOURCES), {"sources": SOURCES}),
        (Pool(SOURCES), {"sources": SOURCES}),
    ],
)
def test_pickled_state_has_fixed_keys_and_round_trips(value, expected_state):
    assert value.__getstate__() == expected_state
    loaded = pickle.loads(pickle.dumps(value))
    assert (type(loaded), loaded) == (type(value), value)


@pytest.mark.parametrize("sequence_type", [Chain, Pool])
def test_format_2_constructor_calls_load(sequence_type):
    conjunctions = Reduction(Conjunctions, (Reduction(object.__new__, (Grid,), GRID_STATE), 2))
    loaded = pickle.loads(pickle.dumps(Reduction(sequence_type, (["b > 0", conjunctions],))))
    assert list(loaded) == ["b > 0", *GRID.conjunctions(2)]


def test_format_1_grid_pairs_every_test():
    state = {"cuts": {"a": [1, 2]}, "values": {}, "left_out": {"id": "reason"}}
    grid = pickle.loads(pickle.dumps(Reduction(object.__new__, (Grid,), state)))
    assert (grid, grid.left_out) == (Grid({"a": [1, 2]}), {"id": "reason"})
