"""A worker claims an equal number of the streams, and renews their leases."""

import contextlib
import os
import random
import secrets
import socket
import threading
import time

from stream_learner.errors import StoreError, Unavailable
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import STREAMS_KEY
from stream_learner.redis_store.leases import WorkerRegistry, list_stream_names, notify_workers
from stream_learner.settings import Settings
from stream_learner_workers.crash_guard import CrashGuard
from stream_learner_workers.health import WorkerHealth
from stream_learner_workers.scheduler import Scheduler
from stream_learner_workers.stream_task import StreamTask
from stream_learner_workers.task_config import REDIS_TIMEOUT_SECONDS, TaskConfig
from stream_learner_workers.wakeup_listener import WakeupListener

SERVER_CHECK_INTERVAL_SECONDS = 30
# Fractions of `lease_seconds`. A lease expires early, so that another worker loads the stream in that time.
LEASE_FRACTION, CYCLE_FRACTION = 0.7, 0.1
CYCLES_PER_RENEWAL = 1.5
MAX_CLAIMS_PER_REQUEST = 250


class Worker:
    def __init__(self, redis_url: str, settings: Settings) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.ready, self.health = threading.Event(), WorkerHealth(self.name)
        self._connection = RedisConnection(redis_url, REDIS_TIMEOUT_SECONDS)
        lease_ms = int(settings.lease_seconds * LEASE_FRACTION * 1000)
        self._registry = WorkerRegistry(self._connection, self.name, lease_ms)
        self._cycle_seconds = min(settings.lease_seconds * CYCLE_FRACTION, 1)
        self._task_config = TaskConfig.from_settings(redis_url, settings)
        self._tasks: dict[str, StreamTask] = {}  # by stream name
        self._stream_names: list[str] = []
        self._scheduler = Scheduler()
        self._wakeup_listener = WakeupListener(self._connection, self._scheduler)
        self._next_check_time, self._next_renewal_time, self._is_stopping = 0.0, 0.0, False

    def run(self) -> None:
        """Run until `stop`. Wait for an unavailable Redis, but raise if it is unsuitable at startup."""
        with contextlib.ExitStack() as cleanup:
            for component in (self._scheduler, self._wakeup_listener):
                component.start()
                cleanup.callback(component.stop)
            self._maintain_leases()

    def stop(self) -> None:
        """Make `run` release every stream and return. A signal handler may call this."""
        self._is_stopping = True

    def _maintain_leases(self) -> None:
        while not self._is_stopping:
            try:
                self._run_lease_cycle()
            except StoreError as error:
                if not isinstance(error, Unavailable):
                    if not self.ready.is_set():
                        raise
                    self._release_streams(list(self._tasks))
                    self._next_check_time = 0
                self.health.record_cycle(str(error))
                time.sleep(min(self._cycle_seconds, 0.25))
            else:
                self.health.record_cycle(None)
                self.ready.set()
                self._wait_for_next_cycle()
        with contextlib.suppress(StoreError):
            self._registry.unregister_worker()
        self._release_streams(list(self._tasks))

    def _run_lease_cycle(self) -> None:
        self._connection.ping()
        if time.monotonic() > self._next_check_time:
            self._connection.check_server()
            self._next_check_time = time.monotonic() + SERVER_CHECK_INTERVAL_SECONDS
        # The shard of a global key can be down while the shards of the streams are available.
        worker_names = [self.name]
        with contextlib.suppress(Unavailable):
            worker_names = self._registry.send_heartbeat()
        with contextlib.suppress(Unavailable), self._connection.guard_shard(STREAMS_KEY):
            self._stream_names = list_stream_names(self._connection)
        if self.health.error:  # this worker is new or has recovered, so the others must release streams
            notify_workers(self._connection)
        quota, remainder = divmod(len(self._stream_names), len(worker_names))
        self._rebalance_streams(quota + (worker_names.index(self.name) < remainder))

    def _rebalance_streams(self, quota: int) -> None:
        owned = {name for name, task in self._tasks.items() if not task.is_stopped} & set(self._stream_names)
        if (now := time.monotonic()) > self._next_renewal_time or self.health.error:
            owned = self._registry.renew_leases([self._tasks[name].lease for name in owned])
            self._next_renewal_time = now + CYCLES_PER_RENEWAL * self._cycle_seconds
        deadline = time.monotonic() + self._cycle_seconds
        self._release_streams([*self._tasks.keys() - owned, *sorted(owned)[quota:]])
        candidates = list(set(self._stream_names) - self._tasks.keys())
        random.shuffle(candidates)
        while candidates and len(self._tasks) < quota and time.monotonic() < deadline:
            claim_count = min(quota - len(self._tasks), MAX_CLAIMS_PER_REQUEST)
            for lease in self._registry.claim_leases(candidates[-claim_count:]):
                task = StreamTask(
                    lease, self._scheduler, self._task_config, CrashGuard(lease, self._task_config)
                )
                self._tasks[lease.stream_name] = task
                self._scheduler.add_task(task)
            del candidates[-claim_count:]

    def _release_streams(self, stream_names: list[str]) -> None:
        """This does not wait for a running batch: without the lease, its commit is rejected."""
        tasks = [self._tasks.pop(name) for name in stream_names]
        for task in tasks:
            self._scheduler.remove_task(task)
        with contextlib.suppress(StoreError):  # the leases then expire
            if tasks:
                self._registry.release_leases([task.lease for task in tasks])
                notify_workers(self._connection)

    def _wait_for_next_cycle(self) -> None:
        """Return early if the streams or the workers change."""
        deadline, changed = time.monotonic() + self._cycle_seconds, self._wakeup_listener.membership_changed
        while not self._is_stopping and (remaining_seconds := deadline - time.monotonic()) > 0:
            if changed.wait(min(remaining_seconds, 0.1)):
                changed.clear()
                return
