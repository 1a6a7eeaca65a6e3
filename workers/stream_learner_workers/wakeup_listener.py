"""Wakes sleeping streams. `Client` and the API publish a notification; a plain XADD is found by polling."""

import contextlib
import threading
import time

from stream_learner.errors import StoreError
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import WAKEUP_CHANNEL
from stream_learner.redis_store.subscription import Subscription
from stream_learner_workers.scheduler import Scheduler

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.05, 0.5  # between polls
POLL_CPU_FRACTION = 0.02  # of one core
OVERRUN_CHECK_SECONDS = 0.1


class WakeupListener:
    """`membership_changed` is set when a stream or a worker is added or removed."""

    def __init__(self, connection: RedisConnection, scheduler: Scheduler) -> None:
        self._connection, self._scheduler = connection, scheduler
        self.membership_changed, self._stopped = threading.Event(), threading.Event()

    def start(self) -> None:
        for loop in (self._receive_notifications, self._poll_inputs, self._check_overruns):
            threading.Thread(target=loop, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _receive_notifications(self) -> None:
        while not self._stopped.is_set():
            with (
                contextlib.suppress(StoreError),
                contextlib.closing(Subscription(self._connection, WAKEUP_CHANNEL)) as subscription,
            ):
                self.membership_changed.set()  # a notification may have preceded the subscription
                while not self._stopped.is_set():
                    if input_key := subscription.receive_message(timeout=0.25):
                        self._scheduler.notify_input(input_key.decode(errors="replace"))
                    elif input_key is not None:
                        self.membership_changed.set()
            self._stopped.wait(0.25)

    def _poll_inputs(self) -> None:
        interval = MIN_POLL_SECONDS
        while not self._stopped.wait(interval):
            start_cpu_time = time.thread_time()
            with contextlib.suppress(StoreError):
                for input_key in self._connection.find_nonempty_streams(self._scheduler.wake_due_tasks()):
                    self._scheduler.notify_input(input_key)
            interval = (time.thread_time() - start_cpu_time) / POLL_CPU_FRACTION
            interval = min(max(interval, MIN_POLL_SECONDS), MAX_POLL_SECONDS)

    def _check_overruns(self) -> None:
        """This has its own thread, because an unresponsive shard can block polling."""
        while not self._stopped.wait(OVERRUN_CHECK_SECONDS):
            self._scheduler.bypass_overruns()
