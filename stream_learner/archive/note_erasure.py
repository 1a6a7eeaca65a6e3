"""Erases the notes that mention a value, whichever events they belong to."""

import dataclasses

from stream_learner.archive.message_rows import MessageRows, get_note, list_words
from stream_learner.archive.stream_handle import StreamSession
from stream_learner.privacy.erased_value import ErasedValue

ERASED_NOTE = "[erased]"


def erase_notes(session: StreamSession, feature: str, text: str) -> None:
    erased_value = ErasedValue(feature, text)

    def edit_rows(rows: MessageRows) -> MessageRows | None:
        annotations = [
            item._replace(note=ERASED_NOTE) if item and erased_value.is_in_text(get_note(item)) else item
            for item in rows.annotations
        ]
        return None if annotations == rows.annotations else dataclasses.replace(rows, annotations=annotations)

    hashes = session.hasher.hash_ids([max(list_words(text), key=len, default=text)])
    session.messages.rewrite_blocks(session.messages.index.find_blocks(hashes), edit_rows)
