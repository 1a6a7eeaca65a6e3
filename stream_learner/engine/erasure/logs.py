"""Erases the lines of the value's events from the logs, and the rejected messages that have the value."""

import re

import msgspec

from stream_learner.engine.erasure.step import Step
from stream_learner.messages.outputs import Rejection
from stream_learner.state.store import Log

_ID_FIELD = re.compile(rb'"id":("[^"\\]*+(?:\\.[^"\\]*+)*+")')
_decode_rejection = msgspec.json.Decoder(Rejection).decode


def erase_log_lines(log: Log, step: Step) -> list[int] | None:
    encoded_ids = set(map(msgspec.json.encode, erased_ids := step.get_event_ids()))

    def has_erased_id(lines: bytes) -> bool:
        return not encoded_ids.isdisjoint(_ID_FIELD.findall(lines))

    def is_erased(line: bytes) -> bool:
        if log is Log.REJECTIONS:
            return step.erased.is_in_rejection(_decode_rejection(line), erased_ids)
        return has_erased_id(line)

    def edit_lines(lines: bytes) -> bytes:
        if log is not Log.REJECTIONS and not has_erased_id(lines):
            return lines
        return b"".join(line for line in lines.splitlines(keepends=True) if not is_erased(line))

    if not encoded_ids and log is not Log.REJECTIONS:
        return None
    return None if step.context.store.rewrite_log(log, step.erasure.token, edit_lines) else [0]
