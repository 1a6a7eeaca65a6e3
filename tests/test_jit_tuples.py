import copy
from typing import NamedTuple

import numpy as np

from stream_learner.jit import compile_kernel, get_entry_point
from stream_learner.jit_tuples import PackedTuple


class Inner(NamedTuple):
    factor: float
    matrix: np.ndarray


class Outer(NamedTuple):
    totals: np.ndarray
    inner: Inner
    row: int


@compile_kernel(allocates=False)
def add_scaled_row(outer):
    for column in range(len(outer.totals)):
        outer.totals[column] += outer.inner.factor * outer.inner.matrix[outer.row, column]


def test_kernel_reads_nested_fields_and_a_copy_has_its_own_arrays():
    packed = PackedTuple(Outer(np.zeros(3), Inner(0.5, np.arange(6.0).reshape(2, 3)), 1))
    add_row = get_entry_point(add_scaled_row, packed)
    add_row(packed)
    add_row(packed_copy := copy.deepcopy(packed))
    assert packed.source.totals.tolist() == [1.5, 2, 2.5]
    assert packed_copy.source.totals.tolist() == [3, 4, 5]
