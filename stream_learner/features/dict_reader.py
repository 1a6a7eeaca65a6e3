"""A compiled fast path for `Schema.encode_row`, which reads a dict through CPython's C API.

The kernel stops at the first value that needs conversion, and `Schema.encode_row` completes the row.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from stream_learner.features.schema import Schema
from stream_learner.features.values import Features
from stream_learner.jit import compile_kernel, get_entry_point, inline_function
from stream_learner.jit_tuples import PackedTuple

_OBJECT = types.Object(object)
_ADDRESS = types.intp  # of an object, to which the kernel holds no reference
_TYPE_OFFSET, _FLOAT_OFFSET = object.__basicsize__ - 8, float.__basicsize__ - 8  # the last field of each
_get_dict_item = types.ExternalFunction("PyDict_GetItemWithError", _ADDRESS(_ADDRESS, _ADDRESS))
_convert_to_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_ADDRESS))
_get_error = types.ExternalFunction("PyErr_Occurred", _ADDRESS())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
_create_bytes = types.ExternalFunction("PyBytes_FromStringAndSize", _OBJECT(types.voidptr, types.intp))
_get_buffer = types.ExternalFunction("PyBytes_AsString", types.CPointer(types.float64)(_OBJECT))
_release_reference = types.ExternalFunction("Py_DecRef", types.void(_OBJECT))


class _Layout(NamedTuple):
    names: np.ndarray  # addresses: the numbers in any order, then the categories in column order
    columns: np.ndarray
    number_count: int
    codes_by_value: int  # this field and the next two are addresses
    none: int
    float_type: int


def build_dict_reader(schema: Schema, sample: Features) -> Callable[[Features], bytes]:
    """Return a function from a dict (not a subclass) to a prefix of its encoded row, usually all of it."""
    # Producers reuse their key objects, and a lookup by the identical string is faster. The order of the keys
    # in `sample` is usually the order of the values in memory, which the processor prefetches.
    sample_keys, numeric_names = {name: name for name in sample}, set(schema.numbers)
    ordered_numbers = dict.fromkeys(name for name in [*sample_keys, *schema.numbers] if name in numeric_names)
    names = (*ordered_numbers, *(sample_keys.get(name, name) for name in schema.encoded_categories))
    columns = np.array([schema.column_indices[name] for name in names], np.int64)
    objects = schema.codes_by_value, None, float
    addresses = np.array([*map(id, names)], np.int64)
    layout = PackedTuple(_Layout(addresses, columns, len(ordered_numbers), *map(id, objects)))
    read_dict = functools.partial(get_entry_point(_read_dict, layout, _OBJECT), layout)
    read_dict.__dict__["addressed_objects"] = names, objects  # keeps them alive
    return read_dict


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _get_address(context: Any, pointer: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], context.get_value_type(types.intp))

    return types.intp(pointer), generate_code


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _load_word(context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], arguments[0].type.as_pointer()))

    return types.int64(_ADDRESS), generate_code


@compile_kernel(allocates=False)
def _read_dict(layout: _Layout, x: Any) -> Any:
    row = _create_bytes(0, 8 * len(layout.columns))
    if not _get_address(row):
        return row  # Python raises the MemoryError
    buffer, number_count = _get_buffer(row), layout.number_count
    for index in range(len(layout.columns)):
        column, value = layout.columns[index], _get_dict_item(_get_address(x), layout.names[index])
        if not value or value == layout.none:
            buffer[column], may_have_failed = np.nan, True
        else:
            value = value if column < number_count else _get_dict_item(layout.codes_by_value, value)
            if not value:
                return _truncate_row(row, column)
            if _load_word(value + _TYPE_OFFSET) == layout.float_type:
                buffer[column] = np.int64(_load_word(value + _FLOAT_OFFSET)).view(np.float64)
                continue
            buffer[column] = number = _convert_to_float(value)
            may_have_failed = number == -1
        if may_have_failed and _get_error():
            return _truncate_row(row, 0 if column < number_count else column)
    return row


@inline_function
def _truncate_row(row: Any, column_count: int) -> Any:
    _clear_error()
    prefix = _create_bytes(_get_address(_get_buffer(row)), 8 * column_count)
    _release_reference(row)
    return prefix
