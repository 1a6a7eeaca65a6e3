"""Encodes labels as bytes: 0 for a negative, 1 for a positive, and UNLABELLED for no label."""

import reprlib
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.features.values import BOOLEAN_TEXTS

UNLABELLED = 2
POSITIVE_LABEL, NO_LABEL = b"\1", bytes([UNLABELLED])
LABEL_ENCODINGS: dict[Any, bytes] = {False: b"\0", True: b"\1", "0": b"\0", "1": b"\1"}
LABEL_ENCODINGS |= {text: LABEL_ENCODINGS[digit] for text, digit in BOOLEAN_TEXTS.items()}


def encode_label(y: Any) -> bytes:
    try:
        return LABEL_ENCODINGS[y]
    except KeyError, TypeError:
        raise make_label_error(y) from None


def make_label_error(y: Any) -> InvalidInput:
    return InvalidInput(f"a label must be true or false (or 1 or 0), got {reprlib.repr(y)}")


def encode_labels(labels: Any) -> bytes:
    is_series = nw.dependencies.is_pandas_series(labels) or nw.dependencies.is_polars_series(labels)
    array = labels.to_numpy() if is_series else np.asarray(labels)  # to_numpy is faster on a series
    dtype_kind = array.dtype.kind if array.ndim == 1 else "O"
    if dtype_kind == "b" or (dtype_kind in "iuf" and ((array == 0) | (array == 1)).all()):
        return array.astype(np.uint8).tobytes()
    return b"".join(map(encode_label, labels))
