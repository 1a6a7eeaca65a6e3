import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import stream_learner
from stream_learner.jit import compile_kernel
from stream_learner.jit_cache import is_cache_empty

KERNEL_TEMPLATE = """\
from stream_learner.jit import compile_kernel
{import_statement}
@compile_kernel
def get_value():
    return {expression}
"""
PROGRAM = """\
from stream_learner import middle, outer
middle.get_value  # resolves a lazy import, which numba cannot type
print(outer.get_value(), outer.get_value.stats.cache_hits.total())
"""


@pytest.mark.parametrize("import_keyword", ["from", "lazy from"])
def test_cache_is_invalidated_only_by_a_change_in_a_transitive_import(tmp_path, import_keyword):
    package = tmp_path / "stream_learner"
    shutil.copytree(Path(stream_learner.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    (package / "inner.py").write_text(KERNEL_TEMPLATE.format(import_statement="", expression=1))
    (package / "middle.py").write_text(f"{import_keyword} stream_learner.inner import (\n    get_value,\n)\n")
    (package / "outer.py").write_text(
        KERNEL_TEMPLATE.format(
            import_statement="from stream_learner import middle", expression="middle.get_value()"
        )
    )

    def get_value_and_cache_hits():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=120).split()

    assert get_value_and_cache_hits() == ["1", "0"]
    (package / "advisers" / "linear.py").write_text("# The kernel does not import this module.\n")
    assert get_value_and_cache_hits() == ["1", "1"]
    (package / "inner.py").write_text(KERNEL_TEMPLATE.format(import_statement="", expression=2))
    assert get_value_and_cache_hits() == ["2", "0"]


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def double(value):
    return 2 * value


def count_cache_hits(value=21):
    kernel = compile_kernel(double)
    assert kernel(value) == double(value)
    return kernel.stats.cache_hits.total()


def test_cache_is_empty_only_before_the_first_compilation(cache_directory):
    assert is_cache_empty(compile_kernel(double))
    count_cache_hits()
    assert not is_cache_empty(compile_kernel(double))


def flip_middle_bit(content):
    index = len(content) // 2
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: content[::-1],
    "bit-flipped": flip_middle_bit,
}


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_file_is_replaced(cache_directory, pattern, corruption):
    count_cache_hits()
    (path,) = cache_directory.rglob(pattern)
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_data_file_of_another_signature_is_not_loaded(cache_directory):
    count_cache_hits(1)
    count_cache_hits(0.25)
    integer_path, float_path = sorted(cache_directory.rglob("*.nbc"))
    integer_path.copy(float_path)
    assert [count_cache_hits(0.25), count_cache_hits(0.25)] == [0, 1]


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("failing_function", ["os.replace", "tempfile.TemporaryFile"])
def test_kernel_runs_when_cache_is_unwritable(cache_directory, monkeypatch, failing_function, error_number):
    def raise_error(*_, **__):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(failing_function, raise_error)
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]
    assert not any(path.is_file() for path in cache_directory.rglob("*"))
