"""Waits for a stream's worker to process the input that is already stored."""

import time

from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.002, 0.1
# Each commit trims the entries that it processed. A script keeps the entry's data on the server.
_COUNT_EARLIER_SCRIPT = "return #redis.call('XRANGE', KEYS[1], '-', ARGV[1], 'COUNT', 1)"
_GET_LAST_ID_SCRIPT = """
local entry = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
return entry and entry[1] or '0'
"""


def wait_for_input(connection: RedisConnection, stream_name: str, timeout: float) -> bool:
    """Return True once every message stored before this call is committed, or False after `timeout` s."""
    keys, deadline, delay = [StreamKeys(stream_name).input], time.monotonic() + timeout, MIN_POLL_SECONDS
    last_entry_id = connection.run_script(_GET_LAST_ID_SCRIPT, keys)
    while connection.run_script(_COUNT_EARLIER_SCRIPT, keys, last_entry_id):
        if time.monotonic() >= deadline:
            return False
        time.sleep(delay)
        delay = min(1.5 * delay, MAX_POLL_SECONDS)
    return True
