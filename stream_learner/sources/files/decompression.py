"""Extracts compressed files and zip archives, up to a size limit."""

import os
import re
import zipfile
from pathlib import Path
from tempfile import mkstemp
from typing import IO

from xopen import xopen

from stream_learner.errors import FileError
from stream_learner.sources.files.paths import make_natural_sort_key

MAX_COMPRESSION_RATIO = 200  # real tables have ratios of 3 to 30
MIN_SIZE_LIMIT = 2**28  # any archive may extract to this many bytes
ZIP_SIGNATURE = b"PK\x03\x04"
_COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # gzip, bzip2, xz, zstd
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_IGNORED_MEMBER = re.compile(r"(?i)/$|(^|/)(\.|__MACOSX|readme|licen[sc]e)")


def read_prefix(path: Path, byte_count: int = 8) -> bytes:
    with path.open("rb") as file:
        return file.read(byte_count)


def extract_files(path: Path, output_directory: Path) -> list[tuple[str, Path]]:
    """Return the display name and path of each file in `path`. A plain file or a workbook is not copied."""
    name, max_bytes = str(path), max(MIN_SIZE_LIMIT, MAX_COMPRESSION_RATIO * path.stat().st_size)
    if read_prefix(path).startswith(_COMPRESSION_SIGNATURES):
        # Open by descriptor, so that xopen detects the format from the content and not from the file name.
        with os.fdopen(os.open(path, os.O_RDONLY), "rb") as file, xopen(file, "rb", threads=0) as content:
            path = _copy_content(content, output_directory, max_bytes)
    if not read_prefix(path).startswith(ZIP_SIGNATURE):
        return [(name, path)]
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), max_bytes)
        if _WORKBOOK_MEMBERS & set(archive.namelist()):
            return [(name, path)]
        files = []
        for member in sorted(archive.namelist(), key=make_natural_sort_key):
            if not _IGNORED_MEMBER.search(member):
                with archive.open(member) as content:
                    files.append((f"{name}/{member}", _copy_content(content, output_directory, max_bytes)))
        return files


def _copy_content(content: IO[bytes], output_directory: Path, max_bytes: int) -> Path:
    descriptor, name = mkstemp(dir=output_directory)
    with os.fdopen(descriptor, "wb") as output:
        while chunk := content.read(2**20):
            _check_size(output.tell(), max_bytes)
            output.write(chunk)
    return Path(name)


def _check_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise FileError(f"the archive exceeds the extraction limit of {MAX_COMPRESSION_RATIO} times its size")
