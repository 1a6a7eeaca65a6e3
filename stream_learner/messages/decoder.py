"""Decodes input entries into batches of a bounded size."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
import numpy as np

from stream_learner.errors import MessageError
from stream_learner.features.schema import Schema
from stream_learner.messages import chunking
from stream_learner.messages.batch import (
    MessageBatch,
    concat_batches,
    deserialize_batch,
    slice_by_index,
    slice_entry_ends,
)
from stream_learner.messages.builder import align_batch, build_batch, find_invalid_times
from stream_learner.messages.entry import MAX_COLUMNS_BYTES, MAX_ENTRY_BYTES, InputEntry
from stream_learner.messages.message import InvalidMessage, Message
from stream_learner.messages.parser import parse_messages
from stream_learner.messages.typed_decoder import TypedDecoder

MAX_BATCH_VALUES = 2_000_000  # messages times schema columns
MAX_BATCH_CHUNKS = 8  # a chunk holds so few wide events that the fixed cost of a batch would dominate
GROUP_BYTES = (
    100_000  # of small entries that are converted together, while their objects are in the CPU cache
)
NO_MESSAGE = ""  # the rejection reason of the placeholder for a tick or a spec, which is not logged


def get_max_batch_size(schema: Schema) -> int:
    return max(1, MAX_BATCH_VALUES // max(schema.width, 30))


def decode_entries(entries: Sequence[InputEntry], decoder: TypedDecoder) -> Iterator[MessageBatch]:
    """Yield the messages in order. An entry may span batches, and a batch never mixes JSON with binary."""
    for decode_group, group in itertools.groupby(entries, _select_decode_function):
        yield from decode_group(list(group), decoder)


def _select_decode_function(
    entry: InputEntry,
) -> Callable[[list[InputEntry], TypedDecoder], Iterator[MessageBatch]]:
    if (data := entry.data) is None:
        return _decode_small_entries if entry.columns is None else _decode_binary_entries
    return _decode_large_entries if chunking.needs_chunking(data) else _decode_small_entries


def _decode_small_entries(entries: list[InputEntry], decoder: TypedDecoder) -> Iterator[MessageBatch]:
    texts = [entry.data for entry in entries]
    if sum(sizes := [len(text or b"") for text in texts]) < GROUP_BYTES:
        return _decode_json(entries, texts, decoder)
    groups = np.cumsum(sizes) // GROUP_BYTES
    boundaries = [0, *(np.flatnonzero(groups[1:] != groups[:-1]) + 1).tolist(), len(entries)]
    batches = itertools.chain.from_iterable(
        _decode_json(entries[start:stop], texts[start:stop], decoder)
        for start, stop in itertools.pairwise(boundaries)
    )
    return _merge_batches(batches, get_max_batch_size(decoder.schema))


def _decode_large_entries(entries: list[InputEntry], decoder: TypedDecoder) -> Iterator[MessageBatch]:
    batches = itertools.chain.from_iterable(_decode_chunks(entry, decoder) for entry in entries)
    max_messages = min(get_max_batch_size(decoder.schema), chunking.MAX_CHUNK_MESSAGES)
    return _merge_batches(batches, max_messages, MAX_BATCH_CHUNKS)


def _decode_chunks(entry: InputEntry, decoder: TypedDecoder) -> Iterator[MessageBatch]:
    data, message_count = entry.data or b"", 0
    chunks = [data] if len(data) > MAX_ENTRY_BYTES else chunking.split_into_chunks(data)
    for chunk, next_chunk in itertools.pairwise(itertools.chain(chunks, [None])):
        for batch in _decode_json([entry], [chunk], decoder, message_count):
            message_count += len(batch)
            if next_chunk is not None:
                batch.entry_ends = ()
            yield batch


def _merge_batches(
    batches: Iterable[MessageBatch], max_messages: int, max_batches: int = sys.maxsize
) -> Iterator[MessageBatch]:
    pending: list[MessageBatch] = []
    message_count = 0
    for batch in batches:
        if pending and (message_count + len(batch) > max_messages or len(pending) == max_batches):
            yield concat_batches(pending)
            pending, message_count = [], 0
        pending.append(batch)
        message_count += len(batch)
    yield concat_batches(pending)


def _decode_json(
    entries: list[InputEntry], texts: list[bytes | None], decoder: TypedDecoder, offset: int = 0
) -> Iterator[MessageBatch]:
    """Decode `texts`: the data of `entries`, or a chunk of one entry that follows `offset` messages."""
    originals: list[Message] = []

    def load_originals() -> list[Message]:
        if not originals:
            originals.extend(_assign_missing_ids(entries, list(map(_parse_entry, entries, texts)), offset))
        return originals

    def build_span(span: slice) -> MessageBatch:
        batch = build_batch(messages[span], decoder)
        batch.load_originals = lambda: load_originals()[span]
        return batch

    parsed = decoder.parse_texts(texts) or list(map(_parse_entry, entries, texts))
    messages = _assign_missing_ids(entries, parsed, offset)
    return _build_batches(entries, list(map(len, parsed)), decoder.schema, build_span)


def _parse_entry(entry: InputEntry, text: bytes | None) -> list[Message]:
    if entry.unknown_fields is not None:
        return [InvalidMessage.from_bytes(entry.unknown_fields, "the entry has no `data` field")]
    if text is None:
        return [InvalidMessage(reason=NO_MESSAGE)]
    if len(text) > MAX_ENTRY_BYTES:
        return [InvalidMessage.from_bytes(text, f"the entry is longer than {MAX_ENTRY_BYTES:,} bytes")]
    return parse_messages(text) or [InvalidMessage(reason=NO_MESSAGE)]


def _assign_missing_ids(entries: list[InputEntry], parsed: list[list[Message]], offset: int) -> list[Message]:
    """Return all messages. A labelled event with no id gets one from its entry's id and its line number."""
    messages = list(itertools.chain.from_iterable(parsed))
    if None in [message.id for message in messages]:
        for entry, entry_messages in zip(entries, parsed, strict=True):
            for line_number, message in enumerate(entry_messages, offset + 1):
                if message.id is None and message.x is not None and message.y is not msgspec.UNSET:
                    message.id = f"{entry.id.decode()}:{line_number}"
    return messages


