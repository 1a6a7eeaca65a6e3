"""Reads and writes recordings, and compares outputs with them."""

import gzip
import math
import reprlib
from pathlib import Path

import msgspec

DIRECTORY = Path(__file__).parent
# Error messages may be reworded, so only their presence is compared.
MESSAGE_FIELDS = {"reason", "last_error", "set_aside"}
# Allows for the rounding of `exp` and `log` on another platform. Integers are compared exactly.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-9, 1e-12


def load_recording(relative_path):
    data = (DIRECTORY / relative_path).read_bytes()
    return msgspec.msgpack.decode(gzip.decompress(data) if relative_path.endswith(".gz") else data)


def save_recording(relative_path, recording):
    (DIRECTORY / relative_path).write_bytes(gzip.compress(msgspec.msgpack.encode(recording), mtime=0))


def restore_recorded_money(money, path):
    """The recordings count reviewed positives as missed, and a review rule's negatives as blocked."""
    if ".rules." in path:
        return money | {"blocked": money["blocked"] + money["reviewed"] - money["reviewed_positive"]}
    return money | {"missed": money["missed"] + money["reviewed_positive"]}


def find_differences(actual, expected, ignored_fields=(), path="$"):
    """Yield a description of each recorded value that `actual` lacks. `actual` may have additional keys."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if "reviewed_positive" in actual:
            actual = restore_recorded_money(actual, path)
        for key, value in expected.items():
            if key not in actual:
                yield f"{path}.{key} is missing"
            elif key in MESSAGE_FIELDS:
                yield from find_differences(bool(actual[key]), bool(value), path=f"bool({path}.{key})")
            elif key not in ignored_fields:
                yield from find_differences(actual[key], value, ignored_fields, f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list | tuple):
        if len(actual) != len(expected):
            yield f"{path} has {len(actual)} items, expected {len(expected)}"
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=False)):
            yield from find_differences(actual_item, expected_item, ignored_fields, f"{path}[{index}]")
    elif not is_equal_scalar(actual, expected):
        yield f"{path} is {reprlib.repr(actual)}, expected {reprlib.repr(expected)}"


def is_equal_scalar(actual, expected):
    if isinstance(expected, float) and isinstance(actual, float):
        return math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
    return actual == expected and isinstance(actual, bool) == isinstance(expected, bool)


def assert_matches(actual, expected, ignored_fields=()):
    differences = list(find_differences(actual, expected, ignored_fields))
    assert not differences, "\n".join([f"{len(differences)} values differ:", *differences[:20]])
