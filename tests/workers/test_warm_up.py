"""After the worker's warm-up, no traffic compiles a kernel or loads one from the cache."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from numba.core.registry import CPUDispatcher

from stream_learner.jit_cache import KernelCache
from stream_learner_workers.warm_up import warm_up
from tests.support.engine import EngineHarness
from tests.support.specs import make_changed_spec, make_profiled_spec
from tests.support.traffic import generate_irregular_entries


def count_signatures():
    gc.unfreeze()
    return {
        f"{kernel.py_func.__module__}.{kernel.py_func.__qualname__}": len(kernel.signatures)
        for kernel in gc.get_objects()
        if type(kernel) is CPUDispatcher and isinstance(kernel._cache, KernelCache)
    }


def count_signatures_around_traffic():
    warm_up()
    counts_before = count_signatures()
    rules = [{"name": "large", "when": "a > 5", "then": "block", "mode": "earned"}]
    costs = {"false_negative": "a", "max": 10}
    cost_learner = {"name": "feature_costs", "kind": "weighted_majority", "conjunctions": 2, "costs": costs}
    for settings in (
        {"review": 0.1, "amount": "a", "rules": rules},
        {"costs": {"false_negative": "a", "false_positive": 2}, "review": 0.1, "rules": rules},
        {"unlabelled": "negative", "label_window": "200ms", "settle": "50ms"},
    ):
        document = make_profiled_spec(**settings)
        document["learners"].append(cost_learner)
        entries = generate_irregular_entries(0, 300, with_cards=True)
        harness = EngineHarness(document).process_entries(entries)
        assert harness.engine.learner_set.explain_learners()["boosted"]["fitted_at"] > 0
        harness.reload()
        harness.arrival_time = entries[-1].arrival_time
        harness.change_spec(make_changed_spec(document))
        harness.send({"id": "last", "x": {"a": 7}, "y": True}, after=10**10)
    return counts_before, count_signatures()


def test_traffic_compiles_nothing_after_warm_up():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        counts_before, counts_after = executor.submit(count_signatures_around_traffic).result()
    assert counts_after == counts_before
    assert counts_before["stream_learner.advisers.boosted_training._run_boosting_rounds"] == 1
    assert not {name for name, signature_count in counts_before.items() if not signature_count}
