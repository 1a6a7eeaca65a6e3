"""Runs the routes that query the archive in bounded thread pools, apart from those of all other routes."""

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any

import anyio
from anyio.lowlevel import RunVar

from stream_learner.errors import Backlogged

QUEUE_TIMEOUT_SECONDS = 10


class ThreadPool:
    """Allows `thread_count` concurrent calls for each event loop. `description` names them in errors."""

    def __init__(self, thread_count: int, description: str) -> None:
        self._thread_count, self._description = thread_count, description
        self._limiter = RunVar[anyio.CapacityLimiter](description)

    def __call__[**Parameters, Result](
        self, function: Callable[Parameters, Result]
    ) -> Callable[Parameters, Coroutine[Any, Any, Result]]:
        """Decorate a synchronous route. It raises Backlogged if no thread is free within the timeout."""

        @functools.wraps(function)
        async def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            return await self._run(functools.partial(function, *args, **kwargs), QUEUE_TIMEOUT_SECONDS)

        return call_function

    async def iterate_chunks(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        """Produce each chunk in a thread, so that a slow download holds none while it waits."""
        while (chunk := await self._run(lambda: next(chunks, None), None)) is not None:
            yield chunk

    async def _run[Result](self, function: Callable[[], Result], queue_timeout: float | None) -> Result:
        if (limiter := self._limiter.get(None)) is None:
            self._limiter.set(limiter := anyio.CapacityLimiter(self._thread_count))
        try:
            with anyio.fail_after(queue_timeout):
                await limiter.acquire()
        except TimeoutError:
            detail = f"{self._thread_count} {self._description} are already running: retry shortly"
            raise Backlogged(detail) from None
        try:
            return await anyio.to_thread.run_sync(function, limiter=anyio.CapacityLimiter(1))
        finally:
            limiter.release()


run_in_archive_thread = ThreadPool(12, "archive queries")
run_in_scan_thread = ThreadPool(2, "scans of the archive")  # backtests, segments, suggestions and exports
run_in_erasure_thread = ThreadPool(8, "erasures")  # each mostly waits for the worker
