"""Find-S and Halving."""

import itertools

import pytest

from stream_learner import FindS, Grid, Halving
from tests.reference.learners import GRID_CUTS, GRID_VALUES, generate_examples
from tests.support.learners import ENJOY_SPORT_EXAMPLES, ENJOY_SPORT_VALUES


@pytest.mark.parametrize("grid", [None, Grid(values=ENJOY_SPORT_VALUES)])
def test_find_s_on_enjoy_sport(grid):
    model = FindS(grid)
    for x, y in ENJOY_SPORT_EXAMPLES:
        model.learn_one(x, y)
    assert model.hypothesis == "sky == 'sunny' and air == 'warm' and wind == 'strong'"
    assert (model.mistakes, model.bound) == (3, 7)


def test_halving_on_enjoy_sport():
    model, survivor_counts = Halving(Grid(values=ENJOY_SPORT_VALUES).conjunctions(6)), []
    for x, y in ENJOY_SPORT_EXAMPLES:
        survivor_counts.append(len(model.survivors))
        model.learn_one(x, y)
    assert [*survivor_counts, len(model.survivors)] == [973, 64, 32, 28, 6]
    assert (model.mistakes, model.bound) == (3, 9)
    assert model.predict_proba_one(ENJOY_SPORT_EXAMPLES[0][0] | {"wind": "light"}) == {False: 0.5, True: 0.5}


@pytest.mark.parametrize("make_model", [FindS, lambda restart: Halving(["a == 1", "True"], restart)])
def test_contradiction_causes_restart_or_removes_bound(make_model):
    restarting, textbook = make_model(restart=True), make_model(restart=False)
    for model, y in itertools.product([restarting, textbook], [True, False]):
        model.learn_one({"a": 1}, y)
    contradiction = restarting.contradiction
    assert (restarting.restarts, contradiction.x, contradiction.y) == (1, {"a": 1}, False)
    assert restarting.mistakes <= restarting.bound
    assert (textbook.restarts, textbook.bound, textbook.contradiction) == (0, None, contradiction)


@pytest.mark.parametrize("labels_per_prediction", [1, 7, 8, 100])
def test_contradiction_is_stored_however_many_examples_follow(labels_per_prediction):
    for contradiction_index in range(1, 18):
        model = Halving(["a == 1", "True"])
        for index in range(40):
            if index % labels_per_prediction == 0:
                model.predict_one({})
            model.learn_one({"a": 1, "index": index}, index != contradiction_index)
        assert model.contradiction.x == {"a": 1, "index": contradiction_index}


@pytest.mark.parametrize("grid", [None, Grid(GRID_CUTS, GRID_VALUES)])
def test_find_s_hypothesis_is_a_rule_with_the_same_predictions(grid):
    model, test_rows = FindS(grid), [x for x, _ in generate_examples(5, 60)]
    for x, y in generate_examples(4, 120):
        model.learn_one(x, y)
        rule_model, rows = Halving([model.hypothesis]), [x, *test_rows]
        assert [rule_model.predict_one(row) for row in rows] == [model.predict_one(row) for row in rows]


@pytest.mark.parametrize("digit_count", [309, 5000])
def test_find_s_accepts_a_category_of_many_digits(digit_count):
    x = {"code": "9" * digit_count}
    for model in (FindS(), FindS(Grid(values={"code": [x["code"]]}))):
        model.learn_one(x, True)
        assert Halving([model.explain()["hypothesis"]]).predict_one(x) is model.predict_one(x) is True


@pytest.mark.parametrize("grid", [None, Grid(values={"c": ["x"], "d": ["y"]})])
def test_find_s_debug_one_lists_unsatisfied_literals(grid):
    model = FindS(grid)
    model.learn_one({"c": "x", "d": "y"}, True)
    assert model.debug_one({"c": "x"}).splitlines()[2:] == ["Not satisfied: d == 'y'"]
