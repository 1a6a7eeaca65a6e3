"""The tight bound, `head_start` and pool edits, against exact fractions, brute force and adversaries."""

import itertools
import math
import pickle
import random
from fractions import Fraction
from functools import partial

import pytest

from stream_learner import FindS, FixedShare, Grid, Halving, WeightedMajority, Winnow, theory
from stream_learner.errors import InvalidInput
from tests.reference.learners import GRID_CUTS, GRID_VALUES, generate_examples
from tests.support.learners import process_steps

FLAG_RULES = list("abcdefgh")  # each rule is the boolean feature of that name
MODEL_FACTORIES = {
    "default": WeightedMajority,
    "beta 0.1": partial(WeightedMajority, beta=0.1),
    "beta 0.9": partial(WeightedMajority, beta=0.9),
    "costs": partial(WeightedMajority, costs={"false_negative": "amount", "false_positive": 2, "max": 5}),
    "fixed_share": partial(FixedShare, alpha=0.05),
    "fixed_share, beta 0.1": partial(FixedShare, beta=0.1, alpha=0.001),
}
parametrize_classes = pytest.mark.parametrize("model_class", [WeightedMajority, FixedShare])
parametrize_factories = pytest.mark.parametrize("make_model", MODEL_FACTORIES.values(), ids=MODEL_FACTORIES)


def assert_bound_holds(model):
    loss = model.cost if isinstance(model, WeightedMajority) else model.mistakes
    assert loss <= model.bound == min(model.classical_bound, model.tight_bound)


def generate_features(rng):
    return {name: rng.random() < 0.5 for name in FLAG_RULES} | {"amount": rng.randrange(7)}


def get_weights(model):
    return {leader.name: leader.weight for leader in model.leaders(len(model.experts))}


def replace_pool(model, experts):
    new_model = model.clone({"experts": experts, "head_start": None})
    new_model.inherit(model)
    return new_model


@pytest.mark.parametrize("head_start", [None, {"a": 0.7}, {"a": 0.01, "b": 0.9}])
@pytest.mark.parametrize("alpha", [0, 0.125])
def test_scores_and_dissent_match_exact_fractions(alpha, head_start):
    beta, rng, listed_priors = Fraction(1, 4), random.Random(0), head_start or {}
    default_prior = (1 - sum(map(Fraction, listed_priors.values()))) / (5 - len(listed_priors))
    priors = {name: Fraction(listed_priors.get(name, default_prior)) for name in "abcde"}
    weights, losses, dissent_product = dict(priors), dict.fromkeys(priors, 0), Fraction(1)
    model = WeightedMajority(list(weights), 0.25, head_start=head_start)
    if alpha:
        model = FixedShare(list(weights), 0.25, alpha, head_start)
    for _ in range(40):
        x, y = generate_features(rng), rng.random() < 0.5
        positive_weight = sum(weight for name, weight in weights.items() if x[name])
        assert model.predict_proba_one(x)[True] == pytest.approx(positive_weight, abs=1e-12)
        model.learn_one(x, y)
        dissent_product *= 1 + (1 / beta - 1) * min(positive_weight, 1 - positive_weight)
        weights = {name: weight * beta ** (x[name] != y) for name, weight in weights.items()}
        scale = (1 - Fraction(alpha)) / sum(weights.values())
        weights = {name: weight * scale + Fraction(alpha) / 5 for name, weight in weights.items()}
        losses = {name: loss + (x[name] != y) for name, loss in losses.items()}
    assert model.dissent == pytest.approx(math.log(dissent_product, 4), rel=1e-9)
    assert get_weights(model) == pytest.approx(weights)
    if not alpha:
        total_losses = {name: losses[name] - math.log(priors[name], 4) for name in priors}
        assert model.tight_bound == pytest.approx(min(total_losses.values()) + model.dissent, rel=2e-6)
        assert model.best_loss == model.best_expert.mistakes == losses[min(priors, key=total_losses.get)]


@parametrize_factories
@pytest.mark.parametrize("head_start", [None, {"a": 0.8}])
def test_bound_holds_on_every_sequence_of_three_examples(make_model, head_start):
    model = make_model(["a", "b", "c"], head_start=head_start)
    # By symmetry, the votes and the label matter only up to swapping True and False, so "a" is fixed.
    examples = [
        ({"a": True, "b": b_vote, "c": c_vote, "amount": 4}, y)
        for b_vote, c_vote, y in itertools.product([0, 1], repeat=3)
    ]
    initial_state = model.dump_state()
    for sequence in itertools.product(examples, repeat=3):
        model.load_state(initial_state)
        for x, y in sequence:
            model.learn_one(x, y)
            assert_bound_holds(model)


