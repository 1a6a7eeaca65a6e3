"""Runs one stream in a separate process, so that a crash of that process affects no other stream."""

import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator
from typing import NamedTuple

import msgspec

from stream_learner_workers.scheduler import Sleep
from stream_learner_workers.task_config import TaskConfig

MAX_ISOLATED_PROCESSES = 2  # for each worker
POLL_SECONDS = 0.1
_SIGNAL_CAUSES = {-signal.SIGKILL: "SIGKILL, which usually means that the machine ran out of memory"}

_process_slots = threading.Semaphore(MAX_ISOLATED_PROCESSES)


class IsolationRequest(msgspec.Struct):
    """The process commits with its parent's lease, which the parent keeps renewing."""

    config: TaskConfig
    stream_name: str
    lease_token: str
    crash_count: int
    removed_learners: list[str]  # quarantined before any input is processed


class Crash(NamedTuple):
    exit_status: int
    learner_name: str  # of the learner that was running, or ""

    def describe_cause(self) -> str:
        status = self.exit_status
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        location = f"in learner {self.learner_name!r}" if self.learner_name else "outside any learner's step"
        return f"{location}: {_SIGNAL_CAUSES.get(status, cause)}"


def run_isolated(request: IsolationRequest) -> Generator[Sleep, None, Crash | None]:
    """Return None if the process exits normally. Closing the generator kills the process."""
    while not _process_slots.acquire(blocking=False):
        yield Sleep(POLL_SECONDS, wake_on_input=False)
    try:
        return (yield from _run_process(request))
    finally:
        _process_slots.release()


def _run_process(request: IsolationRequest) -> Generator[Sleep, None, Crash | None]:
    with tempfile.TemporaryFile() as learner_file:  # its first line names the running learner
        descriptor = learner_file.fileno()
        command = [sys.executable, "-P", "-m", "stream_learner_workers.isolated_process", str(descriptor)]
        with subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, pass_fds=[descriptor], start_new_session=True
        ) as process:
            try:
                assert process.stdin
                process.stdin.write(msgspec.json.encode(request) + b"\n")  # this keeps secrets out of argv
                while (exit_status := process.poll()) is None:
                    yield Sleep(POLL_SECONDS, wake_on_input=False)
            finally:
                process.kill()
        return Crash(exit_status, learner_file.readline().decode().strip()) if exit_status else None
