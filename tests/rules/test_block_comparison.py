import numpy as np
import pytest

from stream_learner.experts.pool import Pool
from stream_learner.features.schema import Schema


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("row_count", [1, 2, 3, 8, 9, 64, 130])
def test_comparisons_match_numpy_for_any_number_of_thresholds(row_count, order):
    names, rng = list("abcde"), np.random.default_rng(row_count)
    values = [0, 0.1, np.nextafter(0.1, 1), 0.2, 0.3, 0.35, 0.4, np.nan, np.inf, -np.inf]
    rows = np.asarray(rng.choice(values, (row_count, len(names))), order=order)
    tests = [(column, step / 10) for column in range(len(names)) for step in range(column + 1)]
    rules = [f"{names[column]} {sign} {threshold}" for column, threshold in tests for sign in (">", "<=")]
    expected = [
        compare(rows[:, column], threshold)
        for column, threshold in tests
        for compare in (np.greater, np.less_equal)
    ]
    circuit = Pool(rules).compile_circuit(Schema(names, [], []))
    assert np.array_equal(circuit.evaluate_dense(rows).T, expected)
