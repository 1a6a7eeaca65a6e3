"""Delivers predictions to the callers that wait for them, over one shared connection."""

import contextlib
import itertools
import secrets
import threading
import time
from concurrent.futures import Future, InvalidStateError

import msgspec

from stream_learner.errors import Conflict, MessageError, StateError, StoreError
from stream_learner.messages.outputs import Document
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import REPLY_CHANNEL_PREFIX, StreamKeys
from stream_learner.redis_store.leases import GET_OWNER_LUA
from stream_learner.redis_store.subscription import Subscription

MONITOR_INTERVAL_SECONDS = 0.1
_GET_ERROR_SCRIPT = GET_OWNER_LUA + "return get_owner(KEYS[1])[2]"


class ReplyListener:
    """A reply address is "CLIENT_ID REQUEST_ID", and a published reply is "REQUEST_ID JSON"."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection, self._client_id = connection, secrets.token_hex(8)
        self._request_ids = itertools.count()
        self._futures: dict[bytes, Future[Document]] = {}  # by request id
        self._monitored_streams: dict[Future[Document], str] = {}
        self._subscription: Subscription | None = None
        self._start_lock, self._is_closed = threading.Lock(), False

    @property
    def is_listening(self) -> bool:
        return self._subscription is not None and self._subscription.is_active

    def register_request(self, future: Future[Document]) -> str:
        """Return the reply address that resolves `future`. Cancel the future to stop waiting."""
        if not self.is_listening:
            subscription = Subscription(self._connection, REPLY_CHANNEL_PREFIX + self._client_id)
            with self._start_lock:
                if self.is_listening:
                    subscription.close()
                else:
                    for target in (self._receive_replies, self._monitor_streams):
                        threading.Thread(target=target, args=[subscription], daemon=True).start()
                    self._subscription = subscription  # last, so that an interrupt leaves none unread
        request_id = b"%d" % next(self._request_ids)
        self._futures[request_id] = future
        future.add_done_callback(lambda _: self._futures.pop(request_id))
        return f"{self._client_id} {request_id.decode()}"

    def monitor_stream(self, stream_name: str, future: Future[Document]) -> None:
        """Fail `future` with the cause, if its stream stops before it is resolved."""
        self._monitored_streams[future] = stream_name
        future.add_done_callback(self._monitored_streams.pop)

    def close(self) -> None:
        self._is_closed = True

    def _receive_replies(self, subscription: Subscription) -> None:
        # Closing the client closes the socket during a read, which then raises ValueError.
        with contextlib.suppress(StoreError, ValueError), contextlib.closing(subscription):
            while not self._is_closed:
                if message := subscription.receive_message(timeout=1):
                    request_id, _, reply = message.partition(b" ")
                    if future := self._futures.get(request_id):
                        with contextlib.suppress(InvalidStateError):  # the caller has just cancelled
                            _resolve_future(future, msgspec.json.decode(reply))

    def _monitor_streams(self, subscription: Subscription) -> None:
        """Query only the streams of requests that have waited for a whole interval."""
        while subscription.is_active and not self._is_closed:
            waiting = self._monitored_streams.copy()
            time.sleep(MONITOR_INTERVAL_SECONDS)
            for name in {name for future, name in waiting.items() if not future.done()}:
                with contextlib.suppress(StoreError, ValueError):
                    if cause := self._connection.run_script(_GET_ERROR_SCRIPT, [StreamKeys(name).lease]):
                        for future in [future for future in waiting if waiting[future] == name]:
                            with contextlib.suppress(InvalidStateError):
                                future.set_exception(make_stopped_error(name, cause.decode()))


def make_stopped_error(stream_name: str, cause: str) -> StateError:
    return StateError(
        f"stream {stream_name!r} has stopped: {cause}. The event is stored, and waits until it resumes"
    )


def _resolve_future(future: Future[Document], reply: Document) -> None:
    if "prediction" in reply:
        future.set_result(reply["prediction"])
    elif "result" in reply:
        future.set_result(reply["result"])
    elif "conflict" in reply:
        future.set_exception(Conflict(reply["conflict"]))
    else:
        future.set_exception(MessageError(reply["refused"]))
