"""Keeps a stream that kills its process, by a native fault or by exhausting memory, away from the others.

A stream is on probation from loading until it has drained its backlog, or has kept committing for
PROBATION_SECONDS. A process that dies meanwhile leaves a count in the lease. After MAX_WORKER_CRASHES, the
stream must pass probation in a separate process. If that crashes too, the stream stops and reports the cause.
"""

import logging
import time

from stream_learner.redis_store.leases import MAX_WORKER_CRASHES, Lease
from stream_learner.redis_store.stream_store import LeaseLostError
from stream_learner.spec.model import load_spec
from stream_learner.spec.plan import find_kept_learners
from stream_learner.state.submitted_spec import decode_spec, decode_submitted_spec
from stream_learner_workers.isolation import Crash, IsolationRequest, run_isolated
from stream_learner_workers.scheduler import Sleep, TaskCoroutine, WaitForSlice
from stream_learner_workers.task_config import TaskConfig

PROBATION_SECONDS = 2
# The count at which a stream stops. A container's OOM kill can end the worker with its isolated process.
MAX_CRASHES = MAX_WORKER_CRASHES + 3
SPEC_POLL_SECONDS = 1

logger = logging.getLogger(__name__)


class Probation:
    """Maintains the lease's `crashes` field."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self.is_active = lease, False
        self._end_time: float | None = None

    def start_probation(self) -> TaskCoroutine:
        """Run this before each load of the stream."""
        self._store_crash_count(self._lease.crash_count + 1)
        self.is_active, self._end_time = True, None
        yield from ()

    def record_commit(self) -> None:
        self._end_time = self._end_time or time.monotonic() + PROBATION_SECONDS
        if time.monotonic() > self._end_time:
            self.end_probation()

    def end_probation(self) -> None:
        self._store_crash_count(0)
        self.is_active, self._lease.crash_count = False, 0

    def _store_crash_count(self, crash_count: int) -> None:
        if not self._lease.store_crash_count(crash_count):
            raise LeaseLostError


class CrashGuard(Probation):
    """A worker's Probation, which first isolates a stream that has crashed too often."""

    def __init__(self, lease: Lease, config: TaskConfig) -> None:
        super().__init__(lease)
        self._config = config
        self._last_crash: Crash | None = None
        self._removed_learners: list[str] = []  # in the last isolated attempt

    def start_probation(self) -> TaskCoroutine:
        if self._lease.crash_count >= MAX_WORKER_CRASHES:
            while self._lease.crash_count:
                if self._lease.crash_count >= MAX_CRASHES:
                    yield from self._wait_for_learner_removal()
                yield from self._retry_in_isolation()
            yield WaitForSlice()
        yield from super().start_probation()

    def _retry_in_isolation(self) -> TaskCoroutine:
        lease = self._lease
        logger.warning("stream %s may have crashed a worker: retrying in its own process", lease.stream_name)
        request = IsolationRequest(
            self._config, lease.stream_name, lease.token, lease.crash_count, self._removed_learners
        )
        if (crash := (yield from run_isolated(request))) is None:
            lease.crash_count = 0
        elif self._last_crash or lease.crash_count >= MAX_CRASHES:  # one crash could be an external kill
            lease.crash_count = MAX_CRASHES
        self._last_crash = crash

    def _wait_for_learner_removal(self) -> TaskCoroutine:
        """A new spec is queued behind the input that crashes, so its removals must apply in advance."""
        lease, description = self._lease, _describe_crashes(self._last_crash)
        self._store_crash_count(MAX_CRASHES)
        lease.report_error(description)
        logger.error("stream %s has stopped: %s", lease.stream_name, description)
        while set(removed_learners := _find_removed_learners(lease)) <= set(self._removed_learners):
            yield Sleep(SPEC_POLL_SECONDS, wake_on_input=False)
        self._removed_learners = removed_learners


def _find_removed_learners(lease: Lease) -> list[str]:
    """Return the running learners that the latest submitted spec removes or restarts."""
    with lease.connection.use_client() as redis:
        stored_spec, *submitted = redis.hmget(lease.keys.state, ["spec", "given", "given_format"])
    if stored_spec is None:
        raise LeaseLostError  # the stream was deleted
    spec = decode_spec(stored_spec)
    kept_learners = find_kept_learners(spec, load_spec(decode_submitted_spec(*submitted)))
    return [learner.name for learner in spec.learners if learner.name not in kept_learners]


def _describe_crashes(crash: Crash | None) -> str:
    cause = crash.describe_cause() if crash else "probably by running out of memory"
    learner = repr(crash.learner_name) if crash and crash.learner_name else "the learner responsible"
    return (
        f"its input repeatedly crashes the worker process, {cause}. No data is lost, and other streams "
        f"continue. Send a spec without {learner}, or fix the cause and restart the worker"
    )
