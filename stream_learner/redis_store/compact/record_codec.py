"""A lossless, compact encoding of a record.

It has, in order: the byte count of the non-numeric features; a bit mask of the header fields that differ from
their defaults; those fields; the numbers; and the non-numeric features, with their names abbreviated.
"""

from typing import NamedTuple

import numpy as np

from stream_learner.jit import inline_function
from stream_learner.messages.message import NO_LABEL, NO_TIME
from stream_learner.redis_store.compact.buffers import (
    are_equal,
    load_bytes,
    load_word,
    read_varint,
    store_word,
    swap_bytes,
    write_bytes,
    write_varint,
)
from stream_learner.redis_store.compact.number_codec import read_number, write_number
from stream_learner.state.records import HEADER, HEADER_BYTES, RECORD_MARK, RecordStatus

MAX_NAMES = 64
MAX_NAME_BYTES = 100
# A token below _NAME is followed by that many literal bytes. The others add a name's index.
_NAME, _NAME_AND_NUMBER = 128, 128 + MAX_NAMES
_FIRST_FIXSTR, _LAST_FIXSTR, _FLOAT_64, _STR_8 = 0xA1, 0xBF, 0xCB, 0xD9  # MessagePack's type bytes


class _Field(NamedTuple):
    name: str
    default: int = 0
    is_random: bool = False  # then its eight bytes are copied. Other fields are varints.
    is_relative: bool = False  # then it is stored as a difference from the field before it


# In the order of the mask's bits. The first 14 are the most often set, and fit two bytes.
HEADER_FIELDS = [
    _Field("numeric_count"),
    _Field("event_time"),
    _Field("received_at", is_relative=True),
    _Field("window_start", is_relative=True),
    _Field("labelled_at", NO_TIME, is_relative=True),
    _Field("sequence_number"),
    _Field("fingerprint", is_random=True),
    _Field("score", is_random=True),
    _Field("risk"),
    _Field("status", RecordStatus.PENDING),
    _Field("retention"),
    _Field("label", NO_LABEL),
    _Field("flags"),
    _Field("spec_version"),
    _Field("votes"),
    _Field("prediction"),
    _Field("decision"),
    _Field("has_details"),
    _Field("revision"),
    _Field("mark", RECORD_MARK),
]
_FIELD_OFFSETS = {name: field[1] for name, field in (HEADER.fields or {}).items()}
_FIELDS = np.array(
    [(_FIELD_OFFSETS[name], HEADER[name].itemsize, *options) for name, *options in HEADER_FIELDS], np.int64
)
_OFFSET, _SIZE, _DEFAULT, _IS_RANDOM, _IS_RELATIVE = range(5)  # the columns of _FIELDS
_COUNT_OFFSET = _FIELD_OFFSETS["numeric_count"]


