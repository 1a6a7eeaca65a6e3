"""The ids of the latest requests that got a 422, each with the reason. No feature value is stored."""

from stream_learner.errors import MessageError
from stream_learner.messages.message import remove_values_from_reason
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.keys import StreamKeys

GENERATION_SIZE = 10_000  # ids. A full hash replaces the older of the two.
MAX_REASON_LENGTH = 500

_RECORD_SCRIPT = f"""
local state, recent, older = unpack(KEYS)
if redis.call('HEXISTS', state, 'format') == 0 then return end
for index = 2, #ARGV do redis.call('HSET', recent, ARGV[index], ARGV[1]) end
if redis.call('HLEN', recent) >= {GENERATION_SIZE} then redis.call('RENAME', recent, older) end
"""


def record_rejection(connection: RedisConnection, stream_name: str, error: MessageError) -> None:
    keys, reason = StreamKeys(stream_name), remove_values_from_reason(str(error))[:MAX_REASON_LENGTH]
    arguments = [text.encode(errors="backslashreplace") for text in (reason, *error.message_ids)]
    connection.run_script(_RECORD_SCRIPT, [keys.state, *keys.rejected_ids], *arguments)


def find_rejection_reason(connection: RedisConnection, stream_name: str, message_id: str) -> str | None:
    """Return the reason for the latest rejection of a request with this id."""
    with connection.use_client() as redis:
        reasons = (redis.hget(key, message_id) for key in StreamKeys(stream_name).rejected_ids)
        return next((reason.decode() for reason in reasons if reason), None)
