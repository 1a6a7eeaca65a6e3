"""Frames stored in temporary files, so that data is parsed once and memory use does not grow with it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import polars as pl

MAX_PARTITION_CELLS = 2**22  # sorted in memory at a time


class FrameSpool:
    def __init__(self, temp_directory: Path) -> None:
        self._directory = Path(mkdtemp(dir=temp_directory))
        self._paths: list[Path] = []

    def append(self, frame: pl.DataFrame) -> None:
        self._paths.append(self._directory / str(len(self._paths)))
        frame.write_ipc(self._paths[-1], compression="uncompressed")

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(path) for path in self._paths)

    def drain_frames(self) -> Iterator[pl.DataFrame]:
        """Yield each frame and delete its file."""
        for path, frame in zip(self._paths, self, strict=True):
            path.unlink()
            yield frame


def reorder_rows(
    frames: Iterable[pl.DataFrame], order: np.ndarray, directory: Path
) -> Iterator[pl.DataFrame]:
    """Yield the rows at the indices `order`. They are spooled in partitions that each fit in memory."""
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    partitions: dict[int, FrameSpool] = defaultdict(lambda: FrameSpool(directory))
    for frame in frames:
        frame_ranks, ranks = ranks[: len(frame)], ranks[len(frame) :]
        partition_rows = MAX_PARTITION_CELLS // (frame.width + 8)
        frame = frame.with_columns(rank=frame_ranks, partition=frame_ranks // partition_rows)
        for (partition,), rows in frame.group_by("partition"):
            partitions[partition].append(rows)
    for partition in sorted(partitions):
        yield pl.concat(partitions[partition].drain_frames()).sort("rank").drop("rank", "partition")
