"""The time and peak memory of reading a file: validating it, inferring a spec, and building every batch.

python -m benchmarks.file_reading [creditcard.csv]
"""

import gzip
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.measurement import read_memory_bytes
from benchmarks.reporting import format_megabytes, print_header, print_row
from benchmarks.workload import Workload
from stream_learner.sources.dataset import ReadOptions, open_dataset
from stream_learner.sources.options import DataOptions

REPEAT_COUNT = 10


def benchmark_file_formats(csv_path: Path | None) -> None:
    """Read each format in a new process. With no `csv_path`, use simulated rows."""
    print_header("File", "Rows", "Time", "CPU time", "Peak memory")
    with tempfile.TemporaryDirectory() as temp_directory:
        if csv_path is None:
            Workload().write_csv(csv_path := Path(temp_directory, "simulated.csv"))
        for name, path in _write_formats(csv_path, Path(temp_directory, "converted")):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print_row(name, *pool.apply(_measure_reading, [path]))


def _write_formats(csv_path: Path, output_path: Path) -> Iterator[tuple[str, Path]]:
    yield "CSV", csv_path
    header, _, body = csv_path.read_bytes().partition(b"\n")
    compressed_body = gzip.compress(body, 1)
    for name, copy_count in {"gzipped CSV": 1, f"gzipped CSV, {REPEAT_COUNT} copies": REPEAT_COUNT}.items():
        output_path.write_bytes(gzip.compress(header + b"\n") + compressed_body * copy_count)
        yield name, output_path
    frame = pl.read_csv(csv_path, infer_schema_length=None)
    frame.write_parquet(output_path)
    yield "Parquet", output_path
    frame.write_ndjson(output_path)
    yield "JSON Lines", output_path


def _measure_reading(path: Path) -> list[str]:
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    with open_dataset(path, DataOptions("Class"), ReadOptions(delay=5000, rules_only=True)) as dataset:
        for _ in dataset.iter_batches():
            pass
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    peak_memory = format_megabytes(_read_peak_memory_bytes())
    return [f"{dataset.row_count:,}", f"{seconds:.2f} s", f"{cpu_seconds:.2f} s", peak_memory]


def _read_peak_memory_bytes() -> int:
    if sys.platform == "linux":  # where `getrusage` includes the parent's peak
        return read_memory_bytes(os.getpid(), "VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    benchmark_file_formats(Path(sys.argv[1]) if sys.argv[1:] else None)
