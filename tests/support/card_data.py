"""Public test card numbers, and a search of everything that a service has stored."""

import contextlib
import re
from compression import zstd

from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.tables import RedisTables
from stream_learner.state.store import Table

VISA, MASTERCARD, AMEX = "4111111111111111", "5555555555554444", "378282246310005"
TOKEN_PATTERN = r"411111_[a-z]{16}_1111"  # of VISA
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def add_check_digit(digits):
    """An independent implementation of the Luhn algorithm."""
    doubled = [int(digit) * (2 - index % 2) for index, digit in enumerate(reversed(digits))]
    return digits + str(-sum(value // 10 + value % 10 for value in doubled) % 10)


def expand_frames(data):
    """Return `data`, followed by the content of each Zstandard frame in it."""
    parts = [data]
    for match in re.finditer(re.escape(_ZSTD_MAGIC), data):
        with contextlib.suppress(zstd.ZstdError):
            parts.append(expand_frames(zstd.ZstdDecompressor().decompress(data[match.start() :])))
    return b"\n".join(parts)


def flatten_reply(reply):
    if isinstance(reply, dict):
        reply = list(reply.items())
    if isinstance(reply, list | tuple | set):
        return b"\n".join(map(flatten_reply, reply))
    return reply if isinstance(reply, bytes) else b""


def read_redis_contents(redis_url, stream_name):
    """Return the bytes of every key, and of the stream's compact tables once they are decoded."""
    with contextlib.closing(RedisConnection(redis_url, 60)) as connection, connection.use_client() as redis:
        readers = {
            b"string": redis.get,
            b"hash": redis.hgetall,
            b"set": redis.smembers,
            b"stream": redis.xrange,
        }
        readers[b"zset"] = lambda key: redis.zrange(key, 0, -1)
        contents = {
            key.decode(): [key, readers[key_type](key)]
            for key in redis.scan_iter()
            if (key_type := redis.type(key)) != b"none"
        }
        for table in (Table.RECORDS, Table.PROFILES):
            contents[table.name] = list(RedisTables(connection, stream_name).scan_table(table))
    return {name: expand_frames(flatten_reply(reply)) for name, reply in contents.items()}


def read_file_contents(directory):
    contents = {}
    for path in directory.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # Redis replaces its files
            if path.is_file():
                contents[str(path.relative_to(directory))] = expand_frames(path.read_bytes())
    return contents


def find_locations(contents, *texts):
    return sorted(name for name, data in contents.items() if any(text.encode() in data for text in texts))
