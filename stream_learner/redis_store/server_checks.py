"""Checks a server's mode, version, eviction policy and permissions, before anything is written."""

from collections.abc import Mapping
from typing import Any

from stream_learner.errors import StoreError

MIN_REDIS_VERSION = 7
ACL_RULES = "~sl:* &sl:* +@all -@dangerous +info"

_KEY, _CHANNEL = "sl:{any}:key", "sl:any"
# The commands that this package uses, by the dummy arguments with which they are checked.
_COMMANDS_BY_ARGUMENTS = {
    _KEY: "TYPE EXISTS DEL UNLINK HGETALL SMEMBERS XLEN GET HLEN PERSIST",
    f"{_KEY} 0": "HGET HSCAN HMGET HEXISTS HSTRLEN HDEL SADD SREM ZREM SET EXPIRE XPENDING",
    f"{_KEY} 0 0": "HSET HSETNX HINCRBY ZADD ZRANGE ZREMRANGEBYSCORE XRANGE XREVRANGE XDEL XTRIM",
}
_REQUIRED_COMMANDS = [
    *(f"{name} {arguments}" for arguments, names in _COMMANDS_BY_ARGUMENTS.items() for name in names.split()),
    *(f"XADD {_KEY} * data 0", f"XREAD STREAMS {_KEY} 0", f"XINFO STREAM {_KEY}", "EVALSHA 0 0"),
    *(f"RENAME {_KEY} {_KEY}", f"XINFO GROUPS {_KEY}", f"XGROUP CREATE {_KEY} 0 0", f"XCLAIM {_KEY} 0 0 0 0"),
    *(f"PUBLISH {_CHANNEL} 0", f"SUBSCRIBE {_CHANNEL}", "PING", "TIME"),
]
_FIND_DENIED_SCRIPT = """
local denied = {}
for _, command in ipairs(ARGV) do
    local words = {}
    for word in command:gmatch('%S+') do table.insert(words, word) end
    if not redis.acl_check_cmd(unpack(words)) then table.insert(denied, words[1]) end
end
return denied
"""


def check_server_info(info: Mapping[str, Any]) -> None:
    """Check the reply to INFO, because managed servers forbid CONFIG. Valkey reports Redis version 7.2."""
    if info.get("redis_mode", info.get("server_mode")) == "sentinel":
        raise StoreError(
            "the server is a Redis Sentinel, which stores no data: give the address of the primary, or of a "
            "proxy that follows it"
        )
    if int(str(version := info["redis_version"]).partition(".")[0]) < MIN_REDIS_VERSION:
        raise StoreError(
            f"the server is Redis {version}: use Redis {MIN_REDIS_VERSION}.0 or later, or Valkey"
        )
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        raise StoreError(f"Redis can evict stream data under {policy}: set maxmemory-policy noeviction")


def check_permissions(client: Any) -> None:
    if denied := client.eval(_FIND_DENIED_SCRIPT, 0, *_REQUIRED_COMMANDS):
        raise make_permission_error(f"{b', '.join(denied).decode()} on names that start with sl:")


def make_permission_error(detail: str) -> StoreError:
    return StoreError(f"the Redis user lacks a permission ({detail}). Give it the ACL rules `{ACL_RULES}`")
