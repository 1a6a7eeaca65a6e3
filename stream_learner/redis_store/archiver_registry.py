"""Records the live archivers, and assigns each stream to one of them.

An archiver's name is its database's id, a colon and a random token. The assignment only avoids duplicate
work: each write checks the cursor in the database, so two archivers that disagree do no harm.
"""

import hashlib

from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import ARCHIVERS_KEY
from stream_learner.redis_store.leases import GET_OWNER_LUA

# A heartbeat of 0 ms unregisters the archiver.
_HEARTBEAT_SCRIPT = f"""{GET_OWNER_LUA}
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('ZADD', KEYS[1], get_time_ms() + ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', get_time_ms())
"""
_LIST_SCRIPT = f"{GET_OWNER_LUA} return redis.call('ZRANGEBYSCORE', KEYS[1], get_time_ms(), '+inf')"


def send_archiver_heartbeat(connection: RedisConnection, archiver_name: str, duration_ms: int) -> None:
    with connection.guard_shard(ARCHIVERS_KEY):
        connection.run_script(_HEARTBEAT_SCRIPT, [ARCHIVERS_KEY], archiver_name, duration_ms)


def list_archivers(connection: RedisConnection) -> list[str]:
    with connection.guard_shard(ARCHIVERS_KEY):
        return [name.decode() for name in connection.run_script(_LIST_SCRIPT, [ARCHIVERS_KEY])]


def get_database_id(archiver_name: str) -> str:
    return archiver_name.partition(":")[0]


def select_archiver(archiver_names: list[str], stream_name: str, database_id: str) -> str:
    """Select by rendezvous hashing. A stream stays with `database_id` while that has an archiver."""
    candidates = [name for name in archiver_names if get_database_id(name) == database_id] or archiver_names
    return max(candidates, key=lambda name: hashlib.sha256(f"{name} {stream_name}".encode()).digest())
