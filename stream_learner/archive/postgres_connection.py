"""A psycopg connection that never waits indefinitely."""

from typing import Any

import psycopg
from psycopg.abc import PQGen


class TimedConnection(psycopg.Connection[Any]):
    """A reply that takes longer than `reply_timeout` seconds closes the connection."""

    reply_timeout: float = 60

    def wait[Result](self, gen: PQGen[Result], interval: float = 0.1, timeout: float | None = None) -> Result:
        try:
            return super().wait(gen, interval, timeout or self.reply_timeout)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise psycopg.OperationalError(
                f"PostgreSQL did not reply in {self.reply_timeout} seconds"
            ) from None
