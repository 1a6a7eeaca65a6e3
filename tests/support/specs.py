"""Specs over the features of `generate_examples`."""

from tests.reference.learners import GRID_CUTS, GRID_VALUES

FEATURES = {name: {"cuts": cuts} for name, cuts in GRID_CUTS.items()} | {"c": {"values": GRID_VALUES["c"]}}
POOL_LEARNERS = [
    {"name": "find_s", "kind": "find_s"},
    *(
        {"name": kind, "kind": kind, "conjunctions": 2}
        for kind in ("halving", "fixed_share", "winnow", "weighted_majority")
    ),
]
LOGISTIC = {"name": "logistic", "kind": "river", "steps": [{"class": "linear_model.LogisticRegression"}]}
ALWAYS_TRUE = {"name": "true", "kind": "weighted_majority", "rules": ["True"]}
ALWAYS_FALSE = {"name": "false", "kind": "weighted_majority", "rules": ["False"]}
ALL_LEARNERS = [
    *POOL_LEARNERS,
    LOGISTIC,
    {"name": "costs", "kind": "weighted_majority", "conjunctions": 1, "costs": {"false_negative": 3}},
    {"name": "overall", "kind": "weighted_majority", "advisers": ["winnow", "logistic"], "rules": ["False"]},
]


def make_spec(learners=POOL_LEARNERS, **settings):
    return {"unlabelled": "drop", "features": FEATURES, "learners": learners} | settings


def make_profiled_spec(**settings):
    """Return a spec with every kind of learner and two profiles. The keys of "many" often expire."""
    profiles = [
        {"name": "few", "by": ["c"], "numbers": ["a"], "half_lives": ["5ms", "1s"]},
        {"name": "many", "by": ["c", "card"], "half_lives": ["1ms"]},
    ]
    models = [{"name": kind, "kind": kind} for kind in ("linear", "boosted")]
    rules = ["few.streak > 1", "few.positive_rate_5ms > 0.3", "many.since_last < 0.1", "many.count_1ms > 0"]
    top = {"name": "top", "kind": "fixed_share", "advisers": ["linear", "boosted"], "rules": rules}
    return make_spec([*ALL_LEARNERS, *models, top], profiles=profiles, **settings)


def make_changed_spec(document):
    """Return `document` with one learner removed, one added, and another served."""
    learners = [*document["learners"][1:], {"name": "new", "kind": "find_s"}]
    return document | {"learners": learners, "serve": "boosted"}
