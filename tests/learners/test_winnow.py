import random

import numpy as np
import pytest

from stream_learner import Winnow
from tests.support.learners import make_flag_features, make_flag_rules, process_steps


def test_weight_recovers_after_1100_halvings():
    model = Winnow(make_flag_rules(2))
    process_steps(model, [(make_flag_features([1]), True), (make_flag_features([0, 1]), False)] * 1100)
    assert model.mistakes == 2200
    process_steps(model, [(make_flag_features([0]), True)] * 20_000)
    assert model.mistakes == 2200 + 1101 <= model.bound


def test_weights_below_fixed_point_precision_can_decide_the_vote():
    """2^6 + 2^5 + … + 2^-119 + 2^-120 is below n = 128, and one more 2^-120 makes the sum equal to n."""
    model, exponents = Winnow(make_flag_rules(128)), np.array([*range(6, -121, -1), -120], np.int64)
    model.load_state(model.dump_state() | {"exponents": exponents.tobytes()})
    assert model.predict_one(make_flag_features(range(128))) is True
    for omitted_rule in (0, 60, 100, 127):
        assert not model.predict_one(make_flag_features(set(range(128)) - {omitted_rule}))


def test_adversarial_mistakes_approach_the_bound():
    """Each false negative adds just under n to the total weight, and each false positive removes only n/2."""
    model, rng = Winnow(make_flag_rules(64)), random.Random(0)
    for _ in range(1500):
        weights = np.exp2(np.frombuffer(model.dump_state()["exponents"], np.int64))
        order = sorted(range(64), key=lambda rule: (-weights[rule], rng.random()))
        threshold_index = int(np.searchsorted(np.cumsum(weights[order]), 64))
        y = bool(weights.sum() < 64)
        model.learn_one(make_flag_features(order if y else order[: threshold_index + 1]), y)
        assert model.mistakes == model.labelled <= model.bound
    assert model.mistakes > 0.66 * model.bound  # half of the labels are positive: 2A mistakes against 3A


@pytest.mark.parametrize("noise", [0, 0.01, 0.2])
def test_disjunction_errors_are_never_undercounted(noise, short_winnow_history):
    rng, model, examples = random.Random(4), Winnow(make_flag_rules(16)), []
    for batch_index in range(40):
        target_features = {"f1", "f2", "f3"} if batch_index < 10 else {"f1", "f2", "f9"}
        rows = [make_flag_features(rng.sample(range(16), 2)) for _ in range(100)]
        examples += [(x, bool(target_features & set(x)) != (rng.random() < noise)) for x in rows]
        process_steps(model, examples[-100:])
        selected = {rule.split()[0] for rule in model.disjunction}
        error_count = sum(not selected & set(x) if y else len(selected & set(x)) for x, y in examples)
        assert error_count <= model.explain()["disjunction_errors"]
        assert model.mistakes <= 3 * (4 * len(selected) + error_count) + 1 <= model.bound
    assert model.bound < 3 * sum(y for _, y in examples)


def test_bound_does_not_grow_after_the_history_buffer_wraps(short_winnow_history):
    model = Winnow([f"shop == {shop}" for shop in range(16)])
    process_steps(model, [({"shop": visit % 16}, visit % 16 in (3, 7, 9)) for visit in range(20_000)])
    assert (len(model.disjunction), model.bound) == (3, 37)
