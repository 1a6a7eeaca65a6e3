"""The secret that card numbers are hashed with, and the stored reference by which every process finds it."""

import contextlib
import hashlib
import os
import secrets
import tempfile
from pathlib import Path
from typing import Self

import msgspec

from stream_learner.errors import StateError

HASH_KEY_VARIABLE = "STREAM_LEARNER_HASH_KEY"
HASH_KEY_FILE_NAME = "hash-key"
HASH_KEY_FIELD = "hash_key"  # of Table.STATE, in an Engine and in a saved file


class KeyReference(msgspec.Struct, omit_defaults=True, frozen=True):
    """Identifies a key. A key that is a setting has neither `path` nor `key`."""

    digest: str
    path: str | None = None  # of the key's file
    key: str | None = None  # the key itself, if no process was given one

    @classmethod
    def from_setting(cls, key: str) -> Self:
        return cls(_compute_digest(key))

    @classmethod
    def from_directory(cls, data_directory: Path) -> Self:
        """Refer to the key file in `data_directory`, which is created if it is missing."""
        path = data_directory.expanduser().absolute() / HASH_KEY_FILE_NAME
        try:
            if not path.exists():
                _create_key_file(path)
            return cls(_compute_digest(path.read_text().strip()), str(path))
        except OSError as error:
            raise StateError(
                f"card numbers need a hash key, but {path} cannot be used ({error.strerror}): "
                f"set {HASH_KEY_VARIABLE}"
            ) from None

    @classmethod
    def from_new_key(cls) -> Self:
        return cls(_compute_digest(key := secrets.token_hex(32)), key=key)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return msgspec.json.decode(data, type=cls)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def load_key(self, setting: str | None) -> bytes:
        """Return the key, or raise StateError. With another key, a card would get another token."""
        paths = [Path(self.path or ""), get_data_directory() / HASH_KEY_FILE_NAME]
        for key in [setting] if setting else [self.key, *map(_read_key_file, paths)]:
            if key and _compute_digest(key) == self.digest:
                return key.encode()
        problem = "is another key" if setting else "is not set"
        source = f"the text in {self.path}" if self.path else "the key that the stream was run with"
        raise StateError(
            f"card numbers must be hashed with the stream's key, but {HASH_KEY_VARIABLE} {problem}: "
            f"set it to {source}"
        )


def get_key_setting() -> str | None:
    return os.environ.get(HASH_KEY_VARIABLE) or None


def get_data_directory() -> Path:
    """Return the data directory that the environment names, or else the default."""
    data_home = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(os.environ.get("STREAM_LEARNER_DATA_DIR") or Path(data_home, "stream-learner")).expanduser()


def _compute_digest(key: str) -> str:
    return hashlib.blake2b(key.encode(), digest_size=8, person=b"key reference").hexdigest()


def _read_key_file(path: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        return path.read_text().strip()
    return None


def _create_key_file(path: Path) -> None:
    """The file appears atomically, with mode 0600. If another process has just created one, that is kept."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as temp_file:
        temp_file.write(secrets.token_hex(32))
        temp_file.flush()
        os.fsync(temp_file.fileno())
        with contextlib.suppress(FileExistsError):
            path.hardlink_to(temp_file.name)
