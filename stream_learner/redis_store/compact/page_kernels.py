"""Kernels that search, update and split pages.

A page is a sequence of entries: an id and then an encoded record, each preceded by its byte count. Every
parameter that ends in `_data` is a buffer from `pack_items`, and every returned buffer is a MessagePack list.
"""

import numpy as np

from stream_learner.jit import compile_kernel, inline_function
from stream_learner.redis_store.compact.buffers import (
    ARRAY_32,
    BIN_32,
    NIL,
    PADDING_BYTES,
    PREFIX_BYTES,
    STR_32,
    are_equal,
    load_bytes,
    locate_items,
    read_varint,
    write_bytes,
    write_prefix,
    write_varint,
)
from stream_learner.redis_store.compact.record_codec import (
    Names,
    count_record_bytes,
    get_max_encoded_bytes,
    read_record,
    write_record,
)

_MULTIPLIER = -0x40A7B892E31B1A47  # from SplitMix64
_LOW_BITS = 0xFFFFFFFF


@inline_function
def locate_page(id_hash: int, page_count: int) -> int:
    """Linear hashing: use as many of the hash's low bits as give the number of an existing page."""
    mask = page_count - 1
    for shift in (1, 2, 4, 8, 16):
        mask |= mask >> shift
    return id_hash & mask if id_hash & mask < page_count else id_hash & mask >> 1


@compile_kernel
def locate_pages(id_data: np.ndarray, seed: int, page_count: int) -> np.ndarray:
    ids = locate_items(id_data)
    numbers = np.empty(len(ids), np.int64)
    for index in range(len(ids)):
        numbers[index] = locate_page(_hash_id(id_data, ids[index, 0], ids[index, 1], seed), page_count)
    return numbers


@compile_kernel
def find_records(
    id_data: np.ndarray, page_indices: np.ndarray, page_data: np.ndarray, names: Names
) -> np.ndarray:
    """Return each id's decoded record, or None. `page_indices` selects each id's page."""
    ids, pages = locate_items(id_data), locate_items(page_data)
    spans, byte_count = np.empty((len(ids), 2), np.int64), PREFIX_BYTES * (len(ids) + 1)
    for index in range(len(ids)):
        position, page_stop = pages[page_indices[index], 0], pages[page_indices[index], 1]
        spans[index, 0] = 0
        while position < page_stop:
            id_start, id_stop, record_start, position = _read_entry(page_data, position, page_stop)
            if _has_id(page_data, id_start, id_stop, id_data, ids, index):
                spans[index, 0], spans[index, 1] = record_start, position
                byte_count += count_record_bytes(page_data, record_start)
                break
    output = np.empty(byte_count + PADDING_BYTES, np.uint8)
    position = write_prefix(output, 0, ARRAY_32, len(ids))
    for index in range(len(ids)):
        start = spans[index, 0]
        if start:
            position = write_prefix(output, position, BIN_32, count_record_bytes(page_data, start))
            position = read_record(output, position, page_data, start, spans[index, 1], names)
        else:
            output[position], position = NIL, position + 1
    return output[:position]


@compile_kernel
def update_pages(
    id_data: np.ndarray,
    record_data: np.ndarray,
    page_indices: np.ndarray,
    page_data: np.ndarray,
    names: Names,
) -> tuple[np.ndarray, int]:
    """Store each id's record, or delete it if that is None. Return the pages, and the change in entries."""
    ids, records, pages = locate_items(id_data), locate_items(record_data), locate_items(page_data)
    # A linked list of each page's changes, which ends with -1.
    first_change, next_change = np.empty(len(pages), np.int64), np.empty(len(ids), np.int64)
    for page in range(len(pages)):
        first_change[page] = -1
    byte_count, max_bytes = len(page_data) + len(id_data) + PREFIX_BYTES * (len(pages) + 1), 0
    for index in range(len(ids) - 1, -1, -1):
        next_change[index], first_change[page_indices[index]] = first_change[page_indices[index]], index
        record_bytes = get_max_encoded_bytes(records[index, 1] - records[index, 0])
        byte_count, max_bytes = byte_count + record_bytes, max(max_bytes, record_bytes)
    output, record = np.empty(byte_count, np.uint8), np.empty(max_bytes + PADDING_BYTES, np.uint8)
    position, entry_change = write_prefix(output, 0, ARRAY_32, len(pages)), 0
    for page in range(len(pages)):
        prefix_position, position, start = position, position + PREFIX_BYTES, pages[page, 0]
        while start < pages[page, 1]:
            id_start, id_stop, _, stop = _read_entry(page_data, start, pages[page, 1])
            index = first_change[page]
            while index >= 0 and not _has_id(page_data, id_start, id_stop, id_data, ids, index):
                index = next_change[index]
            if index < 0:
                position = write_bytes(output, position, page_data, start, stop)
            start, entry_change = stop, entry_change - (index >= 0)
        index = first_change[page]
        while index >= 0:
            if records[index, 0] < records[index, 1]:
                position = write_varint(output, position, ids[index, 1] - ids[index, 0])
                position = write_bytes(output, position, id_data, ids[index, 0], ids[index, 1])
                length = write_record(record, record_data, records[index, 0], records[index, 1], names)
                position = write_bytes(output, write_varint(output, position, length), record, 0, length)
                entry_change += 1
            index = next_change[index]
        write_prefix(output, prefix_position, BIN_32, position - prefix_position - PREFIX_BYTES)
    return output[:position], entry_change


