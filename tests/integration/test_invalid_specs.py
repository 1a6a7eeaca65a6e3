"""An invalid spec raises a SpecError that names the cause, whether loading or building detects it."""

import pytest

from stream_learner.errors import SpecError
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import load_spec
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, LOGISTIC, POOL_LEARNERS, make_spec

RULE = {"name": "r", "when": "a > 1", "then": "block"}
PROFILE = {"name": "card", "by": ["card_id"], "numbers": ["amount"], "half_lives": ["1h", "1d"]}


@pytest.mark.parametrize(
    ("document", "expected_message"),
    [
        ({"learners": POOL_LEARNERS}, "chargebacks"),
        (make_spec(lable_window="1d"), "lable_window"),
        (make_spec(label_window="soon"), "label_window"),
        (make_spec(serve="nobody"), "nobody"),
        (make_spec(risk="nobody"), "risk: .*nobody"),
        (make_spec(review=1.5), "review"),
        (make_spec(holdout=1e-9), "holdout"),
        (make_spec(amount="c"), "amount"),
        (make_spec(rules=[RULE | {"when": "a >"}]), "rules: 'r'.*a >"),
        (make_spec(rules=[RULE | {"then": "ban"}]), r"rules\[0\].then"),
        (make_spec(rules=[RULE, RULE]), "duplicate rule name 'r'"),
        (make_spec([ALWAYS_TRUE | {"betta": 1}]), "betta"),
        (make_spec([ALWAYS_TRUE | {"beta": 1.5}]), "beta"),
        (make_spec([ALWAYS_TRUE | {"kind": "forest"}]), "the kinds are"),
        (make_spec([ALWAYS_TRUE | {"rules": ["a >"]}]), "a >"),
        (make_spec([ALWAYS_TRUE | {"advisers": ["false"]}, ALWAYS_FALSE]), "earlier learner"),
        (make_spec([ALWAYS_TRUE, ALWAYS_TRUE]), "duplicate learner name"),
        (make_spec([LOGISTIC | {"steps": [{"class": "os.system"}]}]), "os.system"),
        (make_spec(features={"a": {"cuts": ["x"]}}), "features.a"),
    ],
)
def test_spec_error_names_the_cause(document, expected_message):
    with pytest.raises(SpecError, match=expected_message):
        LearnerSet(load_spec(document))


def test_settle_cannot_exceed_the_label_window():
    with pytest.raises(SpecError, match="settle: 2d is longer than label_window"):
        load_spec(make_spec(label_window="1d", settle="2d"))


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"profiles": [PROFILE, PROFILE]}, "duplicate profile name"),
        ({"profiles": [PROFILE | {"half_lives": ["soon"]}]}, "'card': .*'soon'"),
        ({"profiles": [PROFILE | {"half_lives": ["1d"]}]}, "no feature 'card.count_1h'"),
        ({"profiles": [PROFILE | {"by": []}]}, "by"),
        ({"profiles": [PROFILE | {"numbers": ["card.streak"]}]}, "cannot read"),
        ({"features": {"card_id": {"cuts": [1]}}}, "the key .card_id. is a category"),
        ({"profiles": [], "learners": [{"name": "b", "kind": "boosted"}]}, "the grid is empty"),
    ],
)
def test_profile_error_names_the_cause(settings, expected_message):
    learners = [ALWAYS_TRUE | {"rules": ["card.count_1h > 1.5"]}]
    document = {"unlabelled": "drop", "profiles": [PROFILE], "learners": learners} | settings
    with pytest.raises(SpecError, match=expected_message):
        LearnerSet(load_spec(document))
