"""Kernel functions that read and write byte buffers. Each `write` function returns the next position.

They move eight bytes at a time, so every buffer ends with PADDING_BYTES that hold no data. Lists pass between
Python and the kernels as MessagePack, which msgspec converts with no Python code for each item.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numba
import numpy as np

from stream_learner.jit import compile_kernel, inline_function

PADDING_BYTES = 256  # also more than a header's encoding, so that decoding a corrupt one stays in the buffer
NIL, BIN_32, STR_32, ARRAY_32 = 0xC0, 0xC6, 0xDB, 0xDD  # MessagePack's type bytes
PREFIX_BYTES = 5  # of the three 32-bit types
_PADDING = bytes(PADDING_BYTES)
_encode = msgspec.msgpack.Encoder().encode


def pack_items(items: Sequence[str | bytes | None]) -> np.ndarray:
    """Return a buffer for `locate_items`."""
    return np.frombuffer(_encode((items, _PADDING)), np.uint8)


def _get_word_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    word_type = context.get_value_type(numba.int64)
    return builder.bitcast(builder.gep(data, [arguments[1]]), word_type.as_pointer())


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def load_word(typing_context: Any, data: Any, position: Any) -> Any:
    """Return the eight bytes at `position` as an int64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_word_pointer(context, builder, signature, arguments), align=1)

    return numba.int64(data, numba.int64), generate_code


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def store_word(typing_context: Any, data: Any, position: Any, word: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_word_pointer(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return numba.void(data, numba.int64, numba.int64), generate_code


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def swap_bytes(typing_context: Any, word: Any) -> Any:
    return numba.int64(numba.int64), lambda context, builder, _, arguments: builder.bswap(arguments[0])


@inline_function
def load_bytes(data: np.ndarray, position: int, byte_count: int) -> int:
    """Return the little-endian integer in the next `byte_count` bytes, or in eight if that is fewer."""
    word: int = load_word(data, position)
    return word if byte_count >= 8 else word & (1 << 8 * byte_count) - 1


@inline_function
def write_bytes(output: np.ndarray, position: int, data: np.ndarray, start: int, stop: int) -> int:
    for offset in range(0, stop - start, 8):
        store_word(output, position + offset, load_word(data, start + offset))
    return position + stop - start


@inline_function
def are_equal(left: np.ndarray, left_start: int, right: np.ndarray, right_start: int, length: int) -> bool:
    offset = 0
    while offset < length and load_bytes(left, left_start + offset, length - offset) == load_bytes(
        right, right_start + offset, length - offset
    ):
        offset += 8
    return offset >= length


@inline_function
def write_varint(output: np.ndarray, position: int, value: int) -> int:
    """Write the 64 bits of `value` as an unsigned LEB128 integer."""
    while value >> 7:
        output[position] = value & 127 | 128
        value, position = value >> 7 & (1 << 57) - 1, position + 1
    output[position] = value
    return position + 1


@inline_function
def read_varint(data: np.ndarray, position: int) -> tuple[int, int]:
    """Return the value and the next position."""
    value = shift = 0
    while load_word(data, position) & 128 and shift < 63:
        value |= (load_word(data, position) & 127) << shift
        shift, position = shift + 7, position + 1
    return value | (load_word(data, position) & 127) << shift, position + 1


@inline_function
def write_prefix(output: np.ndarray, position: int, type_byte: int, length: int) -> int:
    """Write the start of a MessagePack value of a 32-bit type. The bytes after it are unchanged."""
    output[position] = type_byte
    for index in range(1, PREFIX_BYTES):
        output[position + index] = length >> 32 - 8 * index & 255
    return position + PREFIX_BYTES


@compile_kernel
def locate_items(data: np.ndarray) -> np.ndarray:
    """Return the start and the stop of each item in a buffer from `pack_items`. None has no bytes."""
    count, position = _read_length(data, 1)
    spans = np.empty((count, 2), np.int64)
    for index in range(count):
        length, start = _read_length(data, position)
        spans[index, 0] = start
        spans[index, 1] = position = start + length
    return spans


@inline_function
def _read_length(data: np.ndarray, position: int) -> tuple[int, int]:
    """Return the length of the MessagePack array, text, binary or nil at `position`, and where it starts."""
    type_byte = load_bytes(data, position, 1)
    if type_byte <= NIL:
        return type_byte & (15 if type_byte < 0xA0 else 31), position + 1
    size = 1 << type_byte - (0xC4 if type_byte <= BIN_32 else 0xD9 if type_byte <= STR_32 else 0xDB)
    return swap_bytes(load_word(data, position + 1)) >> 64 - 8 * size & (
        1 << 8 * size
    ) - 1, position + 1 + size
