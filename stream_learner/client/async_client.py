"""`Client` for asyncio. Each method is `Client`'s own, so the two cannot differ."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, Self

from stream_learner.client.sync_client import Client
from stream_learner.messages.encoder import build_message
from stream_learner.messages.outputs import Action, Document

MAX_THREADS = 256  # each is started only when the others are busy


def _make_async[**Parameters, Result](
    method: Callable[Concatenate[Client, Parameters], Result],
) -> Callable[Concatenate[AsyncClient, Parameters], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def call_method(
        self: AsyncClient, /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        return await self._run_in_thread(functools.partial(method, self._client, *args, **kwargs))

    return call_method


def _make_async_generator[**Parameters](
    method: Callable[Concatenate[Client, Parameters], Iterator[bytes]],
) -> Callable[Concatenate[AsyncClient, Parameters], AsyncIterator[bytes]]:
    @functools.wraps(method)
    async def generate_chunks(
        self: AsyncClient, /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> AsyncIterator[bytes]:
        chunks = method(self._client, *args, **kwargs)
        while (chunk := await self._run_in_thread(lambda: next(chunks, None))) is not None:
            yield chunk

    return generate_chunks


class AsyncClient:
    """Takes the parameters of `Client`, and has its methods as coroutines. None blocks the event loop.

    Commands run in the client's own threads, so a cancelled call completes or never starts, and leaves no
    reply unread. A call that waits for its prediction holds no thread.
    """

    def __init__(self, redis_url: str, **options: Any) -> None:
        self._client = Client(redis_url, **options)
        self._executors_by_pid: dict[int, ThreadPoolExecutor] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._run_in_thread(self._client.close)
        if executor := self._executors_by_pid.pop(os.getpid(), None):
            executor.shutdown(wait=False)

    async def predict(
        self,
        name: str,
        x: Mapping[str, Any],
        id: str | int | None = None,
        timeout: float = 1,
        *,
        fallback: Action | None = None,
        t: float | str | None = None,
    ) -> Document:
        """See `Client.predict`."""
        message = build_message({"id": id, "x": dict(x), "t": t})
        return await self._client.create_request(name, message, timeout, fallback).wait_async()

    async def follow(self, name: str, after: str = "0", *, wait: bool = True) -> AsyncIterator[Document]:
        """See `Client.follow`. Iterate with `async for`."""
        pages = self._client._follow_pages(name, after, wait=wait)
        while (page := await self._run_in_thread(lambda: next(pages, None))) is not None:
            for prediction in page:
                yield prediction

    stream_events_csv = _make_async_generator(Client.stream_events_csv)
    add_rule = _make_async(Client.add_rule)
    apply = _make_async(Client.apply)
    backtest_rule = _make_async(Client.backtest_rule)
    check_rule = _make_async(Client.check_rule)
    claim_review = _make_async(Client.claim_review)
    delete = _make_async(Client.delete)
    delete_list = _make_async(Client.delete_list)
    event = _make_async(Client.event)
    experts = _make_async(Client.experts)
    erase_value = _make_async(Client.erase_value)
    export_events = _make_async(Client.export_events)
    find_lists = _make_async(Client.find_lists)
    get_archive_summary = _make_async(Client.get_archive_summary)
    get_fallback_count = _make_async(Client.get_fallback_count)
    get_list = _make_async(Client.get_list)
    get_lists = _make_async(Client.get_lists)
    get_segments = _make_async(Client.get_segments)
    get_versioned_spec = _make_async(Client.get_versioned_spec)
    history = _make_async(Client.history)
    list_related_events = _make_async(Client.list_related_events)
    list_reviews = _make_async(Client.list_reviews)
    metrics = _make_async(Client.metrics)
    mistakes = _make_async(Client.mistakes)
    open_archive = _make_async(Client.open_archive)
    ping = _make_async(Client.ping)
    put_spec = _make_async(Client.put_spec)
    rejected = _make_async(Client.rejected)
    release_review = _make_async(Client.release_review)
    retire_rule = _make_async(Client.retire_rule)
    rollback_spec = _make_async(Client.rollback_spec)
    search_events = _make_async(Client.search_events)
    send = _make_async(Client.send)
    record_rejection = _make_async(Client.record_rejection)
    send_batch = _make_async(Client.send_batch)
    send_messages = _make_async(Client.send_messages)
    snapshot = _make_async(Client.snapshot)
    spec = _make_async(Client.spec)
    specs = _make_async(Client.specs)
    status = _make_async(Client.status)
    streams = _make_async(Client.streams)
    submit_verdict = _make_async(Client.submit_verdict)
    suggest_rules = _make_async(Client.suggest_rules)
    update_list = _make_async(Client.update_list)
    update_rule = _make_async(Client.update_rule)

    async def _run_in_thread[Result](self, function: Callable[[], Result]) -> Result:
        executors, pid = self._executors_by_pid, os.getpid()
        executor = executors.get(pid) or executors.setdefault(pid, ThreadPoolExecutor(MAX_THREADS, "client"))
        return await asyncio.get_running_loop().run_in_executor(executor, function)
