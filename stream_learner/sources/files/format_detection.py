"""Detects a file's format from its content, and calls the reader for that format."""

import codecs
import csv
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory

import chardet
import polars as pl
from polars.exceptions import PanicException, PolarsError

from stream_learner.errors import FileError
from stream_learner.sources import blocks
from stream_learner.sources.blocks import Block, InputSource
from stream_learner.sources.error_formatting import add_error_location
from stream_learner.sources.files.decompression import ZIP_SIGNATURE, extract_files, read_prefix
from stream_learner.sources.files.delimited import read_delimited
from stream_learner.sources.files.json_reader import read_json
from stream_learner.sources.files.paths import expand_paths
from stream_learner.sources.files.workbook import read_workbook
from stream_learner.sources.options import DataOptions

_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# Without "ascii", chardet reports some ASCII text as cp1252, which would corrupt UTF-8 later in the file.
ENCODINGS = ("ascii", *_UNICODE_ENCODINGS, "cp1252", "cp932", "gb18030", "cp949")
_WORKBOOK_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")
# The object may start on any line, so that JSON after an extra first line is not reported as invalid CSV.
_JSON_OBJECT = re.compile(r'^[\[\s]*\{\s*("[^"\n]+"\s*:|\}\s*\{)', re.MULTILINE)


def open_files(
    paths: Sequence[str | os.PathLike[str]], options: DataOptions, temp_directory: Path
) -> Iterator[InputSource]:
    """Yield a source for each file. Exhaust its blocks before requesting the next source."""
    for path in expand_paths(paths):
        with TemporaryDirectory(dir=temp_directory) as output_directory:
            try:
                files = extract_files(path, Path(output_directory))
            except Exception as error:  # each decompressor has its own exception types
                raise FileError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
            for name, file_path in files:
                source = InputSource(name, compute_digest=partial(_hash_file, file_path, options.sheet))
                source.blocks = _read_file(file_path, options, source)
                yield source


def _hash_file(path: Path, sheet: str | None) -> str:
    """Hash the extracted content, so that neither renaming nor compression changes the digest."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update((sheet or "").encode())
    return digest.hexdigest()[:16]


def _read_file(path: Path, options: DataOptions, source: InputSource) -> Iterator[Block]:
    with add_error_location(source.name):
        try:
            if read_prefix(path).startswith(_WORKBOOK_SIGNATURES):
                yield from read_workbook(path, options, source)
            elif read_prefix(path).startswith(b"PAR1\x15"):
                yield from _read_parquet(path, source)
            else:
                yield from _read_text(path, options, source)
        except UnicodeError as error:
            raise FileError(f"cannot decode the text ({error}); name its encoding with --encoding") from error
        except (OSError, csv.Error, PolarsError, PanicException, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise FileError(f"the file is damaged or unreadable; export it again ({cause})") from error


def _read_text(path: Path, options: DataOptions, source: InputSource) -> Iterator[Block]:
    with path.open("rb") as binary_file:  # only text beyond ASCII shows the encoding
        chunks = iter(partial(binary_file.read, chardet.DEFAULT_MAX_BYTES + 4), b"")
        sample = next(filterfalse(bytes.isascii, chunks), None) or read_prefix(path, 4096)
    encoding = options.encoding or chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]
    if encoding is None and b"\0" in sample:
        raise FileError("the file is not text, Parquet or a workbook; convert it, or pass --encoding")
    if encoding is None or codecs.lookup(encoding).name in ("ascii", "utf-8"):
        encoding = "utf-8-sig"  # a superset of both
    if not options.encoding and not encoding.lower().startswith("utf"):
        source.notes.append(f"Read the text as {encoding}; --encoding overrides that.")
    with path.open(encoding=encoding) as file:
        is_json = _JSON_OBJECT.search(file.read(4096))
        file.seek(0)
        yield from read_json(file, source) if is_json else read_delimited(file, options, source)


def _read_parquet(path: Path, source: InputSource) -> Iterator[Block]:
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"  # for offsets such as +05:30; the values are UTC
    with path.open("rb") as file:
        pandas_metadata = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    index_names = [name for name in pandas_metadata.get("index_columns", []) if isinstance(name, str)]
    source.left_out |= dict.fromkeys(index_names, "pandas index")
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    row_count = scan.select(pl.len()).collect().item()
    block_rows = 4 * blocks.compute_block_rows(len(scan.collect_schema()))
    frames = (scan.slice(start, block_rows).collect() for start in range(0, row_count, block_rows))
    return blocks.add_row_numbers((len(frame), blocks.extract_frame_columns(frame)) for frame in frames)
