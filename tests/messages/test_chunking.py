import json
import random

import pytest

from stream_learner.messages import chunking
from stream_learner.messages.message import MAX_MESSAGE_BYTES, InvalidMessage
from stream_learner.messages.parser import parse_messages

FORMATTERS = {
    "lines": lambda messages: "\n".join(map(json.dumps, messages)),
    "spaced lines": lambda messages: "\n \r\n".join(map(json.dumps, messages)) + "\n\n",
    "array": json.dumps,
    "indented array": lambda messages: f" {json.dumps(messages, indent=2)}\n",
}


def parse_chunks(text):
    return [parse_messages(chunk) for chunk in chunking.split_into_chunks(text.encode())]


@pytest.mark.parametrize("format_messages", FORMATTERS.values(), ids=FORMATTERS)
def test_chunks_contain_the_same_messages_as_the_text(format_messages, monkeypatch):
    monkeypatch.setattr(chunking, "MAX_CHUNK_MESSAGES", 5)
    rng = random.Random(0)
    strings = ("".join(rng.choices('\\"[]{},\né ', k=rng.randrange(40))) for _ in range(600))
    text = format_messages(
        [{"id": index, "x": {string: [string, {"a": float("nan")}]}} for index, string in enumerate(strings)]
    )
    for byte_count in (34, 50, 501, 4000):
        monkeypatch.setattr(chunking, "MAX_CHUNK_BYTES", byte_count)
        chunks = parse_chunks(text)
        assert [message for chunk in chunks for message in chunk] == parse_messages(text.encode())
        assert max(map(len, chunks)) <= 6


@pytest.mark.parametrize("format_messages", FORMATTERS.values(), ids=FORMATTERS)
def test_only_the_oversized_message_is_rejected(format_messages):
    text = format_messages([{"id": 1, "y": 1}, {"id": 2, "x": {"a": [[]] * 400_000}}, {"id": 3, "y": 1}])
    first, oversized, last = (message for chunk in parse_chunks(text) for message in chunk)
    assert (first.id, last.id) == (1, 3)
    assert "longer than" in oversized.reason
    assert max(map(len, chunking.split_into_chunks(text.encode()))) < MAX_MESSAGE_BYTES + 10


@pytest.mark.parametrize("text", [b"1\n" * 10**6, b"[" + b"1," * 10**6 + b"1]"], ids=["lines", "array"])
def test_parse_until_invalid_stops_after_one_chunk(text):
    messages = chunking.parse_until_invalid(text)
    assert isinstance(messages[0], InvalidMessage)
    assert len(messages) <= chunking.MAX_CHUNK_MESSAGES
