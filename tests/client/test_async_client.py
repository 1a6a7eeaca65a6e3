import asyncio
import inspect
import random

import pytest

from stream_learner import AsyncClient, Client
from stream_learner.errors import Conflict, MessageError, NotFound, PredictionTimeout
from tests.support.redis_servers import RedisServer
from tests.support.services import run_worker
from tests.support.specs import ALWAYS_FALSE, make_spec

SPEC = make_spec([ALWAYS_FALSE], rules=[{"name": "large", "when": "a > 0", "then": "block"}])


def run_with_client(redis_url, function):
    async def run_function():
        async with AsyncClient(redis_url) as client:
            await client.put_spec("s", SPEC)
            await function(client)

    asyncio.run(run_function())


def test_methods_match_those_of_client():
    for name in {name for name in dir(Client) if not name.startswith("_")} - {"create_request"}:
        method = getattr(AsyncClient, name)
        assert inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
        assert inspect.signature(method).parameters == inspect.signature(getattr(Client, name)).parameters


def test_results_and_errors_match_those_of_client(redis_url, client, worker):
    async def use_client(async_client):
        assert await async_client.send("s", [{"id": 1, "x": {}, "y": True}]) == ["1"]
        prediction = await async_client.predict("s", {"a": 1}, id=2, timeout=60)
        assert prediction == client.predict("s", {"a": 1}, id=2, timeout=60)
        assert await async_client.event("s", 1) == client.event("s", 1)
        predictions = [prediction async for prediction in async_client.follow("s", wait=False)]
        assert predictions == list(client.follow("s", wait=False))
        with pytest.raises(Conflict):
            await async_client.predict("s", {"a": 2}, id=2, timeout=60)
        with pytest.raises(NotFound):
            await async_client.predict("missing", {}, timeout=0)

    run_with_client(redis_url, use_client)


def test_timeout_raises_without_fallback(redis_url):
    async def use_client(client):
        with pytest.raises(PredictionTimeout):
            await client.predict("s", {}, timeout=0.01)

    run_with_client(redis_url, use_client)


def test_cancelled_calls_disturb_no_other(redis_server, compiled_kernels):
    async def use_client(client):
        async def check_call(index):
            if index % 3:
                fallback = "allow" if index % 3 == 1 else None
                prediction = await client.predict("s", {"a": index % 2}, index, 60, fallback=fallback)
                assert (prediction["id"], prediction["prediction"]) == (str(index), bool(index % 2))
            else:
                assert await client.spec("s") == SPEC

        follower = asyncio.ensure_future(anext(client.follow("idle")))
        rng, tasks = random.Random(0), [asyncio.create_task(check_call(index)) for index in range(300)]
        cancelled_tasks = [*rng.sample(tasks, 150), follower]
        for task in cancelled_tasks:
            await asyncio.sleep(rng.choice([0, 0, 0.001]))
            task.cancel()
        await asyncio.gather(*(task for task in tasks if task not in cancelled_tasks))
        results = await asyncio.gather(*cancelled_tasks, return_exceptions=True)
        assert all(result is None or isinstance(result, asyncio.CancelledError) for result in results)
        assert await client.get_fallback_count() == 0

    with run_worker(redis_server.url):
        run_with_client(redis_server.url, use_client)


def test_invalid_event_fails_no_concurrent_call(redis_url, worker):
    async def use_client(client):
        calls = (
            client.predict("s", {"a": "text" if index % 7 == 0 else 1}, index, 60) for index in range(100)
        )
        for index, result in enumerate(await asyncio.gather(*calls, return_exceptions=True)):
            assert isinstance(result, MessageError) if index % 7 == 0 else result["id"] == str(index)
        assert (await client.metrics("s"))["events"] == 85

    run_with_client(redis_url, use_client)


def test_concurrent_calls_are_retried_until_redis_returns(tmp_path, compiled_kernels):
    async def use_client(client):
        server.kill()
        tasks = [asyncio.create_task(client.predict("s", {"a": 1}, index, 60)) for index in range(50)]
        # This call is queued last, so the others have failed once when it returns.
        await asyncio.sleep(0)
        assert (await client.predict("s", {"a": 1}, "last", 60, fallback="review"))["fallback"]
        server.start()
        with run_worker(server.url):
            assert [result["id"] for result in await asyncio.gather(*tasks)] == list(map(str, range(50)))

    with RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as server:
        run_with_client(server.url, use_client)