@parametrize_factories
@pytest.mark.parametrize("seed", range(4))
def test_bound_holds_after_pool_edits_with_adversarial_labels(make_model, seed):
    rng = random.Random(seed)
    model = make_model(["a", "b", "c"], head_start={"b": 0.6} if seed % 2 else None)
    for _ in range(150):
        if rng.random() < 0.1:
            model = replace_pool(model, rng.sample(FLAG_RULES, rng.randint(1, 6)))
            assert_bound_holds(model)
        x = generate_features(rng)
        model.learn_one(x, not model.predict_one(x))
        assert_bound_holds(model)
        assert 0 <= model.best_loss <= model.tight_bound


@parametrize_classes
def test_tight_bound_is_nearly_reached_and_fails_without_dissent(model_class):
    """One expert is right at each step, in round-robin order, so each has fewer mistakes than the vote."""
    model = model_class(list("abc"))
    for step in range(300):
        model.learn_one({"abc"[step % 3]: True}, True)
    assert model.mistakes <= model.tight_bound < 1.2 * model.mistakes
    assert model.mistakes > model.tight_bound - model.dissent


@pytest.mark.parametrize("factory_name", [name for name in MODEL_FACTORIES if name != "costs"])
def test_bound_holds_against_the_optimal_adversary(factory_name):
    rules = [f"v > {threshold}" for threshold in range(16)]
    model = MODEL_FACTORIES[factory_name](rules)
    theory.force_mistakes(theory.ConceptClass.of(rules, [{"v": value} for value in range(16)]), model)
    assert model.mistakes == 4
    assert_bound_holds(model)


@parametrize_factories
def test_dissent_is_independent_of_the_label(make_model):
    rng, model = random.Random(1), make_model(FLAG_RULES)
    for _ in range(30):
        x, model_copy = generate_features(rng), pickle.loads(pickle.dumps(model))
        model.learn_one(x, y := rng.random() < 0.5)
        model_copy.learn_one(x, not y)
        assert model.dissent == model_copy.dissent > 0


@pytest.mark.parametrize("seed", range(12))
def test_fixed_share_bound_after_an_edit_matches_the_most_probable_sequence(seed):
    """A sequence can move from a retained expert to one of m new experts, with 1/4m of its weight."""
    rng, alpha, beta = random.Random(seed), 0.2, 0.25
    old_pool, new_pool = ["a", "b", "c"], rng.choice([["a", "d"], ["c", "b", "d", "e"], ["b"]])
    added = set(new_pool) - set(old_pool)
    examples = [(generate_features(rng), rng.random() < 0.5) for _ in range(6)]
    priors = {"a": 0.001, "b": 0.799, "c": 0.2}
    model = FixedShare(old_pool, beta, alpha, priors)
    process_steps(model, examples[:3])
    model = replace_pool(model, new_pool)
    process_steps(model, examples[3:])

    def compute_weight_and_mistakes(sequence):
        prefix, (retained, *suffix) = sequence[:3], sequence[3:]
        if retained not in new_pool or not (retained == suffix[0] or suffix[0] in added):
            return 0, 0
        prior = priors[prefix[0]] * (1 if retained == suffix[0] else 1 / (4 * len(added)))
        for experts, pool in (((*prefix, retained), old_pool), (suffix, new_pool)):
            transitions = itertools.pairwise(experts)
            prior *= math.prod(alpha / len(pool) + (1 - alpha) * (old == new) for old, new in transitions)
        mistakes = sum(x[expert] != y for expert, (x, y) in zip((*prefix, *suffix), examples, strict=True))
        return prior * beta**mistakes, mistakes

    results = list(map(compute_weight_and_mistakes, itertools.product(*[old_pool] * 4, *[new_pool] * 3)))
    max_weight = max(results)[0]
    potential = math.log(1 / max_weight) + math.log(1.25) * bool(added)
    assert model.classical_bound == pytest.approx(potential / math.log(2 / (1 + beta)), rel=2e-6)
    assert model.best_loss in {mistakes for weight, mistakes in results if math.isclose(weight, max_weight)}


