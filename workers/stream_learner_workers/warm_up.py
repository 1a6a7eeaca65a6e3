"""Compiles the kernels before a worker claims a stream, so that no caller waits for the compiler."""

import gc
import sys
from typing import Any

from stream_learner.advisers.boosted import Boosted
from stream_learner.advisers.refit_schedule import FIRST_FIT_LABEL_COUNT
from stream_learner.engine.background_compilation import compile_in_background
from stream_learner.engine.engine import Engine
from stream_learner.experts.grid import Grid
from stream_learner.learners.weighted_majority import WeightedMajority
from stream_learner.redis_store.compact.tables import compile_table_kernels
from stream_learner.spec.builder import POOL_LEARNERS

_COSTS = {"false_negative": "x", "max": 2}
_PROFILE = {"name": "profile", "by": ["key"], "numbers": ["x"]}
_PROFILE_FEATURES = ["x_previous", "other_is_new", "distance_km"]
_SPEC: dict[str, Any] = {
    "unlabelled": "drop",
    "review": 0.5,
    "rules": [{"name": "rule", "when": "x > 0", "then": "block"}],
    "features": {"x": {"cuts": [0]}},
    "profiles": [_PROFILE],
    "learners": [
        *({"name": kind, "kind": kind, "conjunctions": 1} for kind in POOL_LEARNERS),
        {"name": "costs", "kind": "weighted_majority", "conjunctions": 1, "costs": _COSTS},
        {"name": "river", "kind": "river", "steps": [{"class": "linear_model.LogisticRegression"}]},
        {"name": "linear", "kind": "linear"},
        {"name": "boosted", "kind": "boosted"},
        {"name": "find_s", "kind": "find_s"},
        {"name": "vote", "kind": "weighted_majority", "advisers": ["linear"]},
    ],
}
_SPEC_WITH_COSTS = _SPEC | {
    "costs": {"false_negative": "x", "false_positive": "max(5, 0.1 * x)"},
    "distances": {"distance": ["x", "x", "x", "x"]},
    "profiles": [{**_PROFILE, "distinct": ["other"], "location": ["x", "z"], "features": _PROFILE_FEATURES}],
    "learners": [*_SPEC["learners"], {"name": "calibrated", "kind": "boosted", "calibrate": True}],
}


@compile_in_background()
def warm_up() -> None:
    for document in (_SPEC, _SPEC_WITH_COSTS):
        engine = Engine(document)
        # These are enough labels to complete a tree fit.
        for index in range(FIRST_FIT_LABEL_COUNT):
            engine.send([{"x": {"x": 1, "key": index}, "y": True}, {"x": {}, "y": False}])
        engine.experts()
    Boosted(Grid({"x": [0]})).reasons_one({})
    WeightedMajority(["x > 0"]).predict_one({"x": 1})
    compile_table_kernels()
    bytes(8_000_000)  # after freeing a block this large, glibc keeps a batch's memory for the next batch
    gc.freeze()  # the compiler leaves so many objects that each full collection would stall a batch
    sys.setswitchinterval(0.0005)  # while another stream is busy, a caller waits this long after each I/O
