"""Runs any number of streams on a few threads. A suspended stream holds no thread and no connection."""

import contextlib
import dataclasses
import math
import queue
import threading
import time
from collections.abc import Iterator

from stream_learner_workers.fair_queue import MAX_CONCURRENCY, FairQueue

MAX_BLOCKING_READS = 16  # each holds a thread and a connection, but has the lowest latency
THREAD_COUNT = MAX_BLOCKING_READS + MAX_CONCURRENCY + 8  # the rest are for small batches
MAX_BUFFERED_BYTES = 64_000_000  # of input that has been read by tasks that wait for a time slice
CALLER_IDLE_SECONDS = 30  # after its last reply, a stream counts as having callers for this long


@dataclasses.dataclass(frozen=True)
class WaitForSlice:
    """Suspends a task until it gets a time slice for heavy work."""

    buffered_bytes: int = 0


@dataclasses.dataclass(frozen=True)
class Sleep:
    seconds: float
    wake_on_input: bool


type TaskCoroutine = Iterator[WaitForSlice | Sleep]


@dataclasses.dataclass(eq=False)
class Task:
    """One stream's work. `coroutine` yields whenever it has to wait."""

    input_key: str
    coroutine: TaskCoroutine
    is_stopped: bool = False
    is_notified: bool = False  # input has arrived since the task last cleared this flag
    buffered_bytes: int = 0


class Scheduler:
    def __init__(self) -> None:
        self._lock, self._fair_queue = threading.Lock(), FairQueue[Task]()
        self._tasks: dict[str, Task] = {}  # by input key
        self._ready_tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self._sleeping_tasks: dict[Task, tuple[float, bool]] = {}  # the wake time, and `wake_on_input`
        self._blocking_reads = threading.Semaphore(MAX_BLOCKING_READS)
        self._buffered_bytes = 0
        self._reply_times: dict[str, float] = {}  # by input key, for the last two tasks that replied

    @property
    def is_oversubscribed(self) -> bool:
        """Whether there are too many tasks for each to have a blocking read."""
        return len(self._tasks) > MAX_BLOCKING_READS

    def start(self) -> None:
        for _ in range(THREAD_COUNT):
            threading.Thread(target=self._run_tasks, daemon=True).start()

    def stop(self) -> None:
        for _ in range(THREAD_COUNT):
            self._ready_tasks.put(None)

    def add_task(self, task: Task) -> None:
        with self._lock:
            self._tasks[task.input_key] = task
            self._fair_queue.enqueue(task)
            self._grant_slices()

    def remove_task(self, task: Task) -> None:
        with self._lock:
            task.is_stopped = True
            del self._tasks[task.input_key]
            self._wake_task(task)

    def notify_input(self, input_key: str) -> None:
        with self._lock:
            if task := self._tasks.get(input_key):
                task.is_notified = True
                if task in self._sleeping_tasks and self._sleeping_tasks[task][1]:
                    self._wake_task(task)

    def wake_due_tasks(self) -> list[str]:
        """Wake the tasks whose sleep has ended. Return the input keys of those that still wait for input."""
        with self._lock:
            now = time.monotonic()
            for task in [task for task, (wake_time, _) in self._sleeping_tasks.items() if wake_time <= now]:
                self._wake_task(task)
            return [task.input_key for task, (_, on_input) in self._sleeping_tasks.items() if on_input]

    def bypass_overruns(self) -> None:
        """Use the capacity that has become free because running slices have overrun."""
        with self._lock:
            self._grant_slices()

    def try_start_slice(self, task: Task) -> bool:
        """If this returns False, `task` must yield WaitForSlice before any heavy work."""
        with self._lock:
            return self._fair_queue.try_start_slice(task)

    def end_slice(self, task: Task) -> None:
        with self._lock:
            self._fair_queue.end_slice(task)
            self._grant_slices()

    def can_buffer(self, byte_count: int) -> bool:
        return self._buffered_bytes + byte_count <= MAX_BUFFERED_BYTES

    @contextlib.contextmanager
    def reserve_blocking_read(self) -> Iterator[bool]:
        """Yield whether the task may block its thread to wait for input."""
        is_reserved = self._blocking_reads.acquire(blocking=False)
        try:
            yield is_reserved
        finally:
            if is_reserved:
                self._blocking_reads.release()

    def record_reply(self, task: Task) -> None:
        other_replies = [item for item in self._reply_times.items() if item[0] != task.input_key]
        self._reply_times = dict([*other_replies[-1:], (task.input_key, time.monotonic())])

    def has_other_callers(self, task: Task) -> bool:
        """Whether a task other than `task` has replied to a caller recently."""
        reply_times = (reply_time for key, reply_time in self._reply_times.items() if key != task.input_key)
        return time.monotonic() < max(reply_times, default=-math.inf) + CALLER_IDLE_SECONDS

    def _run_tasks(self) -> None:
        task = None
        while task := task or self._ready_tasks.get():
            request = None if task.is_stopped else next(task.coroutine, None)
            with self._lock:
                self._fair_queue.end_slice(task)
                self._suspend_task(task, request)
                task = self._start_next_slice()  # on this thread, to reuse the memory that it has allocated
                self._grant_slices()

    def _suspend_task(self, task: Task, request: WaitForSlice | Sleep | None) -> None:
        if request is None or task.is_stopped:
            task.is_stopped, task.coroutine = True, iter(())  # break the cycle, to free the learners now
            self._fair_queue.discard_usage(task)
        elif isinstance(request, WaitForSlice):
            task.buffered_bytes = request.buffered_bytes
            self._buffered_bytes += request.buffered_bytes
            self._fair_queue.enqueue(task)
        elif request.wake_on_input and task.is_notified:
            self._ready_tasks.put(task)
        else:
            self._sleeping_tasks[task] = time.monotonic() + request.seconds, request.wake_on_input

    def _start_next_slice(self) -> Task | None:
        if task := self._fair_queue.start_next_slice():
            self._buffered_bytes -= task.buffered_bytes
        return task

    def _grant_slices(self) -> None:
        while task := self._start_next_slice():
            self._ready_tasks.put(task)

    def _wake_task(self, task: Task) -> None:
        if self._sleeping_tasks.pop(task, None):
            self._ready_tasks.put(task)
