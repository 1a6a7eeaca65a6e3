"""Supervises and stops child processes."""

import logging
import subprocess
import threading
from collections.abc import Callable
from typing import Self

from stream_learner.card_data.redaction import RedactingFormatter

POLL_INTERVAL_SECONDS, STOP_TIMEOUT_SECONDS = 0.5, 30

logger = logging.getLogger(__name__)


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


class SupervisedProcess:
    """A context manager that runs a child process, and restarts the process whenever it exits."""

    def __init__(self, name: str, start_process: Callable[[], subprocess.Popen[bytes]]) -> None:
        self._name, self._start_process = name, start_process
        self._stop_event, self._process_lock = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        self._process = self._start_process()
        threading.Thread(target=self._restart_on_exit, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        with self._process_lock:
            stop_process(self._process)

    def _restart_on_exit(self) -> None:
        start_error = None  # logged once, however many attempts fail with it
        while not self._stop_event.wait(POLL_INTERVAL_SECONDS):
            with self._process_lock:
                if (exit_status := self._process.poll()) is not None and not self._stop_event.is_set():
                    if start_error is None:
                        logger.warning("%s exited with status %s; restarting it", self._name, exit_status)
                    try:
                        self._process, start_error = self._start_process(), None
                    except Exception as error:
                        if str(error) != start_error:
                            logger.error("%s; retrying", error)
                        start_error = str(error)


def stop_process(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.terminate()
        try:
            process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
