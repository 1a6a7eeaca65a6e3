"""Compresses the parts of a block."""

from collections.abc import Buffer
from compression import zstd
from typing import Any

import msgspec
import numpy as np

DEFAULT_LEVEL = 1
FAST_LEVEL = -1  # no entropy coding: a tenth larger for numbers, and twice as fast to decompress


def compress_object(value: Any, level: int = DEFAULT_LEVEL) -> bytes:
    return zstd.compress(msgspec.msgpack.encode(value), level)


def decompress_object[Value](data: Buffer, decoder: msgspec.msgpack.Decoder[Value]) -> Value:
    return decoder.decode(zstd.decompress(data))


def split_byte_planes(items: np.ndarray) -> bytes:
    """Return the first byte of every item, then the second, and so on. In that order they compress better."""
    return np.frombuffer(items.tobytes(), np.uint8).reshape(len(items), items.itemsize).T.tobytes()


def join_byte_planes(data: Buffer, dtype: np.dtype[Any], indices: np.ndarray | None = None) -> np.ndarray:
    """Return a writable array of the items that `split_byte_planes` was given, or of those at `indices`."""
    planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)
    return np.frombuffer((planes if indices is None else planes.take(indices, axis=1)).T.copy(), dtype)


def compress_array(items: np.ndarray) -> bytes:
    return zstd.compress(split_byte_planes(items), FAST_LEVEL)


def decompress_array(data: Buffer, dtype: np.dtype[Any]) -> np.ndarray:
    return join_byte_planes(zstd.decompress(data), dtype)


def gather_items(
    arrays: list[bytes],
    dtype: np.dtype[Any],
    length: int,
    array_indices: np.ndarray,
    item_indices: np.ndarray,
) -> np.ndarray:
    """Return an item for each pair of indices, from compressed `arrays` of `length` items each."""
    planes = np.frombuffer(b"".join(map(zstd.decompress, arrays)), np.uint8).reshape(
        -1, dtype.itemsize, length
    )
    return np.frombuffer(np.ascontiguousarray(planes[array_indices, :, item_indices]), dtype)


def find_items(data: Buffer, dtype: np.dtype[Any], keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the items whose first field, a sorted int64, is among `keys`, and their indices."""
    planes = memoryview(zstd.decompress(data))
    stored_keys = join_byte_planes(planes[: len(planes) // dtype.itemsize * keys.itemsize], keys.dtype)
    indices = stored_keys.searchsorted(keys)
    indices = indices[stored_keys.take(indices, mode="clip") == keys]
    return join_byte_planes(planes, dtype, indices), indices


def concat_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    """Concatenate structured arrays as bytes. NumPy would compare their fields, and copy each separately."""
    return np.frombuffer(bytearray().join([array.tobytes() for array in arrays]), arrays[0].dtype)


def select_items[Item](items: list[Item], indices: np.ndarray) -> list[Item]:
    return list(map(items.__getitem__, indices.tolist()))
