"""The directory in which `serve` stores its data and secrets. Only its owner can read it."""

import contextlib
import fcntl
import os
import secrets
import tempfile
from pathlib import Path
from typing import IO

from stream_learner.client.archive_location import ARCHIVE_FILE_NAME, URL_FILE_NAME, make_local_archive_url
from stream_learner.errors import StoreError, Unavailable
from stream_learner.redis_store.outages import outage_diagnostics
from stream_learner.settings import Settings
from stream_learner_cli.service.redis_diagnosis import diagnose_free_space, diagnose_full_disk


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.redis_directory, self.url_file = self.path / "redis", self.path / "redis-url"
        self._archive_url_file = self.path / URL_FILE_NAME

    def create_directories(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.redis_directory.mkdir(0o700, exist_ok=True)

    def write_private_file(self, path: Path, text: str, *, replace: bool = True) -> None:
        """Create `path` atomically, with mode 0600. An existing file is kept unless `replace` is true."""
        with tempfile.NamedTemporaryFile("w", dir=self.path) as temp_file:
            temp_file.write(text)
            temp_file.flush()
            os.fsync(temp_file.fileno())
            if replace:
                path.unlink(missing_ok=True)
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(temp_file.name)

    def load_signing_key(self) -> str:
        """Return the private Redis's signing key, created on first use and stored beside the signed data."""
        if not (key_file := self.path / "signing-key").exists():
            self.write_private_file(key_file, secrets.token_hex(32), replace=False)
        return key_file.read_text().strip()

    def read_redis_url(self) -> str:
        """Return the private Redis's last URL, or "" if it has never run."""
        return self.url_file.read_text().strip() if self.url_file.exists() else ""

    def create_archive_file(self) -> str:
        """Return the URL of the SQLite archive. SQLite gives its other files the mode of this one."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        (self.path / ARCHIVE_FILE_NAME).touch(0o600)
        return make_local_archive_url(self.path)

    def record_archive_url(self, url: str | None) -> None:
        """Record the archive of the private Redis for other commands. None means the SQLite file."""
        if url:
            self.write_private_file(self._archive_url_file, url + "\n")
        else:
            self._archive_url_file.unlink(missing_ok=True)

    def read_archive_url(self) -> str:
        url_file = self._archive_url_file
        return url_file.read_text().strip() if url_file.exists() else make_local_archive_url(self.path)

    def acquire_lock(self, name: str) -> IO[str] | None:
        """Return a file that holds the lock while any process has it open, or None if the lock is held."""
        lock_file = (self.redis_directory / f"{name}.lock").open("a")
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock_file.close()
            return None
        return lock_file

    def check_free_space(self) -> None:
        if message := diagnose_free_space(self.redis_directory):
            raise StoreError(f"Redis cannot run: {message}")

    def register_outage_diagnostic(self) -> None:
        """Make this process's errors name a full disk as the reason why the private Redis is unavailable."""
        outage_diagnostics[self.read_redis_url()] = lambda: diagnose_full_disk(self.redis_directory)

    def is_redis_running(self) -> bool:
        if lock_file := self.acquire_lock("redis"):
            lock_file.close()
        return lock_file is None


def add_local_archive(settings: Settings, redis_url: str) -> Settings:
    """Return `settings` with the archive of `serve`, if they name none and `redis_url` is its Redis."""
    directory = DataDirectory(settings.data_dir)
    if settings.archive_url or redis_url != directory.read_redis_url():
        return settings
    return settings.model_copy(update={"archive_url": directory.read_archive_url()})


def get_redis_url(settings: Settings) -> str:
    """Return the configured URL, or that of the private Redis if it is running."""
    if settings.redis_url:
        return settings.redis_url
    directory = DataDirectory(settings.data_dir)
    # A stale URL is never used, because another program may now be listening on its port.
    if directory.url_file.exists() and directory.is_redis_running():
        directory.register_outage_diagnostic()
        return directory.read_redis_url()
    directory.check_free_space()
    raise Unavailable(
        f"no service is running on {directory.path}: start `stream-learner serve`, pass the --data-dir "
        "that it was started with, or pass --redis-url"
    )
