"""The program that `run_isolated` starts. It runs one stream, and exits when the stream's probation ends."""

import faulthandler
import os
import sys
import threading
import time

import msgspec

from stream_learner.pipeline.learner_errors import LearnerError, learner_observers
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.leases import MAX_WORKER_CRASHES, Lease
from stream_learner_workers.crash_guard import Probation
from stream_learner_workers.isolation import IsolationRequest
from stream_learner_workers.scheduler import Scheduler, Sleep
from stream_learner_workers.stream_task import StreamTask
from stream_learner_workers.task_config import REDIS_TIMEOUT_SECONDS


class IsolatedProbation(Probation):
    def record_commit(self) -> None:
        """Progress resets the count of isolated attempts, so external kills alone never stop a stream."""
        self._store_crash_count(MAX_WORKER_CRASHES + 1)
        super().record_commit()

    def end_probation(self) -> None:
        sys.exit(0)


def main() -> None:
    faulthandler.enable()  # log the traceback of a fatal signal
    learner_descriptor = int(sys.argv[1])
    learner_observers.append(lambda name: os.pwrite(learner_descriptor, f"{name}\n".encode(), 0))
    request = msgspec.json.decode(sys.stdin.buffer.readline(), type=IsolationRequest)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    lease = Lease(RedisConnection(request.config.redis_url, REDIS_TIMEOUT_SECONDS), request.stream_name)
    lease.token, lease.crash_count = request.lease_token, request.crash_count
    reason = "it was removed from the spec after the stream crashed its worker"
    failures = [LearnerError(name, reason, is_permanent=True) for name in request.removed_learners]
    task = StreamTask(lease, Scheduler(), request.config, IsolatedProbation(lease), failures)
    for wait_request in task.coroutine:
        if isinstance(wait_request, Sleep):
            time.sleep(wait_request.seconds)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
