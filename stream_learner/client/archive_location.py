"""Locates the data directory of a local `serve`, and the archive in it."""

import os
from pathlib import Path
from urllib.parse import quote

ARCHIVE_FILE_NAME = "archive.sqlite3"
URL_FILE_NAME = "archive-url"  # exists if `serve` was given another database


def get_default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "stream-learner"


def make_local_archive_url(data_dir: Path) -> str:
    return f"sqlite:///{quote(str(data_dir.expanduser().resolve() / ARCHIVE_FILE_NAME))}"


def find_archive_url(data_dir: str | os.PathLike[str] | None) -> str | None:
    """Return STREAM_LEARNER_ARCHIVE_URL, or else the archive that `serve` last used in `data_dir`, if any."""
    if url := os.environ.get("STREAM_LEARNER_ARCHIVE_URL"):
        return url
    directory = Path(
        data_dir or os.environ.get("STREAM_LEARNER_DATA_DIR") or get_default_data_dir()
    ).expanduser()
    if os.access(url_file := directory / URL_FILE_NAME, os.R_OK):
        return url_file.read_text().strip()
    return make_local_archive_url(directory) if os.access(directory / ARCHIVE_FILE_NAME, os.R_OK) else None
