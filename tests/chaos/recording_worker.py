"""The command line, with a worker that records the id of each tick. Ticks are part of a stream's input."""

from stream_learner.redis_store.leases import Lease
from stream_learner_cli.main import main

_APPEND_TICK_SCRIPT = """
local lease, input, tick_ids = unpack(KEYS)
if redis.call('HGET', lease, 'token') ~= ARGV[1] then return end
redis.call('HDEL', lease, '')
redis.call('RPUSH', tick_ids, redis.call('XADD', input, '*', 'tick', ''))
"""


def get_tick_ids_key(stream_name):
    return f"ticks:{{{stream_name}}}"


def append_recorded_tick(lease):
    keys = [lease.keys.lease, lease.keys.input, get_tick_ids_key(lease.stream_name)]
    lease.connection.run_script(_APPEND_TICK_SCRIPT, keys, lease.token)


if __name__ == "__main__":
    Lease.append_tick = append_recorded_tick
    main()
