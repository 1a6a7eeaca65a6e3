import functools
import itertools
import math
import random

import pytest
from river import linear_model

from stream_learner import FindS, Grid, Halving, WeightedMajority, theory
from stream_learner.errors import InvalidInput
from stream_learner.theory import ConceptClass
from tests.support.learners import ENJOY_SPORT_VALUES


def list_instances(values):
    return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]


def make_boolean_conjunctions(count):
    values = {f"x{index}": [0, 1] for index in range(count)}
    return Grid(values=values).conjunctions(count), list_instances(values)


POINTS = [{"a": a} for a in range(8)]
KNOWN_CLASSES = {
    "thresholds": ([f"a > {a}" for a in range(8)], POINTS, (1, 3)),
    "singletons": ([f"a == {a}" for a in range(8)], POINTS, (1, 1)),
    "conjunctions": (*make_boolean_conjunctions(2), (2, 3)),
}


def generate_table(seed):
    rng = random.Random(seed)
    width, density = rng.randint(1, 6), rng.uniform(0.15, 0.7)
    return [
        "".join(str(int(rng.random() < density)) for _ in range(width)) for _ in range(rng.randint(1, 20))
    ]


def is_shattered(table, indices):
    return len({tuple(row[index] for index in indices) for row in table}) == 2 ** len(indices)


@functools.cache
def compute_game_value(table, get_predictions):
    """Return the minimax mistake count of a learner restricted to the labels from `get_predictions`."""
    values = [0]
    for index in range(len(table[0])):
        rows_by_label = [tuple(row for row in table if row[index] == y) for y in "01"]
        if all(rows_by_label):
            values.append(
                min(
                    max(
                        (y != prediction) + compute_game_value(rows_by_label[y], get_predictions)
                        for y in (0, 1)
                    )
                    for prediction in get_predictions(*rows_by_label)
                )
            )
    return max(values)


def get_both_labels(negative_rows, positive_rows):
    return [0, 1]


def get_majority_label(negative_rows, positive_rows):
    return [len(positive_rows) > len(negative_rows)]


def test_dimensions_match_brute_force():
    for seed in range(400):
        table = tuple(generate_table(seed))
        concepts, indices = ConceptClass.from_table(table), range(len(table[0]))
        subsets = [
            subset
            for subset_size in range(len(indices) + 1)
            for subset in itertools.combinations(indices, subset_size)
        ]
        assert [concepts.shatters(subset) for subset in subsets] == [
            is_shattered(table, subset) for subset in subsets
        ]
        dimensions = concepts.dimensions()
        assert (
            dimensions.vc
            == len(set(dimensions.shattered))
            == max(len(subset) for subset in subsets if is_shattered(table, subset))
        )
        assert is_shattered(table, dimensions.shattered)
        assert (dimensions.optimal, dimensions.halving) == (
            compute_game_value(table, get_both_labels),
            compute_game_value(table, get_majority_label),
        )
        assert (
            dimensions.vc
            <= dimensions.optimal
            <= dimensions.halving
            <= dimensions.log2_size
            == math.log2(len(table))
        )


def test_halving_is_not_always_optimal():
    """Five singletons form the majority, and after one mistake the version space is a power set."""
    table = [f"0{'0' * index}1{'0' * (4 - index)}" for index in range(5)] + [
        "100000",
        "101000",
        "110000",
        "111000",
    ]
    dimensions = ConceptClass.from_table(table).dimensions()
    assert (dimensions.optimal, dimensions.halving) == (2, 3)
    model = Halving([lambda x, row=row: row[x["index"]] == "1" for row in table])
    for index in range(3):
        model.learn_one({"index": index}, True)
    assert (model.mistakes, model.restarts) == (3, 0)


