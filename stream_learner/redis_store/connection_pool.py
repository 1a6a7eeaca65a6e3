"""Connection pools that never deliver a stale reply."""

import sys
from typing import Any

import redis


class InterruptSafePool(redis.ConnectionPool):
    """Disconnects a connection that is released while an exception propagates, unless that is an error reply.

    redis-py reuses it after an exception between sending and reading, such as KeyboardInterrupt or a signal
    handler's timeout. The next command would then read the interrupted command's reply.
    """

    def release(self, connection: Any) -> None:
        if not isinstance(sys.exception(), redis.ResponseError | None):
            connection.disconnect()
        super().release(connection)


class PrimaryPool(InterruptSafePool):
    """Follows the primary behind one address.

    After a failover, old connections lead to a replica, whose data can be stale. So when the pool reaches a
    different server, or `reset_connections` is called, each connection is reopened before its next use.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(redis_connect_func=self._initialize_connection, **options)
        self.generation = 0
        self._server_run_id: str | None = None
        self._generation_by_connection: dict[Any, int] = {}

    def reset_connections(self) -> None:
        self.generation += 1

    def get_connection(self, *_: Any, **__: Any) -> Any:
        connection = super().get_connection()
        if self._generation_by_connection.get(connection) != self.generation:
            try:
                connection.disconnect()
                connection.connect()
            except BaseException:
                self.release(connection)
                raise
        return connection

    def _initialize_connection(self, connection: Any) -> None:
        connection.on_connect()
        connection.send_command("INFO")
        lines = connection.read_response().decode(errors="replace").splitlines()
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        if info.get("role") == "slave" and info.get("cluster_enabled") != "1":
            raise redis.ReadOnlyError("the server at this address is a replica")
        if info.get("run_id") != self._server_run_id:
            self.reset_connections()
            self._server_run_id = info.get("run_id")
        self._generation_by_connection[connection] = self.generation
