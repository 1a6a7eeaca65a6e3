"""A Redis that lacks memory, or cannot write to its disk, is named as the cause."""

import pytest

from stream_learner import Client
from stream_learner.errors import Unavailable
from stream_learner.pipeline.timer_transitions import TIMER_BURST
from stream_learner.redis_store.tables import RedisTables
from stream_learner.state.store import Table
from tests.support.redis_servers import RedisServer
from tests.support.services import run_worker
from tests.support.specs import ALWAYS_TRUE, make_spec
from tests.support.waiting import wait_until, wait_until_drained


def test_full_redis_is_reported_and_shorter_label_window_frees_memory(tmp_path, compiled_kernels):
    event_count = 5 * TIMER_BURST
    with (
        RedisServer(tmp_path) as server,
        Client(server.url, retry_timeout=0, timeout=60) as client,
        run_worker(server.url),
    ):
        client.put_spec("s", make_spec([ALWAYS_TRUE], label_window="30d"))
        client.send("s", [{"id": index, "t": index, "x": {}, "y": True} for index in range(event_count)])
        wait_until_drained(client, "s")
        assert client.status("s")["error"] is None

        server.admin.config_set("maxmemory", 1)
        assert "Redis is full" in client.status("s")["error"]
        with pytest.raises(Unavailable, match=r"Redis is full.*`maxmemory`"):
            client.send("s", {"id": "rejected", "x": {}})
        client.apply("s", make_spec([ALWAYS_TRUE], label_window="100s"), force=True)
        tables = RedisTables(client._connection, "s")
        wait_until(lambda: len(dict(tables.scan_table(Table.RECORDS))) == 100)

        server.admin.config_set("maxmemory", 0)
        assert client.status("s")["error"] is None
        assert client.metrics("s")["events"] == event_count


def test_redis_that_cannot_save_is_reported(tmp_path):
    with (
        RedisServer(tmp_path, "--save", "3600 1") as server,
        Client(server.url, retry_timeout=0, timeout=60) as client,
    ):
        client.put_spec("s", make_spec([ALWAYS_TRUE]))
        (tmp_path / "dump.rdb").mkdir()  # the snapshot cannot replace a directory
        server.admin.bgsave()
        assert "cannot write to its disk" in wait_until(lambda: client.status("s")["error"])
        with pytest.raises(Unavailable, match="cannot write to its disk"):
            client.send("s", {"x": {}})
