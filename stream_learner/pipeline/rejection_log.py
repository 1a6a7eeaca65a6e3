"""Builds the lines of the rejection log, which holds no card data."""

import msgspec

from stream_learner.card_data.redaction import redact_malformed_input, redact_text
from stream_learner.messages.message import (
    InvalidMessage,
    Message,
    find_message_id,
    remove_values_from_reason,
)
from stream_learner.messages.outputs import Rejection
from stream_learner.state.monitoring_state import MonitoringState


def log_rejection(message: Message, reason: str, time: int, state: MonitoringState) -> Rejection:
    """A parsed `message` must already be masked."""
    if isinstance(message, InvalidMessage):
        text = redact_malformed_input(message.text)
    else:
        text = redact_text(msgspec.json.encode(message).decode())
    state.rejected += 1
    return Rejection(state.rejected, find_message_id(message), redact_text(reason), text, time)


def log_rejected_request(message_id: str | None, reason: str, time: int, state: MonitoringState) -> Rejection:
    """Log an invalid request without its values: the caller has them, and gets the error."""
    return log_rejection(Message(message_id), remove_values_from_reason(reason), time, state)