def _decode_binary_entries(entries: list[InputEntry], decoder: TypedDecoder) -> Iterator[MessageBatch]:
    pairs = ((entry, _deserialize_entry(entry, decoder)) for entry in entries)
    for _, group in itertools.groupby(
        pairs, lambda pair: (pair[1].features.numeric_names, bool(pair[1].rejections))
    ):
        group_entries, batches = zip(*group, strict=True)
        build_span = functools.partial(_align_span, concat_batches(batches), decoder.schema)
        yield from _build_batches(group_entries, list(map(len, batches)), decoder.schema, build_span)


def _deserialize_entry(entry: InputEntry, decoder: TypedDecoder) -> MessageBatch:
    """Return the entry's batch, or a batch of one rejected message if the entry is invalid."""
    data = entry.columns or b""
    try:
        if len(data) > MAX_COLUMNS_BYTES:
            raise MessageError(f"`columns` must be at most {MAX_COLUMNS_BYTES:,} bytes, got {len(data):,}")
        return deserialize_batch(data)
    except MessageError as error:
        messages: list[Message] = [InvalidMessage(reason=str(error))]  # card data in it cannot be found
        batch = build_batch(messages, decoder)
        batch.load_originals = messages.copy
        return batch


def _align_span(batch: MessageBatch, schema: Schema, span: slice) -> MessageBatch:
    return align_batch(batch.slice_rows(span.start, span.stop), schema)


def _build_batches(
    entries: Sequence[InputEntry],
    message_counts: list[int],
    schema: Schema,
    build_span: Callable[[slice], MessageBatch],
) -> Iterator[MessageBatch]:
    """Call `build_span` for each bounded span of the messages, and add the metadata of their entries."""
    arrival_times = np.array([entry.arrival_time for entry in entries]).repeat(message_counts)
    offsets = list(itertools.accumulate(message_counts, initial=0))
    addresses = {
        offsets[index]: entry.reply_address for index, entry in enumerate(entries) if entry.reply_address
    }
    batch_size = get_max_batch_size(schema)
    for start in range(0, len(arrival_times), batch_size):
        stop = start + batch_size
        batch = build_span(slice(start, stop))
        batch.arrival_times = arrival_times[start:stop]
        batch.rejections = find_invalid_times(batch.times, batch.arrival_times) | batch.rejections
        batch.entry_ends = slice_entry_ends(offsets, start, stop)
        batch.reply_addresses = slice_by_index(addresses, start, stop)
        yield batch
