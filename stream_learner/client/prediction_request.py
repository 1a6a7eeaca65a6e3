"""One request for a prediction, which a thread or a coroutine can wait for, and its fallback."""

import contextlib
import enum
import math
import threading
import time
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
lazy import asyncio

import msgspec

from stream_learner.client.batch_queue import BatchQueue
from stream_learner.errors import (
    Backlogged,
    InvalidInput,
    MessageError,
    PredictionTimeout,
    StateError,
    StoreError,
    Unavailable,
)
from stream_learner.messages.message import Message, parse_time_ms, validate_message
from stream_learner.messages.outputs import Action, Document
from stream_learner.redis_store.connection import RedisConnection, retry_until_timeout
from stream_learner.redis_store.event_guard import EventGuard
from stream_learner.redis_store.fallback_recorder import FallbackRecorder
from stream_learner.redis_store.producer import Producer
from stream_learner.redis_store.replies import ReplyListener, make_stopped_error

MAX_SUBMIT_THREADS = 40
MIN_CHECK_SECONDS = 0.01  # between checks of whether a timeout has started
# Any other error is the caller's own, such as a mistyped stream name, which a fallback must not hide.
_SERVICE_ERRORS = (TimeoutError, StoreError, StateError, Backlogged)
_ACTIONS_BY_DECISION = {"allow": "allowed", "block": "blocked", "review": None}


class FallbackPrediction(msgspec.Struct, kw_only=True):
    """The caller's own `fallback` decision, returned because no prediction arrived in time."""

    id: str
    prediction: bool
    score: None = None
    learners: dict[str, bool] = {}
    decision: Action
    risk: None = None
    fallback: bool = True
    fallback_reason: str


class _Storage(enum.Enum):
    NOT_STORED = enum.auto()
    UNKNOWN = enum.auto()  # the write may have been sent, but Redis has not confirmed it
    STORED = enum.auto()


class RequestContext:
    """What the requests of one client share within a process."""

    def __init__(self, connection: RedisConnection, max_backlog: int, retry_timeout: float) -> None:
        self.connection, self.max_backlog, self.retry_timeout = connection, max_backlog, retry_timeout
        self.listener, self.recorder = ReplyListener(connection), FallbackRecorder(connection)
        self.guard = EventGuard(connection, self.listener)
        self.executor = ThreadPoolExecutor(MAX_SUBMIT_THREADS, "predict")
        self.queue = BatchQueue(self.executor, PredictionRequest.store_batch)
        self.fallback_count, self._count_lock = 0, threading.Lock()

    def count_fallback(self) -> None:
        with self._count_lock:
            self.fallback_count += 1

    def close(self) -> None:
        self.executor.shutdown()
        self.recorder.close()
        self.listener.close()


