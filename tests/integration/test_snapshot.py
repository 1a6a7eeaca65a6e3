"""A snapshot has the tables of one commit, and continues as the live stream does."""

import pytest

from stream_learner import Client, Engine
from stream_learner.errors import Conflict, NotFound, Unavailable
from stream_learner.redis_store import stream_copy
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.tables import RedisTables
from stream_learner.state.store import Table
from stream_learner.state.stream_file import read_stream_file
from tests.support.programs import run_cli
from tests.support.redis_servers import run_cluster
from tests.support.services import run_worker
from tests.support.specs import POOL_LEARNERS, make_spec
from tests.support.traffic import add_cards, generate_delayed_labels
from tests.support.waiting import wait_until_drained

SPEC = make_spec(POOL_LEARNERS[-1:], label_window="300s", profiles=[{"name": "card", "by": ["card"]}])
MESSAGES = [
    message | {"t": 1_000_000 + index}
    for index, message in enumerate(add_cards(generate_delayed_labels(0, 1500)))
]
KEYS = StreamKeys("s")


def call_between_pages(monkeypatch, function):
    """Call `function` each time that a snapshot has scanned a page."""
    apply_changes = stream_copy._StreamCopy._apply_changes

    def call_and_apply(self, last_id):
        if last_id == b"+":
            function()
        return apply_changes(self, last_id)

    monkeypatch.setattr(stream_copy._StreamCopy, "_apply_changes", call_and_apply)


@pytest.mark.parametrize("log_page_values", [1, 4000])
def test_snapshot_includes_commits_made_during_the_scan(
    log_page_values, client, redis_client, worker, tmp_path, monkeypatch
):
    def commit_messages():
        client.send("s", remaining[:100])
        del remaining[:100]
        wait_until_drained(client, "s")

    client.put_spec("s", SPEC)
    client.send("s", MESSAGES[:1000])
    wait_until_drained(client, "s")
    remaining = MESSAGES[1000:2800]
    monkeypatch.setattr(stream_copy, "SCAN_PAGE_FIELDS", 50)
    monkeypatch.setattr(stream_copy, "LOG_PAGE_VALUES", log_page_values)
    call_between_pages(monkeypatch, lambda: remaining and commit_messages())
    client.snapshot("s", path := tmp_path / "s.model")

    _, store = read_stream_file(path)
    tables = RedisTables(client._connection, "s")
    for table in set(Table) - {Table.STATE, Table.RECORD_PAGES}:
        assert dict(store.scan_table(table)) == dict(tables.scan_table(table)), table
    assert not list(store.scan_table(Table.RECORD_PAGES))
    assert not redis_client.exists(KEYS.change_log)
    engine = Engine.load(path)
    for target, arguments in ((engine, ()), (client, ("s",))):
        target.send(*arguments, [*remaining, *MESSAGES[2800:]])
    assert engine.metrics() == wait_until_drained(client, "s")


def test_command_saves_stream_of_a_cluster(tmp_path, compiled_kernels):
    with run_cluster(tmp_path) as nodes, Client(nodes[0].url) as client, run_worker(nodes[0].url):
        client.put_spec("s", SPEC)
        client.send("s", MESSAGES)
        metrics = wait_until_drained(client, "s")
        assert "Saved s" in run_cli("snapshot", "s", tmp_path / "s.model", "--redis-url", nodes[0].url)
    assert Engine.load(tmp_path / "s.model").metrics() == metrics


def test_failed_snapshot_writes_no_file(client, tmp_path, monkeypatch):
    def interfere():
        with pytest.raises(Conflict, match="another snapshot"):
            client.snapshot("s", path)
        client.delete("s")

    with pytest.raises(NotFound):
        client.snapshot("s", path := tmp_path / "s.model")
    client.put_spec("s", SPEC)
    call_between_pages(monkeypatch, interfere)
    with pytest.raises(Unavailable, match="deleted"):
        client.snapshot("s", path)
    assert not path.exists()
