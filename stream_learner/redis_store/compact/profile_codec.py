"""A lossless encoding of profile states, which omits the 8-byte words that are zero or repeat a recent word.

A packed state has its original byte count; then groups of one tag byte, with two bits for each of four words,
and the group's literal words; and then a zero byte. No unpacked state ends with a zero byte, so the states of
earlier releases are recognized and read unchanged.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream_learner.jit import compile_kernel, inline_function
from stream_learner.migrations.versions import make_corruption_error
from stream_learner.redis_store.compact.buffers import (
    ARRAY_32,
    BIN_32,
    NIL,
    PADDING_BYTES,
    PREFIX_BYTES,
    load_bytes,
    load_word,
    locate_items,
    pack_items,
    read_varint,
    store_word,
    write_bytes,
    write_prefix,
    write_varint,
)

# A repeat is at a distance of one word, or of the default number of half-lives.
_ZERO, _LITERAL, _REPEAT_1, _REPEAT_4 = range(4)
_GROUP_BYTES = 32
_decode_states = msgspec.msgpack.Decoder(list[bytes | None]).decode
_decode_packed_states = msgspec.msgpack.Decoder(list[bytes]).decode


def pack_states(states: Sequence[bytes]) -> list[bytes]:
    return _decode_packed_states(_pack_states(pack_items(states)).data)


def unpack_states(values: Sequence[bytes | None]) -> list[bytes | None]:
    try:
        return _decode_states(_unpack_states(pack_items(values)).data)
    except ValueError as error:
        raise make_corruption_error(error) from None


@compile_kernel
def _pack_states(data: np.ndarray) -> np.ndarray:
    states = locate_items(data)
    output = np.empty(len(data) + len(data) // _GROUP_BYTES + 20 * len(states), np.uint8)
    position = write_prefix(output, 0, ARRAY_32, len(states))
    for index in range(len(states)):
        start, stop, prefix_position = states[index, 0], states[index, 1], position
        position = tag_position = write_varint(output, position + PREFIX_BYTES, stop - start)
        for offset in range(0, stop - start, 8):
            if offset % _GROUP_BYTES == 0:
                output[position], tag_position, position = 0, position, position + 1
            word = load_bytes(data, start + offset, stop - start - offset)
            tag = _select_tag(data, start, offset, word)
            output[tag_position] |= tag << offset % _GROUP_BYTES // 4
            store_word(output, position, word)
            position += 8 * (tag == _LITERAL)
        output[position], position = 0, position + 1
        write_prefix(output, prefix_position, BIN_32, position - prefix_position - PREFIX_BYTES)
    return output[:position]


@inline_function
def _select_tag(data: np.ndarray, start: int, offset: int, word: int) -> int:
    if word == 0:
        return _ZERO
    if offset >= 8 and word == load_word(data, start + offset - 8):
        return _REPEAT_1
    return _REPEAT_4 if offset >= 32 and word == load_word(data, start + offset - 32) else _LITERAL


@compile_kernel
def _unpack_states(data: np.ndarray) -> np.ndarray:
    values, byte_count = locate_items(data), PADDING_BYTES
    for index in range(len(values)):
        byte_count += PREFIX_BYTES + _count_state_bytes(data, values[index, 0], values[index, 1])
    output = np.empty(byte_count, np.uint8)
    position = write_prefix(output, 0, ARRAY_32, len(values))
    for index in range(len(values)):
        start, stop = values[index, 0], values[index, 1]
        if start == stop:
            output[position], position = NIL, position + 1
            continue
        byte_count = _count_state_bytes(data, start, stop)
        position = write_prefix(output, position, BIN_32, byte_count)
        if data[stop - 1]:
            write_bytes(output, position, data, start, stop)
        else:
            _read_words(output, position, byte_count, data, read_varint(data, start)[1], stop)
        position += byte_count
    return output[:position]


@inline_function
def _count_state_bytes(data: np.ndarray, start: int, stop: int) -> int:
    if start == stop or data[stop - 1]:
        return stop - start
    return read_varint(data, start)[0] & 0xFFFFFF


@inline_function
def _read_words(
    output: np.ndarray, position: int, byte_count: int, data: np.ndarray, start: int, stop: int
) -> None:
    tags = 0
    for offset in range(0, byte_count, 8):
        if offset % _GROUP_BYTES == 0:
            tags, start = load_bytes(data, start, 1), start + 1
        tag, tags = tags & 3, tags >> 2
        if tag < _REPEAT_1:
            word, start = tag * load_word(data, start), start + 8 * tag
        else:
            word = load_word(output, position + max(0, offset - (8 if tag == _REPEAT_1 else 32)))
        if start >= stop:
            raise ValueError("a profile's state is corrupt")
        store_word(output, position + offset, word)
