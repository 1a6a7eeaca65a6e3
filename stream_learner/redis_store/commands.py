"""Appends a command to a stream's input, and waits for its result."""

from concurrent.futures import Future

from stream_learner.messages.commands import Command, encode_command
from stream_learner.messages.encoder import EncodedEntries
from stream_learner.messages.outputs import Document
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.producer import Producer
from stream_learner.redis_store.replies import ReplyListener

_MAX_BACKLOG = 2**53  # a full backlog of events must not keep an analyst from blocking a card


def send_command(
    connection: RedisConnection, listener: ReplyListener, stream_name: str, command: Command, timeout: float
) -> Document | None:
    """Return the result, or None if the command is stored but was not applied within `timeout` seconds.

    Raise Conflict or MessageError if the worker rejects the command.
    """
    producer, reply = Producer(connection, stream_name, _MAX_BACKLOG), Future[Document]()
    try:
        entries = EncodedEntries("command", [(encode_command(command), 1)])
        address = listener.register_request(reply)
        stop_cause = producer.append_entries(entries, require_stream=True, reply_address=address)
        return None if stop_cause else reply.result(timeout)
    except TimeoutError:
        return None
    finally:
        reply.cancel()
