import pytest
import xgboost

from tests.compatibility.recordings import find_differences, load_recording


@pytest.mark.parametrize(
    ("actual", "expected", "is_match"),
    [
        ({"a": 1, "new": 2}, {"a": 1}, True),
        ({}, {"a": None}, False),
        ([1, 2], [1], False),
        ([{"a": 2}], [{"a": 1}], False),
        (0.1 + 0.2, 0.3, True),
        (0.300001, 0.3, False),
        (1, True, False),
        (None, {}, False),
        ({"reason": "new text"}, {"reason": "old text"}, True),
        ({"set_aside": None}, {"set_aside": "old text"}, False),
    ],
)
def test_comparison_allows_only_new_keys_rounding_and_reworded_messages(actual, expected, is_match):
    assert (not list(find_differences(actual, expected))) == is_match


@pytest.mark.parametrize("name", ["format_2/outputs", "differential/stable"])
def test_outputs_were_recorded_with_installed_xgboost(name):
    recorded_version = load_recording(f"{name}.msgpack.gz")["environment"]["xgboost"]
    assert xgboost.__version__.split(".")[:2] == recorded_version.split(".")[:2], (
        "XGBoost releases fit different trees: record the outputs again, as README.md in this directory says"
    )