@compile_kernel
def split_pages(page_data: np.ndarray, seed: int, bit: int) -> np.ndarray:
    """Return each page's entries whose hash lacks `bit`, and then each page's other entries."""
    pages = locate_items(page_data)
    output = np.empty(len(page_data) + PREFIX_BYTES * (2 * len(pages) + 1), np.uint8)
    position = write_prefix(output, 0, ARRAY_32, 2 * len(pages))
    for index in range(2 * len(pages)):
        start, page_stop = pages[index % len(pages), 0], pages[index % len(pages), 1]
        prefix_position, position = position, position + PREFIX_BYTES
        while start < page_stop:
            id_start, id_stop, _, stop = _read_entry(page_data, start, page_stop)
            if bool(_hash_id(page_data, id_start, id_stop, seed) & bit) == (index >= len(pages)):
                position = write_bytes(output, position, page_data, start, stop)
            start = stop
        write_prefix(output, prefix_position, BIN_32, position - prefix_position - PREFIX_BYTES)
    return output[:position]


@compile_kernel
def list_ids(page_data: np.ndarray) -> np.ndarray:
    pages, output = locate_items(page_data), np.empty(3 * len(page_data), np.uint8)
    position, id_count = PREFIX_BYTES, 0
    for page in range(len(pages)):
        start = pages[page, 0]
        while start < pages[page, 1]:
            id_start, id_stop, _, start = _read_entry(page_data, start, pages[page, 1])
            position = write_prefix(output, position, STR_32, id_stop - id_start)
            position, id_count = write_bytes(output, position, page_data, id_start, id_stop), id_count + 1
    write_prefix(output, 0, ARRAY_32, id_count)
    return output[:position]


@inline_function
def _hash_id(data: np.ndarray, start: int, stop: int, seed: int) -> int:
    """Ignore the last four bits, so that ten consecutive numbers share a page, and a batch writes few."""
    state = seed ^ (stop - start) ^ load_bytes(data, stop - 1, 1) >> 4 << 16
    for position in range(start, stop + 15, 8):  # the last rounds add no data, and only mix
        word = load_bytes(data, position, stop - 1 - position) if position < stop else 0
        state = (state ^ state >> 32 & _LOW_BITS) * _MULTIPLIER ^ word
    return state >> 32 & _LOW_BITS


@inline_function
def _read_entry(data: np.ndarray, position: int, page_stop: int) -> tuple[int, int, int, int]:
    """Return the start and the stop of the entry's id, and of its record."""
    id_bytes, id_start = read_varint(data, position)
    if not 0 <= id_bytes < page_stop - id_start:
        raise ValueError("an id in a page is corrupt")
    record_bytes, record_start = read_varint(data, id_start + id_bytes)
    if not 0 < record_bytes <= page_stop - record_start:
        raise ValueError("a record in a page is corrupt")
    return id_start, id_start + id_bytes, record_start, record_start + record_bytes


@inline_function
def _has_id(
    data: np.ndarray, start: int, stop: int, id_data: np.ndarray, ids: np.ndarray, index: int
) -> bool:
    length = ids[index, 1] - ids[index, 0]
    return bool(stop - start == length) and are_equal(data, start, id_data, ids[index, 0], length)
