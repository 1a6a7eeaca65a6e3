"""The log of a stream's input: its messages without their features, and its commands."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from stream_learner.archive import codec, tables
from stream_learner.archive.entries import Annotation
from stream_learner.archive.fragments import Fragment
from stream_learner.archive.value_hashes import ValueHasher

MESSAGE_HEADER = np.dtype(
    [
        ("position", "<i8"),
        ("time", "<i8"),
        ("received_at", "<i8"),
        ("event_position", "<i8"),
        ("effects", "u1"),
        ("is_tick", "?"),
        ("outcome", "u1"),
        ("label", "u1"),
        ("flags", "u1"),
        ("revision", "<i4"),
    ]
)
_DETAILS_DECODER = msgspec.msgpack.Decoder(tuple[list[str], list[Annotation | None]])
_COMMANDS_DECODER = msgspec.msgpack.Decoder(list[Any])


list_words = re.compile(r"[^\W_]+").findall


def get_note(annotation: Annotation | None) -> str:
    return (annotation and annotation.note) or ""


@dataclasses.dataclass(slots=True)
class MessageRows:
    KIND: ClassVar = 1
    TABLE: ClassVar = tables.messages
    PARTS: ClassVar = tables.MESSAGE_PARTS

    headers: np.ndarray  # of dtype MESSAGE_HEADER
    ids: list[str]  # empty for a command, a tick or an invalid message
    annotations: list[Annotation | None]
    commands: list[Any]  # None for a message

    def take_rows(self, indices: np.ndarray) -> Self:
        return type(self)(
            self.headers.take(indices),
            codec.select_items(self.ids, indices),
            codec.select_items(self.annotations, indices),
            codec.select_items(self.commands, indices),
        )

    @classmethod
    def concat_rows(cls, blocks: Sequence[Self]) -> Self:
        return cls(
            codec.concat_arrays([block.headers for block in blocks]),
            [message_id for block in blocks for message_id in block.ids],
            [annotation for block in blocks for annotation in block.annotations],
            [command for block in blocks for command in block.commands],
        )

    def compute_hashes(self, hasher: ValueHasher) -> tuple[np.ndarray, np.ndarray]:
        """Return the hash and the row index of each id, each command and each word of a note."""
        pairs = zip(self.ids, self.commands, strict=True)
        indices = [index for index, (key, command) in enumerate(pairs) if key or command]
        texts = list(map(self.ids.__getitem__, indices))
        for index in itertools.compress(itertools.count(), self.annotations):
            texts += (words := list_words(get_note(self.annotations[index])))
            indices += [index] * len(words)
        return hasher.hash_ids(texts), np.array(indices, np.int64)

    def encode_parts(self) -> dict[str, bytes]:
        return {
            "headers": codec.compress_array(self.headers),
            "details": codec.compress_object((self.ids, self.annotations)),
            "commands": codec.compress_object(self.commands),
        }

    @classmethod
    def decode_fragment(cls, fragment: Fragment) -> Self:
        """Commands can be large, so a reader may leave them out of `fragment`."""
        headers = codec.decompress_array(fragment.decrypt_part("headers"), MESSAGE_HEADER)
        ids, annotations = codec.decompress_object(fragment.decrypt_part("details"), _DETAILS_DECODER)
        commands = [None] * len(ids)
        if "commands" in fragment.columns:
            commands = codec.decompress_object(fragment.decrypt_part("commands"), _COMMANDS_DECODER)
        return cls(headers, ids, annotations, commands)
