"""The file of a saved stream: a ZIP archive of its tables, as plain MessagePack data."""

import itertools
import os
import zipfile
from collections.abc import Iterable
from compression.zstd import ZstdError
from pathlib import Path

import msgspec

from stream_learner.errors import FileError
from stream_learner.migrations.versions import FORMAT_VERSION, check_format_version
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.local_store import LocalStore
from stream_learner.state.store import Table

ITEMS_PER_MEMBER = 10_000
_HEADER_MEMBER = "stream.json"
_decode_items = msgspec.msgpack.Decoder(dict[str, bytes]).decode


class _Header(msgspec.Struct):
    format_version: int = msgspec.field(name="format")
    stream_name: str = msgspec.field(name="stream")


def write_stream_file(
    path: str | os.PathLike[str],
    stream_name: str,
    tables: Iterable[tuple[Table, Iterable[tuple[bytes, bytes]]]],
) -> None:
    """Write each table's keys and values. An existing file at `path` is replaced only by a complete one."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_ZSTANDARD) as archive:
                archive.writestr(_HEADER_MEMBER, msgspec.json.encode(_Header(FORMAT_VERSION, stream_name)))
                for table, items in tables:
                    for number, batch in enumerate(itertools.batched(items, ITEMS_PER_MEMBER, strict=False)):
                        values = {key.decode(): value for key, value in batch}
                        archive.writestr(f"{table}/{number}", msgspec.msgpack.encode(values))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def read_stream_file(path: str | os.PathLike[str]) -> tuple[str, LocalStore]:
    """Return the stream's name and its tables."""
    store = LocalStore()
    try:
        with zipfile.ZipFile(path) as archive:
            header = msgspec.json.decode(archive.read(_HEADER_MEMBER), type=_Header)
            check_format_version(b"%d" % header.format_version)
            for name in archive.namelist():
                if name != _HEADER_MEMBER:
                    store.commit(
                        ChangeSet({Table(name.partition("/")[0]): _decode_items(archive.read(name))})
                    )
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, ZstdError, KeyError, ValueError, EOFError, RuntimeError) as error:
        raise FileError(f"{path} is not a saved stream, or is corrupt: {error}") from None
    return header.stream_name, store
