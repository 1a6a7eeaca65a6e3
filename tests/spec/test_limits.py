"""A spec that exceeds a limit is rejected before any learner is built."""

import pytest

from stream_learner.errors import SpecError
from stream_learner.spec import limits
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import load_spec
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_TRUE, make_spec
from tests.support.traffic import generate_delayed_labels

WIDE_GRID = {f"v{index}": {"cuts": list(range(23))} for index in range(30)}
LOGISTIC_STEP = {"class": "linear_model.LogisticRegression"}


def make_step(name, **params):
    return {"class": name, "params": params}


def make_river_spec(*steps):
    return make_spec([{"name": "model", "kind": "river", "steps": list(steps)}])


def make_nested_ensemble(depth):
    return (
        make_step("ensemble.BaggingClassifier", model=make_nested_ensemble(depth - 1))
        if depth
        else LOGISTIC_STEP
    )


@pytest.mark.parametrize(
    ("document", "expected_text"),
    [
        (make_river_spec(make_step("forest.ARFClassifier", n_models=10**9)), "River models"),
        (make_river_spec(make_step("forest.ARFClassifier", n_models=10**400)), "River models"),
        (make_river_spec(make_step("forest.ARFClassifier", lambda_value=1e9)), "River models"),
        (make_river_spec(make_step("forest.AMFClassifier", n_estimators=5000)), "River models"),
        (make_river_spec(make_nested_ensemble(9)), "River models"),
        (
            make_river_spec(
                make_step("imblearn.RandomOverSampler", classifier=LOGISTIC_STEP, desired_dist={"1": 1e-9})
            ),
            "River",
        ),
        (
            make_river_spec(make_step("feature_extraction.RBFSampler", n_components=10**8), LOGISTIC_STEP),
            "River models",
        ),
        (
            make_river_spec(make_step("feature_extraction.PolynomialExtender", degree=500), LOGISTIC_STEP),
            "degree",
        ),
        (make_river_spec(*[make_step("feature_extraction.PolynomialExtender")] * 4, LOGISTIC_STEP), "terms"),
        (
            make_river_spec(
                make_step("tree.LASTClassifier", splitter=make_step("tree.splitter.X", n_splits=10**9))
            ),
            "n_splits",
        ),
        (
            make_spec(
                [{"name": f"w{index}", "kind": "winnow", "conjunctions": 2} for index in range(16)],
                features=WIDE_GRID,
            ),
            "experts",
        ),
        (make_spec([ALWAYS_TRUE | {"rules": ["a > 1"] * 100_001}]), "100,001 rules"),
        (make_spec([ALWAYS_TRUE | {"rules": ["a > 1" + " " * 90_000] * 60}]), "characters"),
        (
            make_spec([ALWAYS_TRUE], features={f"v{index}": {"cuts": []} for index in range(10_001)}),
            "features",
        ),
    ],
)
def test_spec_over_a_limit_is_rejected_before_building(document, expected_text, monkeypatch):
    monkeypatch.delattr(LearnerSet, "_build_learner")
    with pytest.raises(SpecError, match=f"{expected_text}.*the limit is"):
        LearnerSet(load_spec(document))


def test_large_forest_is_accepted():
    assert LearnerSet(load_spec(make_river_spec(make_step("forest.ARFClassifier", n_models=300)))).learners


def test_stored_spec_loads_after_a_limit_is_lowered(monkeypatch):
    harness = EngineHarness(make_spec())
    monkeypatch.setattr(limits, "MAX_EXPERTS", 1)
    harness.reload()
    assert harness.send(*generate_delayed_labels(0, 10)).metrics["labelled"] == 10
