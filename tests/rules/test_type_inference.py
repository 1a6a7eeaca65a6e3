import pytest

from stream_learner import Grid
from stream_learner.errors import FeatureError, RuleError
from stream_learner.experts.pool import Pool


def test_grid_determines_feature_type():
    grid = Grid({"amount": [1]}, {"mcc": [5411], "online": [True]})
    with pytest.raises(RuleError, match="the grid makes it a category"):
        Pool([grid.conjunctions(0), "mcc > 5"]).compute_votes([])
    pool = Pool([grid.conjunctions(0), "amount == 2", "online"])
    assert pool.compute_votes([{"amount": "2.00", "online": "true"}]).tolist() == [[False, True, True, True]]
    with pytest.raises(FeatureError):
        pool.compute_votes([{"amount": "two"}])