class Names(NamedTuple):
    """Feature names in MessagePack: name `i` is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray


@inline_function
def get_max_encoded_bytes(record_bytes: int) -> int:
    return 2 * record_bytes + 32


@inline_function
def write_record(output: np.ndarray, data: np.ndarray, start: int, stop: int, names: Names) -> int:
    """Encode the record `data[start:stop]` at the start of `output`, and return the byte count."""
    numbers_stop = start + HEADER_BYTES + 8 * load_bytes(data, start + _COUNT_OFFSET, 2)
    if numbers_stop > stop:
        raise ValueError("a record is shorter than its header and its numbers")
    position = _write_header(output, write_varint(output, 0, stop - numbers_stop), data, start)
    for offset in range(start + HEADER_BYTES, numbers_stop, 8):
        position = write_number(output, position, load_word(data, offset))
    return _write_text(output, position, data, numbers_stop, stop, names)


@inline_function
def count_record_bytes(data: np.ndarray, start: int) -> int:
    """Return the decoded size of the encoded record at `start`."""
    text_bytes, position = read_varint(data, start)
    mask, position = read_varint(data, position)
    numeric_count = read_varint(data, position)[0] >> 1 & 0xFFFF if mask & 1 else 0
    return HEADER_BYTES + 8 * numeric_count + (text_bytes & 0xFFFFFFF)


@inline_function
def read_record(
    output: np.ndarray, position: int, data: np.ndarray, start: int, stop: int, names: Names
) -> int:
    """Decode `data[start:stop]` into `output` at `position`, and return the next position."""
    end = position + count_record_bytes(data, start)
    start = _read_header(output, position, data, read_varint(data, start)[1])
    numbers_end = position + HEADER_BYTES + 8 * load_bytes(output, position + _COUNT_OFFSET, 2)
    position += HEADER_BYTES
    while start < stop and position < end:
        if position < numbers_end:
            bits, start = read_number(data, start)
            store_word(output, position, bits)
            position += 8
        else:
            position, start = _read_token(output, position, data, start, names)
    if start != stop or position != end:
        raise ValueError("a record in a page is corrupt")
    return end


@inline_function
def _write_header(output: np.ndarray, position: int, data: np.ndarray, start: int) -> int:
    mask = previous = 0
    for index in range(len(_FIELDS)):
        value = load_bytes(data, start + _FIELDS[index, _OFFSET], _FIELDS[index, _SIZE])
        mask |= (value != _FIELDS[index, _DEFAULT]) << index
    position = write_varint(output, position, mask)
    for index in range(len(_FIELDS)):
        value = load_bytes(data, start + _FIELDS[index, _OFFSET], _FIELDS[index, _SIZE])
        if mask >> index & 1 and _FIELDS[index, _IS_RANDOM]:
            store_word(output, position, value)
            position += 8
        elif mask >> index & 1:
            difference = value - previous * _FIELDS[index, _IS_RELATIVE]
            position = write_varint(output, position, difference << 1 ^ difference >> 63)  # zigzag
        previous = value
    return position


@inline_function
def _read_header(output: np.ndarray, position: int, data: np.ndarray, start: int) -> int:
    """Write the header at `position`, and return the next position in `data`."""
    (mask, start), value = read_varint(data, start), 0
    for index in range(len(_FIELDS)):
        if not mask >> index & 1:
            value = _FIELDS[index, _DEFAULT]
        elif _FIELDS[index, _IS_RANDOM]:
            value, start = load_word(data, start), start + 8
        else:
            zigzag, start = read_varint(data, start)
            value = value * _FIELDS[index, _IS_RELATIVE] + (zigzag >> 1 & (1 << 63) - 1 ^ -(zigzag & 1))
        for offset in range(_FIELDS[index, _SIZE]):
            output[position + _FIELDS[index, _OFFSET] + offset] = value >> 8 * offset & 255
    return start


@inline_function
def _write_text(
    output: np.ndarray, position: int, data: np.ndarray, start: int, stop: int, names: Names
) -> int:
    """Replace each occurrence of a name with a token. This parses nothing, so any bytes are preserved."""
    literal_count = 0
    while start < stop:
        index = _find_name(data, start, stop, names)
        if index < 0:
            literal_count = literal_count % (_NAME - 1) + 1
            position += literal_count == 1
            output[position - literal_count], output[position] = literal_count, data[start]
            position, start = position + 1, start + 1
            continue
        start, literal_count = start + names.offsets[index + 1] - names.offsets[index], 0
        if start + 9 <= stop and data[start] == _FLOAT_64:
            output[position] = _NAME_AND_NUMBER + index
            position = write_number(output, position + 1, swap_bytes(load_word(data, start + 1)))
            start += 9
        else:
            output[position], position = _NAME + index, position + 1
    return position


@inline_function
def _find_name(data: np.ndarray, start: int, stop: int, names: Names) -> int:
    """Return the index of the name at `start`, or -1."""
    if _FIRST_FIXSTR <= data[start] <= _LAST_FIXSTR or data[start] == _STR_8:
        for index in range(len(names.offsets) - 1):
            offset, length = names.offsets[index], names.offsets[index + 1] - names.offsets[index]
            if start + length <= stop and are_equal(data, start, names.data, offset, length):
                return index
    return -1


@inline_function
def _read_token(
    output: np.ndarray, position: int, data: np.ndarray, start: int, names: Names
) -> tuple[int, int]:
    """Return the next positions in `output` and in `data`."""
    token, start = load_bytes(data, start, 1), start + 1
    if token < _NAME:
        return write_bytes(output, position, data, start, start + token), start + token
    index = token % MAX_NAMES
    if index + 1 < len(names.offsets):
        position = write_bytes(output, position, names.data, names.offsets[index], names.offsets[index + 1])
    if token < _NAME_AND_NUMBER:
        return position, start
    bits, start = read_number(data, start)
    output[position] = _FLOAT_64
    store_word(output, position + 1, swap_bytes(bits))
    return position + 9, start
