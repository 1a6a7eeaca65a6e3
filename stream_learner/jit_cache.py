"""The disk cache of compiled kernels.

numba invalidates a kernel only when its own file changes, although it compiles in the functions and constants
of other modules. This cache depends on those modules too.
"""

import contextlib
import functools
import hashlib
import inspect
import io
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys

_PACKAGE_DIRECTORY = Path(__file__).parent
_IMPORT_PATTERN = re.compile(
    r"^(?:lazy )?(?:from|import) stream_learner([\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE
)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class ChecksummedCacheFile(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Each file ends with its SHA-256, which pickle ignores. A corrupt file is a miss, and is overwritten."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        """After a failed or concurrent write, the index can name the data file of another `key`."""
        stored_key, data = super().load(key) or (None, None)
        return data if stored_key == key else None

    def _load_index(self) -> Any:
        return super()._load_index() if _has_valid_checksum(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _has_valid_checksum(self._data_path(name)) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (buffer := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(buffer.getvalue() + hashlib.sha256(buffer.getvalue()).digest())


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Names its files by a digest of the kernel's module and of its transitive imports from this package."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        digest = _compute_source_digest(Path(inspect.getfile(sys.modules[function.__module__])))
        file_name = f"{self._impl.filename_base}.{digest}"
        self._cache_file = ChecksummedCacheFile(self.cache_path, file_name, digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Initialise only numba's runtime. The base method would import the whole compiler, and SciPy."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if (compile_result := self._load_overload(signature, context)) is not None:
                return compile_result
        _log_compilation_once()
        return None

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        """numba loads and saves in this context. A full or read-only disk only costs a compilation."""
        return contextlib.suppress(OSError)


def is_cache_empty(kernel: Any) -> bool:
    """Whether `kernel` has a disk cache, and no process has compiled it there yet."""
    return isinstance(kernel._cache, KernelCache) and not (
        kernel.signatures or kernel._cache._cache_file._load_index()
    )


def _has_valid_checksum(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]


@functools.cache
def _log_compilation_once() -> None:
    logging.getLogger(__name__).info("Compiling the learners. It takes some seconds, once after installing.")


@functools.cache
def _compute_source_digest(module_path: Path) -> str:
    paths = {module_path}
    while new_paths := {imported for path in paths for imported in _find_imported_files(path)} - paths:
        paths |= new_paths
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:16]


@functools.cache
def _find_imported_files(module_path: Path) -> set[Path]:
    """Return the files of this package that the module imports, eagerly or lazily."""
    candidates = []
    for submodule, names in _IMPORT_PATTERN.findall(module_path.read_text(encoding="utf-8")):
        source = _PACKAGE_DIRECTORY.joinpath(*submodule.split("."))
        candidates += [source / name for name in re.findall(r"\w+", names)]
        if submodule:  # the top-level __init__ defines nothing, and lazily imports the whole package
            candidates += [source, source / "__init__"]
    return {file for path in candidates if (file := path.with_suffix(".py")).is_file()}
