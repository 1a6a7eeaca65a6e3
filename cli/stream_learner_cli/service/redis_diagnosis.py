"""Finds out why the private Redis has exited, from its disk and its log."""

import re
import shutil
from pathlib import Path

MIN_FREE_BYTES = 1_000_000  # with less, Redis would exit again at once
LOG_NAME, QUOTED_LINE_COUNT = "redis.log", 3

_FULL_DISK_PATTERN = re.compile(r"Short write|No space left on device|Disk quota exceeded")
_NEWER_FORMAT_PATTERN = re.compile(r"Can't handle RDB format version|Wrong signature|Unknown command")
_LOG_LINE_PATTERN = re.compile(r"\d+:\w \d+ \w+ \d+ [\d:.]+ (?P<level>.) (?P<text>.*)")


def diagnose_free_space(redis_directory: Path) -> str | None:
    """Return a message if the disk is too full to start Redis."""
    if redis_directory.exists() and shutil.disk_usage(redis_directory).free < MIN_FREE_BYTES:
        return _describe_full_disk(redis_directory)
    return None


def diagnose_full_disk(redis_directory: Path) -> str | None:
    """Return a message if the disk is full, or was too full for the write that made Redis exit."""
    if _FULL_DISK_PATTERN.search(_read_last_warnings(redis_directory)):
        return _describe_full_disk(redis_directory)
    return diagnose_free_space(redis_directory)


def describe_startup_failure(redis_directory: Path) -> str:
    warnings = _read_last_warnings(redis_directory)
    if _NEWER_FORMAT_PATTERN.search(warnings):
        return f"its data needs the server that wrote it, a newer Redis or Valkey ({warnings})"
    return diagnose_full_disk(redis_directory) or warnings or "it logged no cause"


def _describe_full_disk(redis_directory: Path) -> str:
    return (
        f"there is no space left on the disk that holds {redis_directory}, which has "
        f"{shutil.disk_usage(redis_directory).free:,} bytes free. No acknowledged write is lost: free some "
        "disk space to continue"
    )


def _read_last_warnings(redis_directory: Path) -> str:
    """Return the warnings that end the log. An error before Redis starts logging has no prefix."""
    try:
        lines = (redis_directory / LOG_NAME).read_text(errors="replace").splitlines()
    except OSError:
        return ""
    warnings = []
    for line in lines[-QUOTED_LINE_COUNT:]:
        match = _LOG_LINE_PATTERN.match(line)
        if not match or (match["level"] == "#" and not match["text"].startswith("WARNING")):
            warnings.append(match["text"] if match else line)
    return " ".join(warnings).strip()
