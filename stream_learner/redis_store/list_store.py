"""Reads a stream's lists, and changes them in order with its events."""

from collections.abc import Iterable
from typing import Any

from stream_learner.errors import Unavailable
from stream_learner.messages.commands import ListChange, ListDeletion, build_list_changes
from stream_learner.messages.outputs import Document
from stream_learner.redis_store.commands import send_command
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.replies import ReplyListener
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.state.list_commands import run_list_changes, run_list_deletion
from stream_learner.state.list_reader import ListReader, get_announcement_key
from stream_learner.state.submitted_spec import read_latest_spec

DEFAULT_TIMEOUT_SECONDS = 5

_ANNOUNCE_SCRIPT = """
if redis.call('HEXISTS', KEYS[1], 'format') == 1 then redis.call('HSET', KEYS[1], ARGV[1], 1) end
"""


def change_list(
    connection: RedisConnection,
    listener: ReplyListener,
    stream_name: str,
    list_name: str,
    *,
    add: Iterable[Any] = (),
    remove: Iterable[Any] = (),
    ttl: str | None = None,
    author: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> Document:
    """Create or change a list. `applied` is false if the change is stored, but still waits in the input."""
    tables = StreamTables(connection, stream_name)

    def send_change(change: ListChange) -> Document | None:
        nonlocal timeout
        if (result := send_command(connection, listener, stream_name, change, timeout)) is None:
            connection.run_script(_ANNOUNCE_SCRIPT, [tables.keys.state], get_announcement_key(list_name))
            timeout = 0  # for the remaining parts
        return result

    changes = build_list_changes(list_name, add, remove, ttl, author)
    return run_list_changes(changes, send_change, tables, tables.get_time_ms())


def delete_list(
    connection: RedisConnection,
    listener: ReplyListener,
    stream_name: str,
    list_name: str,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Delete a list that the spec does not name."""

    def send_deletion(deletion: ListDeletion) -> Document:
        if result := send_command(connection, listener, stream_name, deletion, timeout):
            return result
        raise Unavailable(f"no worker answered within {timeout:g} s: retry, to finish deleting {list_name!r}")

    tables = StreamTables(connection, stream_name)
    run_list_deletion(list_name, send_deletion, tables, read_latest_spec(tables))


def read_lists(connection: RedisConnection, stream_name: str) -> Document:
    tables = StreamTables(connection, stream_name)
    return ListReader(tables).describe_lists(read_latest_spec(tables), tables.get_time_ms())


def read_list(
    connection: RedisConnection,
    stream_name: str,
    list_name: str,
    *,
    search: str | None = None,
    before: int | None = None,
    limit: int = 100,
) -> Document:
    """Return a page of a list, newest first. Pass its `next` as `before`, until that is None."""
    tables = StreamTables(connection, stream_name)
    spec, now_ms = read_latest_spec(tables), tables.get_time_ms()
    return ListReader(tables).read_page(list_name, spec, now_ms, search, before, limit)


def find_lists(connection: RedisConnection, stream_name: str, value: Any) -> list[str]:
    """Return the names of the lists that hold `value`."""
    tables = StreamTables(connection, stream_name)
    return ListReader(tables).find_lists(value, tables.get_time_ms())
