import itertools
import math
import random

import pytest

from stream_learner import FixedShare
from stream_learner.errors import InvalidInput
from tests.support.learners import make_flag_features, make_flag_rules, process_steps


@pytest.mark.parametrize("seed", range(5))
def test_bound_matches_the_most_probable_sequence(seed):
    rng, alpha = random.Random(seed), 0.3
    examples = [
        (make_flag_features(rng.sample(range(3), rng.randrange(4))), rng.random() < 0.5) for _ in range(7)
    ]
    model = FixedShare(make_flag_rules(3), beta=0.1, alpha=alpha)
    process_steps(model, examples)
    max_weight = max(
        math.prod(alpha / 3 + (1 - alpha) * (old == new) for old, new in itertools.pairwise(sequence))
        * 0.1 ** sum((f"f{expert}" in x) != y for expert, (x, y) in zip(sequence, examples, strict=True))
        for sequence in itertools.product(range(3), repeat=7)
    )
    assert model.classical_bound == pytest.approx(math.log(3 / max_weight) / math.log(2 / 1.1), rel=2e-6)


@pytest.mark.parametrize(("beta", "alpha"), [(0.5, 1e-6), (0.001, 1e-100), (0.9, 1e-4)])
def test_adversarial_mistakes_approach_the_bound(beta, alpha):
    """Every label is False. Experts vote True in round-robin order until they exceed half the weight."""
    model, round_robin = FixedShare(make_flag_rules(256), beta, alpha), itertools.cycle(range(256))
    for _ in range(600):
        weights, firing_rules, positive_weight = model._compute_weights(), [], 0
        while positive_weight <= 0.5001:
            firing_rules.append(next(round_robin))
            positive_weight += weights[firing_rules[-1]]
        model.learn_one(make_flag_features(firing_rules), False)
        assert model.mistakes == model.labelled <= model.bound
    assert model.mistakes > (0.1 if beta < 0.5 else 0.8) * model.bound


@pytest.mark.parametrize(("name", "value"), [("beta", 0), ("beta", 1), ("alpha", 0), ("alpha", math.nan)])
def test_invalid_parameters_are_rejected(name, value):
    with pytest.raises(InvalidInput, match=name):
        FixedShare(["True"], **{name: value})
