import math

import pytest

from stream_learner import theory

SPEC = """
unlabelled = "drop"
features = { amount = { cuts = [10, 50] }, country = { values = ["US"] } }
learners = [
    { name = "box", kind = "find_s" },
    { name = "pairs", kind = "halving", conjunctions = 2 },
    { name = "linear", kind = "river", steps = [{ class = "linear_model.LogisticRegression" }] },
    { name = "costed", kind = "weighted_majority", rules = ["True", "False"], costs.false_negative = 5 },
    { name = "overall", kind = "weighted_majority", advisers = ["pairs", "linear"] },
]
"""


@pytest.fixture
def spec_file(tmp_path):
    path = tmp_path / "spec.toml"
    path.write_text(SPEC)
    return path


def test_plan_gives_pool_sizes_bounds_and_sample_sizes(spec_file):
    learners = theory.plan(spec_file, epsilon=0.01, delta=0.1).learners
    assert [learner.experts for learner in learners.values()] == [None, 12, None, 2, 2]
    assert [learners[name].bound for name in ("box", "pairs", "linear")] == [5, 3, None]
    assert (learners["costed"].bound_on, learners["overall"].bound_on) == ("cost", "mistakes")
    for name, size in {"box": 8 * 4 + 1, "pairs": 12, "costed": 2}.items():
        assert learners[name].consistent == math.ceil(math.log(size / 0.1) / 0.01)
        assert learners[name].agnostic == math.ceil(math.log(size / 0.1) / 0.0002)
    assert learners["linear"].consistent is learners["overall"].consistent is None
