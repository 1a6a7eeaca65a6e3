import math
import pickle

import msgspec
import numpy as np
import pytest
from river import linear_model

from stream_learner import FindS, Grid, Halving, theory
from stream_learner.errors import InvalidInput
from stream_learner.experts.pool import Adviser, Pool

# A hard case: the target is False, and each other hypothesis is wrong on a different tenth of the points.
POINTS = [{"a": a} for a in range(10)]
RULES = ["False", *(f"a == {a}" for a in range(10))]


def train_model(model, labels):
    for y in labels:
        model.learn_one({"a": 1}, y)
    return model


def test_sample_size_keeps_the_simulated_failure_rate_below_delta():
    rng, votes = np.random.default_rng(0), Pool(RULES).compute_votes(POINTS)
    is_above_epsilon = np.array(theory.true_errors(RULES, "False", POINTS)) >= 0.1

    def simulate_failure_rate(examples):
        survives = ~votes[rng.integers(10, size=(10_000, examples))].any(axis=1)
        return (survives & is_above_epsilon).any(axis=1).mean()

    examples = theory.sample_size(len(RULES), epsilon=0.1, delta=0.05)
    assert simulate_failure_rate(examples) < 0.05 < simulate_failure_rate(examples * 4 // 5)


def test_agnostic_sample_size_keeps_the_simulated_failure_rate_below_delta():
    examples = theory.agnostic_sample_size(50, epsilon=0.1, delta=0.05)
    training_errors = np.random.default_rng(0).binomial(examples, 0.5, (10_000, 50)) / examples
    assert 0 < (training_errors + 0.1 < 0.5).any(axis=1).mean() < 0.05


@pytest.mark.parametrize("prototype", [Halving(RULES[1:]), FindS()], ids=["halving", "find_s"])
def test_pac_statements_hold_at_all_times_on_simulated_streams(prototype):
    """Neither class contains the target, so both learners restart, and any statement could be false."""
    target = "a < 2"
    rules = [*RULES, "True"]
    errors = dict(zip(rules, theory.true_errors(rules, target, POINTS), strict=True))
    rng, failure_count, statement_count, run_count = np.random.default_rng(0), 0, 0, 200
    for _ in range(run_count):
        model, failed = prototype.clone(), False
        for a in rng.integers(10, size=80).tolist():
            model.learn_one({"a": a}, a < 2)
            if statement := model.pac(delta=0.2):
                subjects = model.survivors if isinstance(model, Halving) else [model.hypothesis]
                failed |= any(errors[rule] > statement.epsilon for rule in subjects)
                statement_count += 1
        failure_count += failed
    assert statement_count > run_count and failure_count < 0.2 * run_count


def test_halving_counts_examples_from_its_last_restart():
    model = train_model(Halving(["True", "False"]), [True] * 20)
    assert model.pac().epsilon == pytest.approx(math.log(2 * 1 * 2 / 0.05) / 20)
    assert train_model(model, [False]).pac() is None
    statement = train_model(model, [False] * 30).pac(delta=0.01)
    assert (statement.examples, statement.delta) == (30, 0.01)
    assert statement.epsilon == pytest.approx(math.log(2 * 2 * 3 / 0.01) / 30)


@pytest.mark.parametrize("grid", [None, Grid(values={"a": [1]})])
def test_find_s_counts_hypotheses_across_restarts(grid):
    model = train_model(FindS(grid), [True, False, True] + [True] * 40)
    assert model.pac().examples == 40
    assert model.pac().epsilon == pytest.approx(math.log(4 * 5 / 0.05) / 40)


@pytest.mark.parametrize(
    "model",
    [
        FindS(),
        train_model(FindS(), [False] * 3),
        train_model(Halving(["True"], restart=False), [False] + [True] * 50),
        train_model(Halving(["False", linear_model.LogisticRegression()]), [False] * 50),
        Halving([Adviser("other")]),
    ],
    ids=["new", "too few examples", "refuted", "a member that learns", "an adviser"],
)
def test_pac_is_none_when_no_statement_holds(model):
    assert model.pac() is model.explain()["pac"] is None
    with pytest.raises(InvalidInput, match="delta"):
        model.pac(delta=0)


@pytest.mark.parametrize("prototype", [FindS(), Halving(RULES)], ids=["find_s", "halving"])
def test_pac_statement_is_in_explain_after_unpickling(prototype):
    model = train_model(prototype.clone(), [True] * 50)
    published = msgspec.to_builtins(pickle.loads(pickle.dumps(model)).explain())["pac"]
    assert published["epsilon"] == model.pac().epsilon
    assert "identically distributed" in published["assumption"]