@pytest.mark.parametrize("name", KNOWN_CLASSES)
def test_dimensions_of_known_classes(name):
    pool, instances, expected = KNOWN_CLASSES[name]
    concepts = ConceptClass.of(pool, instances)
    assert (concepts.vc_dimension(), concepts.optimal_mistake_bound()) == expected
    assert ConceptClass.of(pool, concepts.shattered_set()).shatters()
    assert not concepts.shatters()


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_closed_forms_match_the_search(count):
    conjunctions = ConceptClass.of(*make_boolean_conjunctions(count))
    assert (conjunctions.size, conjunctions.vc_dimension()) == (
        3**count + 1,
        theory.vc_of_conjunctions(count),
    )
    assert conjunctions.optimal_mistake_bound() == theory.find_s_bound(count)
    power_set = ConceptClass.from_table([f"{index:0{count}b}" for index in range(2**count)]).dimensions()
    assert power_set.vc == power_set.optimal == power_set.halving == theory.vc_of_power_set(count)
    unions = [row for index in range(2**9) if f"0{(row := f'{index:09b}')}".count("01") <= count]
    assert ConceptClass.from_table(unions).vc_dimension() == theory.vc_of_intervals(count)


def test_half_plane_dimension_matches_the_search():
    weights = itertools.product(range(-2, 3), range(-2, 3), range(-4, 5))
    lines = [f"{a_weight} * a + {b_weight} * b > {offset}" for a_weight, b_weight, offset in weights]
    plane = ConceptClass.of(lines, list_instances({"a": range(3), "b": range(3)}))
    assert plane.vc_dimension() == theory.vc_of_half_spaces(2)


def test_large_class_needs_no_deep_recursion():
    singletons = ConceptClass.from_table([f"{1 << index:01100b}" for index in range(1100)]).dimensions()
    assert (singletons.vc, singletons.optimal, singletons.halving) == (1, 1, 1)


@pytest.mark.parametrize("search", ["vc_dimension", "optimal_mistake_bound", "halving_worst_case"])
def test_search_stops_at_max_steps(search):
    concepts = ConceptClass.of(
        Grid(values=ENJOY_SPORT_VALUES).conjunctions(6), list_instances(ENJOY_SPORT_VALUES), 500
    )
    with pytest.raises(InvalidInput, match="limit of 500 steps"):
        getattr(concepts, search)()


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: ConceptClass.from_table([]), "at least one"),
        (lambda: ConceptClass.from_table(["01", "1"]), "one length"),
        (lambda: ConceptClass.from_table(["0_1"]), "0 and 1"),
        (lambda: ConceptClass.from_table("01"), "strings"),
        (lambda: ConceptClass.from_table(["01"]).shatters([2]), "position"),
        (lambda: ConceptClass.of(["True"], itertools.repeat({})), "more instances"),
        (lambda: ConceptClass.of(["True"] * 1000, [{}] * 30_000), "20,000,000 votes"),
        (lambda: ConceptClass.of(["True"], [3]), "dict of features"),
        (lambda: theory.find_s_adversary(10**18), "at most"),
    ],
)
def test_invalid_classes_are_rejected(invalid_call, message):
    with pytest.raises(InvalidInput, match=message):
        invalid_call()


@pytest.mark.parametrize("attributes", [0, 1, 12, Grid({"a": [0, 5], "b": []}, {"c": ["x", "y"], "d": []})])
def test_adversary_forces_find_s_to_its_bound(attributes):
    model = FindS(attributes if isinstance(attributes, Grid) else None)
    for x, y in theory.find_s_adversary(attributes):
        model.learn_one(x, y)
    assert model.labelled == model.mistakes == model.bound
    assert (model.hypothesis, model.restarts) == ("True", 0)


@pytest.mark.parametrize("name", KNOWN_CLASSES)
@pytest.mark.parametrize(
    "create_model",
    [Halving, WeightedMajority, lambda _: FindS(), lambda _: linear_model.LogisticRegression()],
)
def test_adversary_forces_any_learner_to_the_optimal_bound(name, create_model):
    pool, instances, (_, optimal) = KNOWN_CLASSES[name]
    examples = theory.force_mistakes(ConceptClass.of(pool, instances), create_model(pool))
    assert len(examples) == optimal and theory.version_space(pool, examples)
    model = create_model(pool)
    for x, y in examples:
        assert model.predict_one(x) != y
        model.learn_one(x, y)
