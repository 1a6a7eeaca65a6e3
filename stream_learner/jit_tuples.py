"""Passes a named tuple of arrays to a kernel as one pointer.

numba otherwise converts each of the tuple's arrays in every call, which takes longer than learning one
example. A kernel reads a packed tuple's fields by name, and cannot index or unpack it.
"""

import struct
from collections.abc import Iterator
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, datamodel, imputils, pythonapi
from numba.core.typing import templates

# Argument types for `get_entry_point`. They accept any strides, and a read-only array, with no copy.
STRIDED_VECTOR, STRIDED_MATRIX = (
    numba.types.Array(numba.float64, ndim, "A", readonly=True) for ndim in (1, 2)
)
_CONTENT_OFFSET = bytes.__basicsize__ - 1  # within a bytes object


class PackedTupleType(numba.types.Type):  # type: ignore[misc]
    """The numba type of a PackedTuple, and of each named tuple within it."""

    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        super().__init__(f"Packed({tuple_type})")

    @property
    def key(self) -> Any:
        return self.tuple_type


class PackedTuple(bytes):
    """A named tuple of arrays, numbers and such tuples, in the memory layout that a kernel reads.

    Passing it converts nothing, so pack a tuple that many calls share. It keeps the tuple's arrays alive.
    Call the kernel through `get_entry_point`: numba's dispatch would take the argument for plain bytes.
    """

    source: Any

    def __new__(cls, source: tuple[Any, ...]) -> Self:
        packed = super().__new__(cls, b"".join(_pack_fields(source)))
        packed.source = source
        return packed

    @property
    def address(self) -> int:
        """The pointer that a kernel receives."""
        return id(self) + _CONTENT_OFFSET

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has its own arrays, at other addresses."""
        return type(self), (self.source,)


@numba.extending.typeof_impl.register(PackedTuple)  # type: ignore[untyped-decorator]
def _get_numba_type(packed: PackedTuple, context: Any) -> PackedTupleType:
    return PackedTupleType(numba.typeof(packed.source))


def _pack_fields(fields: tuple[Any, ...]) -> Iterator[bytes]:
    for field in fields:
        if isinstance(field, tuple):
            yield from _pack_fields(field)
        elif isinstance(field, np.ndarray):  # numba's array struct starts with two pointers to the owner
            words = 0, 0, field.size, field.itemsize, field.ctypes.data, *field.shape, *field.strides
            yield struct.pack(f"{len(words)}q", *words)
        else:
            yield struct.pack({int: "q", float: "d"}[type(field)], field)


@numba.extending.register_model(PackedTupleType)
class _PointerModel(datamodel.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: Any, packed_type: PackedTupleType) -> None:
        pointer_type = models.lookup(packed_type.tuple_type).get_value_type().as_pointer()
        super().__init__(models, packed_type, pointer_type)

    def from_argument(self, builder: Any, value: Any) -> Any:
        value.add_attribute("noalias")  # or a store to an array would reload the tuple, and not vectorise
        return value


@templates.infer_getattr
class _FieldTemplate(templates.AttributeTemplate):  # type: ignore[misc]
    key = PackedTupleType

    def generic_resolve(self, packed_type: PackedTupleType, name: str) -> Any:
        tuple_type = packed_type.tuple_type
        field_type = tuple_type[tuple_type.fields.index(name)]
        is_tuple = isinstance(field_type, numba.types.BaseNamedTuple)
        return PackedTupleType(field_type) if is_tuple else field_type


@imputils.lower_getattr_generic(PackedTupleType)  # type: ignore[untyped-decorator]
def _load_field(context: Any, builder: Any, packed_type: Any, pointer: Any, name: str) -> Any:
    index = packed_type.tuple_type.fields.index(name)
    field_pointer = cgutils.gep_inbounds(builder, pointer, 0, index)
    is_tuple = isinstance(packed_type.tuple_type[index], numba.types.BaseNamedTuple)
    return field_pointer if is_tuple else builder.load(field_pointer)


@pythonapi.unbox(PackedTupleType)  # type: ignore[untyped-decorator]
def _unbox_packed_tuple(packed_type: PackedTupleType, argument: Any, unboxer: Any) -> Any:
    content = unboxer.builder.gep(argument, [ir.IntType(64)(_CONTENT_OFFSET)])
    pointer_type = unboxer.context.get_value_type(packed_type)
    return pythonapi.NativeValue(unboxer.builder.bitcast(content, pointer_type))
