"""Erases the events that have a value, with their labels and notes, and the value's list entries."""

import dataclasses
import reprlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.block_store import batch_blocks
from stream_learner.archive.canonical_values import canonicalize_value
from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.feature_columns import get_part_name
from stream_learner.archive.message_rows import MessageRows
from stream_learner.archive.note_erasure import erase_notes
from stream_learner.archive.progress import NO_POSITION
from stream_learner.archive.spec_records import write_spec_record
from stream_learner.archive.stream_handle import StreamHandle, StreamSession
from stream_learner.archive.value_hashes import NOT_INDEXED
from stream_learner.card_data.tokens import convert_token_to_number
from stream_learner.errors import InvalidInput
from stream_learner.privacy.spec_literals import erase_from_spec

_LIST_KEYS = ("add", "remove")  # of a logged command
_columns = tables.erasures.c


def erase_value(handle: StreamHandle, feature: str, value: Any, token: str) -> int:
    """Return the number of erased events. A repeat of `token` erases nothing more, and returns the same."""
    if (text := canonicalize_value(value)) is None:
        raise InvalidInput(f"the value to erase must not be a missing value, got {reprlib.repr(value)}")
    with handle.begin_write() as session:
        if (event_count := read_erased_count(session, token)) is None:
            erase_notes(session, feature, text)
            ids = dict(find_events(session, feature, text))
            session.remove_events(np.array(list(ids), np.int64))
            _erase_messages(session, ids, text)
            _erase_spec_literals(session, feature, text, token)
            row = {"stream_id": session.stream_id, "token": token, "event_count": (event_count := len(ids))}
            if session.exists:
                session.connection.execute(tables.erasures.insert(), row)
    handle.pool.purge_deleted_data()
    with handle.begin_write() as session:
        update = tables.erasures.update().filter_by(stream_id=session.stream_id, token=token)
        session.connection.execute(update, {"is_purged": True})
    return event_count


def read_erased_count(session: StreamSession, token: str, *, is_purged: bool = False) -> int | None:
    """Return the result of an erasure. With `is_purged`, only once the database's files have been purged."""
    query: sa.Select[int] = sa.select(_columns.event_count).filter_by(
        stream_id=session.stream_id, token=token
    )
    return session.connection.scalar(query.where(_columns.is_purged) if is_purged else query)


def find_events(session: StreamSession, feature: str, text: str) -> Iterator[tuple[int, str]]:
    """Yield the position and the id of each event whose `feature` has the canonical `text`."""
    texts = {text, canonicalize_value(convert_token_to_number(text)) or text}  # a card number has two forms
    hashes = session.hasher.hash_values(feature, list(texts))
    if NOT_INDEXED in hashes or feature in session.progress.derived_names:
        blocks = session.events.list_blocks()
    else:
        blocks = session.events.index.find_blocks(hashes)
    for batch in batch_blocks(blocks):
        if fragments := session.events.read_fragments(batch, ("headers", "details", get_part_name(feature))):
            chunk = EventChunk(session, fragments, reads_states=False)
            for index in np.flatnonzero(chunk.match_texts(feature, texts)).tolist():
                yield int(chunk.headers["position"][index]), chunk.ids[index]


def _erase_spec_literals(session: StreamSession, feature: str, text: str, token: str) -> None:
    for record in session.read_spec_records().values():
        if record.spec and (spec := erase_from_spec(record.spec, feature, text, token)) is not record.spec:
            write_spec_record(
                session.connection, session.stream_id, msgspec.structs.replace(record, spec=spec)
            )


def _erase_messages(session: StreamSession, ids: dict[int, str], text: str) -> None:
    """Remove the messages of the events `ids`, which are by position, and `text` from the list changes."""
    erased_ids, erased_positions = set(ids.values()), {*ids, NO_POSITION}

    def edit_rows(rows: MessageRows) -> MessageRows | None:
        pairs = zip(rows.ids, rows.headers["event_position"].tolist(), strict=True)
        is_kept = [not (key in erased_ids and position in erased_positions) for key, position in pairs]
        commands = [_remove_list_value(command, text) for command in rows.commands]
        if all(is_kept) and commands == rows.commands:
            return None
        session.progress.is_complete = False
        return dataclasses.replace(rows, commands=commands).take_rows(np.flatnonzero(is_kept))

    hashes = np.append(session.hasher.hash_ids(list(erased_ids)), session.hasher.command_hashes)
    session.messages.rewrite_blocks(session.messages.index.find_blocks(hashes), edit_rows)


def _remove_list_value(command: Any, text: str) -> Any:
    if not isinstance(command, dict):
        return command
    return {
        key: [item for item in value if canonicalize_value(item) != text]
        if key in _LIST_KEYS and isinstance(value, list)
        else _remove_list_value(value, text)
        for key, value in command.items()
    }
