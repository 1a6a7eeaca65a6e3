"""The review queue: a row for each event sent to review, until it is labelled or its window expires."""

import math
import reprlib

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.documents import build_event_documents, validate_page_size
from stream_learner.archive.stream_handle import StreamHandle, StreamSession
from stream_learner.errors import InvalidInput
from stream_learner.messages.message import POSITIVE
from stream_learner.messages.outputs import Document
from stream_learner.state.records import RISK_UNITS, Decision

_columns = tables.reviews.c


def open_reviews(session: StreamSession, headers: np.ndarray) -> None:
    """Queue the events that were sent to review. An event's value is what its review is expected to save."""
    if len(headers := headers[headers["decision"] == Decision.REVIEW]):
        costs = np.where(np.isnan(costs := headers["costs"][:, POSITIVE]), headers["amount"], costs)
        values = headers["risk"] / RISK_UNITS * np.nan_to_num(costs, nan=1).clip(0)
        columns = headers["position"].tolist(), headers["received_at"].tolist(), values.tolist()
        rows = [
            {"stream_id": session.stream_id, "position": position, "received_at": received_at, "value": value}
            for position, received_at, value in zip(*columns, strict=True)
        ]
        session.connection.execute(tables.reviews.insert(), rows)


def list_reviews(handle: StreamHandle, limit: int, before: str | None) -> Document:
    """Return a page of the queue, the most valuable first, and among equals the last received first."""
    validate_page_size(limit)
    query = sa.select(_columns.position, _columns.value).limit(limit + 1)
    query = query.order_by(_columns.value.desc(), _columns.position.desc())
    if before:
        query = query.where(sa.tuple_(_columns.value, _columns.position) < _parse_cursor(before))
    with handle.begin_read() as session:
        is_own = _columns.stream_id == session.stream_id
        rows = session.connection.execute(query.where(is_own)).all()
        summary = sa.select(sa.func.count(), sa.func.min(_columns.received_at)).where(is_own)
        size, oldest_at = session.connection.execute(summary).one()
        values = dict[int, float](map(tuple, rows[:limit]))
        documents = build_event_documents(session, np.array(list(values), np.int64))
    return {
        "reviews": [document | {"value": values[position]} for position, document in documents.items()],
        "next": "{}_{!r}".format(*rows[limit - 1]).replace("+", "") if len(rows) > limit else None,
        "size": size,
        "oldest_at": oldest_at,
    }


def _parse_cursor(cursor: str) -> tuple[float, int]:
    position_text, _, value_text = cursor.partition("_")
    try:
        if math.isfinite(value := float(value_text)) and 0 <= (position := int(position_text)) < 2**62:
            return value, position
    except ValueError:
        pass
    raise InvalidInput(f"`before` must be the `next` of an earlier page, got {reprlib.repr(cursor)}")
