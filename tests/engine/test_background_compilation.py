import os
import subprocess
import sys
from unittest import mock

import pytest

from stream_learner.engine import background_compilation
from stream_learner.engine.background_compilation import compile_in_background


@pytest.fixture
def processes(monkeypatch):
    """The processes that are started, as if the cache were empty and there were two cores."""
    started, start_process = [], subprocess.Popen

    def record_process(*arguments, **options):
        started.append(start_process(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record_process)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(background_compilation, "is_cache_empty", lambda kernel: True)
    return started


def test_second_process_succeeds(processes):
    with compile_in_background():
        assert [process.wait(600) for process in processes] == [0]


def test_second_process_is_stopped_after_an_error(processes):
    with pytest.raises(ZeroDivisionError), compile_in_background():
        raise ZeroDivisionError
    assert [process.returncode is not None for process in processes] == [True]


@pytest.mark.parametrize(
    "patch",
    [
        mock.patch.object(background_compilation, "is_cache_empty", lambda kernel: False),
        mock.patch.object(os, "process_cpu_count", lambda: 1),
        mock.patch.object(sys, "frozen", True, create=True),
        mock.patch.object(sys, "executable", os.devnull),
    ],
    ids=["cached", "one core", "frozen", "no interpreter"],
)
def test_context_runs_without_a_second_process(processes, patch):
    with patch, compile_in_background():
        assert processes == []
