"""Chooses the private Redis's `maxmemory`, so that it rejects input before the kernel would kill it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

SERVICE_BYTES = 1_000_000_000  # reserved for the worker and the API
MIN_MEMORY_FRACTION = 1 / 8
# By a hierarchy's controller in /proc/self/cgroup, which is "" for cgroup v2: its mount point and limit file.
_CGROUP_FILES = {
    "": ("sys/fs/cgroup", "memory.max"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
}


def compute_maxmemory(root: Path = Path("/")) -> int:
    """Return half of the memory that the service leaves: the fork that rewrites the AOF can copy it all."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory_bytes = min([physical_bytes, *_read_cgroup_limits(root)])
    return max((memory_bytes - SERVICE_BYTES) // 2, int(memory_bytes * MIN_MEMORY_FRACTION))


def _read_cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limit of this process's cgroup and of each ancestor. A container sees only some."""
    membership_file = root / "proc/self/cgroup"
    for line in membership_file.read_text().splitlines() if membership_file.exists() else ():
        _, controllers, path = line.split(":", 2)
        cgroup = PurePosixPath(path.lstrip("/"))
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            mount_point, file_name = _CGROUP_FILES[controller]
            for directory in (cgroup, *cgroup.parents):
                with contextlib.suppress(OSError, ValueError):  # the file is missing, or holds "max"
                    yield int((root / mount_point / directory / file_name).read_text())
