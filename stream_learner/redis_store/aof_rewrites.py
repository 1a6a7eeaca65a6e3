"""Rewrites the private Redis's append-only file, which otherwise keeps deleted data.

AOF_REWRITES_KEY counts the rewrites that are `requested` and `completed`. Only the private Redis has it.
"""

from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import AOF_REWRITES_KEY

# In both scripts, the HDEL makes Redis accept the write at `maxmemory`.
_REQUEST_SCRIPT = """
if redis.call('EXISTS', KEYS[1]) == 0 then return end
redis.call('HDEL', KEYS[1], '')
redis.call('HINCRBY', KEYS[1], 'requested', 1)
"""
_COMPLETE_SCRIPT = """
redis.call('HDEL', KEYS[1], '')
redis.call('HSET', KEYS[1], 'completed', ARGV[1])
"""


def request_aof_rewrite(connection: RedisConnection) -> None:
    connection.run_script(_REQUEST_SCRIPT, [AOF_REWRITES_KEY])


def is_aof_rewrite_pending(connection: RedisConnection) -> bool:
    with connection.use_client() as redis:
        requested, completed = redis.hmget(AOF_REWRITES_KEY, "requested", "completed")
    return int(requested or 0) > int(completed or 0)


class AofRewriter:
    """Call `poll` regularly. A rewrite starts one call after its request is seen, so after the deletion."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._seen_count = 0
        self._running: tuple[int, str] | None = None  # the requests that it covers, and the server's run id

    def poll_requests(self) -> None:
        with self._connection.use_client() as redis:
            requested, completed = redis.hmget(AOF_REWRITES_KEY, "requested", "completed")
            if completed is None:
                self._connection.run_script(_COMPLETE_SCRIPT, [AOF_REWRITES_KEY], 0)
            due_count, self._seen_count = self._seen_count, int(requested or 0)
            if due_count <= int(completed or 0):
                return
            info = redis.info()
            if info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
                return
            running, self._running = self._running, None
            if running and running[1] == info["run_id"] and info["aof_last_bgrewrite_status"] == "ok":
                self._connection.run_script(_COMPLETE_SCRIPT, [AOF_REWRITES_KEY], running[0])
            else:
                redis.bgrewriteaof()
                self._running = due_count, info["run_id"]