@parametrize_factories
def test_edit_keeps_weight_ratios_and_gives_new_experts_a_quarter_of_the_leader(make_model):
    rng, old = random.Random(2), make_model(["a", "b", "c"], head_start={"c": 0.4})
    process_steps(old, [(generate_features(rng), rng.random() < 0.5) for _ in range(20)])
    new = replace_pool(old, ["d", "c", "e", "a"])
    old_weights, weights = get_weights(old), get_weights(new)
    assert weights["a"] / weights["c"] == pytest.approx(old_weights["a"] / old_weights["c"])
    assert 0 < weights["d"] == weights["e"] <= max(weights["a"], weights["c"]) / 8 * (1 + 1e-9)
    assert (new.labelled, new.mistakes, new.dissent) == (old.labelled, old.mistakes, old.dissent)


def test_adding_and_removing_a_rule_leaves_other_weights_unchanged():
    examples, pool = list(generate_examples(0, 300)), Grid(GRID_CUTS, GRID_VALUES).conjunctions(2)
    control, model = WeightedMajority(pool), WeightedMajority(pool)
    process_steps(control, examples)
    for experts, start in (([pool], 0), (["a + b > 1", pool], 100), ([pool], 200)):
        model = replace_pool(model, experts)
        process_steps(model, examples[start : start + 100])
    assert model.leaders(100) == control.leaders(100)
    assert model.classical_bound - control.classical_bound == pytest.approx(math.log(1.25, 4 / 3), rel=1e-5)


@parametrize_classes
def test_finer_grid_inherits_losses_from_coarser_grid(model_class):
    old = model_class(Grid({"a": [0]}, GRID_VALUES).conjunctions(2))
    process_steps(old, list(generate_examples(0, 200)))
    new = replace_pool(old, Grid(GRID_CUTS, GRID_VALUES).conjunctions(2))
    assert new.best_expert_loss == old.best_expert_loss
    assert new.best_expert_loss[0] == "a > 0 and c == 'x'"


@pytest.mark.parametrize(
    ("new", "old", "message"),
    [
        (WeightedMajority(["a"], beta=0.9), WeightedMajority(["a"]), "same beta: expected 0.9, got 0.5"),
        (WeightedMajority(["a"], costs={"false_negative": 2}), WeightedMajority(["a"]), "same costs"),
        (FixedShare(["a"], beta=0.9), FixedShare(["a"]), "same beta"),
        (FixedShare(["a"], alpha=0.1), FixedShare(["a"]), "same alpha"),
        (FixedShare(["a"]), WeightedMajority(["a"]), "must be a FixedShare, got WeightedMajority"),
    ],
)
def test_inherit_rejects_another_class_or_update_parameter(new, old, message):
    with pytest.raises(InvalidInput, match=message):
        new.inherit(old)


def test_other_learners_have_only_the_classical_bound():
    for model in (FindS(), Halving(["a", "b"]), Winnow(["a", "b"])):
        assert (model.dissent, model.tight_bound, model.best_loss) == (None, None, None)
        assert model.bound == model.classical_bound >= 1


@parametrize_classes
@pytest.mark.parametrize(
    ("head_start", "message"),
    [
        ({"c": 0.5}, "no expert 'c'"),
        ({"a": 1}, "sum to less than 1, got 1"),
        ({"a": 0.5, "b": 0.2}, "sum to 1 when every expert is listed, got 0.7"),
        ({"a": 0}, "head_start"),
        ({"a": math.nan}, "head_start"),
        (["a"], "head_start"),
    ],
)
def test_invalid_head_start_is_rejected(model_class, head_start, message):
    with pytest.raises(InvalidInput, match=message):
        model_class(["a", "b"], head_start=head_start)


@parametrize_classes
def test_head_start_matches_function_names_and_reformatted_rules(model_class):
    def flag_all(x):
        return True

    head_start = {"flag_all": 0.5, "b>.5 and 0<a": 0.25}
    model = model_class([flag_all, Grid(GRID_CUTS).conjunctions(2)], head_start=head_start)
    leaders = [(leader.name, round(leader.weight, 9)) for leader in model.leaders(2)]
    assert leaders == [("flag_all", 0.5), ("a > 0 and b > 0.5", 0.25)]
