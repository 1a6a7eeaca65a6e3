import pytest

from stream_learner import WeightedMajority
from stream_learner.spec.default import build_default_spec


@pytest.mark.parametrize(("boosted_mistakes", "expected_mistakes"), [(60, 60), (500, 81)])
def test_served_vote_leaves_boosted_only_after_a_lasting_lead(boosted_mistakes, expected_mistakes):
    document, _ = build_default_spec([{"amount": index * 1.5} for index in range(50)], unlabelled="negative")
    vote = document["learners"][-1]
    model = WeightedMajority([*vote["advisers"], *vote["rules"]], vote["beta"], head_start=vote["head_start"])
    for _ in range(boosted_mistakes):
        model.learn_one(dict.fromkeys(vote["advisers"], False) | {"linear": True}, True)
    assert model.mistakes == expected_mistakes
