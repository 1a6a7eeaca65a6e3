"""The library runs without POSIX-only modules, and names a system library that is missing."""

import subprocess
import sys

import pytest

ESTIMATOR_SCRIPT = """
import pickle
from stream_learner import *

examples = [({"t": index, "card": index % 7, "amount": index % 50}, index % 50 > 40) for index in range(100)]
rules = ["False", "amount > 40"]
pool_models = [model_class(rules) for model_class in (Halving, WeightedMajority, FixedShare, Winnow)]
for model in (*pool_models, FindS(), Linear(), Boosted()):
    pipeline = Profiles([{"name": "card", "by": ["card"]}], time="t") | model
    for x, y in examples:
        pipeline.predict_one(x)
        pipeline.learn_one(x, y)
    print(pickle.loads(pickle.dumps(model)).labelled, model.last_error)
"""
REPLAY_SCRIPT = """
from stream_learner import replay

examples = [({"amount": index % 50}, index % 50 > 40) for index in range(100)]
metrics = replay(examples).metrics
print(metrics["events"], *{learner["set_aside"] for learner in metrics["learners"].values()})
"""
# Makes XGBoost's own loader fail as it does on macOS.
LOAD_FAILURE_SCRIPT = """
import ctypes

load_library = ctypes.cdll.LoadLibrary

def fail_on_xgboost(path):
    if "libxgboost" in path:
        raise OSError(f"dlopen({path}, 0x0006): Library not loaded: @rpath/libomp.dylib")
    return load_library(path)

ctypes.cdll.LoadLibrary = fail_on_xgboost
"""


def run_script(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)


def test_estimators_and_replay_run_without_fcntl():
    result = run_script('import sys; sys.modules["fcntl"] = None' + ESTIMATOR_SCRIPT + REPLAY_SCRIPT)
    assert result.stdout.splitlines() == ["100 None"] * 8, result.stderr


@pytest.mark.parametrize("script", [ESTIMATOR_SCRIPT, REPLAY_SCRIPT], ids=["estimators", "replay"])
def test_missing_openmp_library_is_named(script):
    result = run_script(LOAD_FAILURE_SCRIPT + script)
    last_line = (result.stdout + result.stderr).splitlines()[-1]
    assert "libomp.dylib, which is missing: run `brew install libomp`" in last_line
