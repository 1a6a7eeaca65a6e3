"""Expands paths and glob patterns to files."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from stream_learner.errors import FileError


def expand_paths(paths: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """Return the distinct files in the order given. A pattern's matches are in natural sort order."""
    files: list[Path] = []
    for path in map(Path, paths):
        matches = [str(path)] if path.exists() else glob.glob(str(path))  # noqa: PTH207
        if not matches:
            raise FileError(f"{path}: no such file")
        files += map(Path, sorted(matches, key=make_natural_sort_key))
    if non_files := [path for path in files if not path.is_file()]:
        raise FileError(f"{non_files[0]}: not a regular file; pass files, or a pattern such as '*.csv'")
    return list(dict.fromkeys(files))


def make_natural_sort_key(name: str) -> str:
    """Pad the numbers in `name`, so that day2 sorts before day10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