class PredictionRequest:
    """Call either `wait` or `wait_async`, once. Each stores the event and returns its prediction.

    With a `fallback`, `timeout` covers the whole request, so only other threads wait for Redis.
    With none, it starts when the event is stored.
    """

    def __init__(
        self,
        context: RequestContext,
        stream_name: str,
        message: Message,
        timeout: float,
        fallback: Action | None,
    ) -> None:
        if not 0 <= timeout <= threading.TIMEOUT_MAX:
            raise InvalidInput(f"`timeout` must be a finite number of seconds, at least 0, got {timeout!r}")
        if fallback not in (None, *_ACTIONS_BY_DECISION):
            raise InvalidInput(f"`fallback` must be 'allow', 'block' or 'review', got {fallback!r:.80}")
        validate_message(message)
        parse_time_ms(message.t)
        if message.x is None:
            raise MessageError("`x` is required: a prediction needs an event")
        self._context, self._stream_name, self._message = context, stream_name, message
        self._timeout, self._fallback = timeout, fallback
        self._reply, self._storage = Future[Document](), _Storage.NOT_STORED
        self._deadline = math.inf  # until the timeout starts

    def wait(self) -> Document:
        try:
            if self._fallback:
                self._submit()
            else:
                self._store_with_retries()
            return self._reply.result(min(self._deadline - time.monotonic(), self._timeout))
        except _SERVICE_ERRORS as error:
            return self._handle_failure(error)
        finally:
            self._reply.cancel()

    async def wait_async(self) -> Document:
        """This avoids `asyncio.wrap_future` and `asyncio.timeout`, which take as long as all the rest."""
        timer: asyncio.TimerHandle

        def check_deadline() -> None:
            nonlocal timer
            if (remaining_seconds := self._deadline - time.monotonic()) <= 0:
                self._fail_reply(TimeoutError())
            else:
                timer = loop.call_later(min(remaining_seconds, check_interval), check_deadline)

        def wake_caller(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(is_done.set)

        loop, is_done = asyncio.get_running_loop(), asyncio.Event()
        check_interval = max(self._timeout, MIN_CHECK_SECONDS)
        timer = loop.call_later(self._timeout, check_deadline)
        self._reply.add_done_callback(wake_caller)
        try:
            self._submit()
            await is_done.wait()
            return self._reply.result()
        except _SERVICE_ERRORS as error:
            return self._handle_failure(error)
        finally:
            timer.cancel()
            self._reply.cancel()

    @staticmethod
    def store_batch(requests: list[PredictionRequest]) -> None:
        """Store one stream's submitted requests in one trip to Redis. An error fails their replies."""
        requests = [request for request in requests if request._submission.set_running_or_notify_cancel()]
        try:
            PredictionRequest._store_events(requests)
        except Exception as error:
            for request in requests:
                request._retry_or_fail(error)
        for request in requests:
            request._submission.set_result(None)

    def _submit(self) -> None:
        if self._fallback:
            self._deadline = time.monotonic() + self._timeout
        self._submission = Future[None]()
        self._context.queue.add_item(self._stream_name, self)

    def _retry_or_fail(self, error: Exception) -> None:
        def store_or_fail() -> None:
            try:
                self._store_with_retries()
            except Exception as last_error:
                self._fail_reply(last_error)

        if isinstance(error, Unavailable) and self._context.retry_timeout and not self._fallback:
            with contextlib.suppress(RuntimeError):  # the client is closed
                self._context.executor.submit(store_or_fail)
                return
        self._fail_reply(error)

    def _store_with_retries(self) -> None:
        retry_until_timeout(lambda: self._store_events([self]), self._context.retry_timeout)

    @staticmethod
    def _store_events(requests: list[PredictionRequest]) -> None:
        lines: dict[PredictionRequest, bytes] = {}
        for request in requests:
            try:
                if not request._reply.done():  # or else the caller has stopped waiting
                    lines[request] = request._encode_event()
            except StoreError:
                raise
            except Exception as error:  # this event's own, which must not fail the others
                request._fail_reply(error)
        if not lines:
            return
        context, stream_name = requests[0]._context, requests[0]._stream_name
        addresses = [context.listener.register_request(request._reply) for request in lines]
        producer = Producer(context.connection, stream_name, context.max_backlog)
        try:
            stop_cause = producer.append_requests(list(lines.values()), addresses)
        except Unavailable:
            for request in lines:
                request._storage = _Storage.UNKNOWN
            raise
        for request in lines:
            request._storage = _Storage.STORED
            request._deadline = min(request._deadline, time.monotonic() + request._timeout)
            context.listener.monitor_stream(stream_name, request._reply)
        if stop_cause:
            raise make_stopped_error(stream_name, stop_cause)

    def _encode_event(self) -> bytes:
        self._message = self._context.guard.check_event(self._stream_name, self._message)
        return msgspec.json.encode(self._message)

    def _fail_reply(self, error: Exception) -> None:
        with contextlib.suppress(InvalidStateError):
            self._reply.set_exception(error)

    def _handle_failure(self, error: Exception) -> Document:
        """Return the fallback, or raise if there is none."""
        is_timeout, event_id = isinstance(error, TimeoutError), self._message.id
        reason = f"no prediction arrived within {self._timeout:g} s" if is_timeout else str(error)
        if not self._fallback:
            if not is_timeout:
                raise error
            raise PredictionTimeout(
                f"{reason}. Event {event_id!r} is stored and will still be processed: "
                "retry with the same id to get its prediction"
            ) from None
        self._context.count_fallback()
        self._submission.cancel()
        self._submission.add_done_callback(
            lambda _: self._context.recorder.add_fallback(self._stream_name, self._build_action_message())
        )
        prediction = FallbackPrediction(
            id=str(event_id),
            prediction=self._fallback == "block",
            decision=self._fallback,
            fallback_reason=reason,
        )
        return msgspec.structs.asdict(prediction)

    def _build_action_message(self) -> Message | None:
        """An action with no event would be rejected, so an event that may be missing is sent again."""
        message, action = self._message, _ACTIONS_BY_DECISION[self._fallback or "review"]
        if not action or message.action or self._storage is _Storage.NOT_STORED:
            return None
        base = message if self._storage is _Storage.UNKNOWN else Message(id=message.id, t=message.t)
        return msgspec.structs.replace(base, action=action)
