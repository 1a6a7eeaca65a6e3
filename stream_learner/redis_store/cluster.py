"""A Redis Cluster client that works while any one shard is down."""

# mypy: allow-untyped-calls

import contextlib
from collections.abc import Callable
from typing import Any

import redis

from stream_learner.redis_store.server_checks import check_server_info

_NODE_DOWN_ERRORS = redis.ConnectionError, redis.TimeoutError


def disable_xread_parsing(client: Any) -> Any:
    """Make XREAD return each entry's fields and values as one list, because building a dict is slow."""
    client.set_response_callback("XREAD", lambda reply, **_: reply)
    return client


class ClusterClient(redis.RedisCluster):
    """Avoids redis-py's default node, which is the first shard even if that shard is down."""

    _last_responsive_node = ""

    def command(self, **options: Any) -> Any:
        """The constructor calls this method."""
        return self._call_any_primary(lambda client: client.command(**options))

    def time(self, **options: Any) -> Any:
        return self._call_any_primary(lambda client: client.time(**options))

    def determine_slot(self, *command: Any) -> int | None:
        """XREAD's key has no fixed position, so redis-py would query the default node for every read."""
        if command[0] == "XREAD":
            return int(self.keyslot(command[command.index(b"STREAMS") + 1]))
        return super().determine_slot(*command)

    def get_redis_connection(self, node: Any) -> Any:
        return disable_xread_parsing(super().get_redis_connection(node))

    def check_shards(self) -> None:
        for node in self.get_primaries():
            with contextlib.suppress(*_NODE_DOWN_ERRORS):
                check_server_info(self.get_redis_connection(node).info())

    def _call_any_primary(self, operation: Callable[[Any], Any]) -> Any:
        def call_node(node: Any) -> Any:
            reply = operation(self.get_redis_connection(node))
            self._last_responsive_node = node.name
            return reply

        *nodes, last = sorted(self.get_primaries(), key=lambda node: node.name != self._last_responsive_node)
        for node in nodes:
            with contextlib.suppress(*_NODE_DOWN_ERRORS):
                return call_node(node)
        return call_node(last)
