"""The program that runs a worker's archiver. In a process of its own, it never holds the worker's GIL."""

import os
import signal
import subprocess
import sys
import threading

from stream_learner.settings import ENV_PREFIX, Settings
from stream_learner_cli.service.subprocesses import configure_logging
lazy from stream_learner_workers.archiver import Archiver

NICE_INCREMENT = 10  # so that predictions come first on a busy machine
STOP_TIMEOUT_SECONDS = 5  # for the running transaction, which the next archiver would otherwise repeat


def start_archiver_process(redis_url: str, archive_url: str) -> subprocess.Popen[bytes]:
    """The process reads its other settings from the environment, and stops when its stdin is closed."""
    environment = os.environ | {f"{ENV_PREFIX}REDIS_URL": redis_url, f"{ENV_PREFIX}ARCHIVE_URL": archive_url}
    command = [sys.executable, "-P", "-m", "stream_learner_cli.service.archiver_process"]
    # Ctrl-C does not reach another process group. In another session, Linux would ignore its niceness.
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, process_group=0)


def main() -> None:
    configure_logging()
    settings = Settings.load()
    archiver = Archiver(settings.redis_url or "", settings)
    os.nice(NICE_INCREMENT)  # after the slow imports, for which the first query would wait

    def stop_archiver(*_: object) -> None:
        archiver.stop()
        signal.alarm(STOP_TIMEOUT_SECONDS)  # SIGALRM ends the process, even within a call to the database

    def stop_when_stdin_closes() -> None:
        os.read(0, 1)
        stop_archiver()

    signal.signal(signal.SIGTERM, stop_archiver)
    threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
    archiver.run()


if __name__ == "__main__":
    main()
