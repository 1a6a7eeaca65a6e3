"""Trains XGBoost models in a background thread, with little use of the GIL.

A kernel runs the boosting rounds through XGBoost's C API, so a fit makes 36 calls that must reacquire the
GIL, against 537 with `xgboost.train`. Beside a busy Python thread, a fit of 6,000 rows by 30 columns took
1.0 s, against 1.5 s.
"""

import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
lazy import xgboost

from stream_learner.advisers.tree_inference import TREE_DEPTH
from stream_learner.errors import StreamLearnerError
from stream_learner.jit import compile_kernel

BOOSTING_ROUNDS = 50
XGBOOST_PARAMETERS = {
    "objective": "binary:logistic",
    "max_depth": TREE_DEPTH,
    "eta": 0.2,
    "lambda": 2,
    "min_child_weight": 0.05,
    "colsample_bynode": 0.6,
    "max_delta_step": 2,  # without this, rare positives make the first steps very large
    "nthread": 1,
}
# A burst of positives on one key is little more evidence than one positive, so a leaf needs more weight.
BURST_PARAMETERS = {"max_depth": 5, "min_child_weight": 1, "colsample_bynode": 0.4}


def preload_xgboost() -> None:
    """Import XGBoost now. The import is slow, and is otherwise deferred until the first fit."""
    _load_c_library()


def train_model(rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, bursts: bool = False) -> bytes:
    """Return the model that `xgboost.train` would give, in XGBoost's JSON format."""
    library = _load_c_library()
    # One thread gives the same trees on any machine, and idle threads would spin on the core that predicts.
    with xgboost.config_context(nthread=1, verbosity=0):
        matrix = xgboost.QuantileDMatrix(rows, labels, nthread=1)
        matrix.set_weight(weights)  # after binning, or heavily weighted easy rows would determine the bins
        booster: Any = xgboost.Booster(XGBOOST_PARAMETERS | (BURST_PARAMETERS if bursts else {}), [matrix])
        handles = booster.handle.value, matrix.handle.value
        if not _run_boosting_rounds(library.XGBoosterUpdateOneIter, *handles):
            raise xgboost.core.XGBoostError(library.XGBGetLastError().decode())
        return bytes(booster.save_raw("json"))


@functools.cache
def _load_c_library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(xgboost.build_info()["libxgboost"])
    except ValueError as error:  # the base class of XGBoostError, which a failed import does not define
        # XGBoost's message lists libomp among its likely causes, so match the macOS loader's own wording.
        if re.search(r"Library not loaded: \S*libomp", str(error)):
            raise StreamLearnerError(
                "XGBoost needs the OpenMP library libomp.dylib, which is missing: run `brew install libomp`"
            ) from error
        raise
    library.XGBoosterUpdateOneIter.argtypes = ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t
    library.XGBGetLastError.restype = ctypes.c_char_p
    return library


@compile_kernel(allocates=False, nogil=True)
def _run_boosting_rounds(
    add_tree: Callable[[int, int, int], int], booster_handle: Any, matrix_handle: Any
) -> bool:
    """Return False if XGBoost reports an error."""
    tree_count = 0
    while tree_count < BOOSTING_ROUNDS and add_tree(booster_handle, tree_count, matrix_handle) == 0:
        tree_count += 1
    return tree_count == BOOSTING_ROUNDS
