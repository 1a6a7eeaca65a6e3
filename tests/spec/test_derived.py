import pytest

from stream_learner.errors import SpecError
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import load_spec


def make_spec(feature_name, **keys):
    profile = {"name": "card", "by": ["card_id"], "numbers": ["amount"], "half_lives": ["1h", "7d"]}
    learner = {"name": "served", "kind": "weighted_majority", "rules": ["False", f"{feature_name} > 2"]}
    return load_spec({"unlabelled": "drop", "profiles": [profile], "learners": [learner], **keys})


@pytest.mark.parametrize(
    "suffix",
    [
        *("count_2h", "count_1w", "count_1hr", "count_1H", "count_60m", "count1h", "count", "count_hour"),
        *("fee_mean_1h", "amount_ratio", "amount_avg_1h", "since_lst", "streaks", "shop_distinct_1h"),
    ],
)
def test_undefined_profile_feature_is_rejected_by_name(suffix):
    with pytest.raises(SpecError, match=f"has no feature 'card.{suffix}'"):
        LearnerSet(make_spec(f"card.{suffix}"))


@pytest.mark.parametrize("name", ["card.country", "card.last4", "card.counter", "shop.count_1w"])
def test_nested_input_feature_is_accepted(name):
    assert name in LearnerSet(make_spec(name)).input_features


def test_declared_feature_may_resemble_a_profile_feature():
    spec = make_spec("card.count", features={"card.count": {"cuts": [1]}})
    assert "card.count" in LearnerSet(spec).input_features


def test_stored_spec_with_undefined_profile_feature_loads():
    assert "card.count_1w" in LearnerSet(make_spec("card.count_1w"), check_limits=False).input_features
