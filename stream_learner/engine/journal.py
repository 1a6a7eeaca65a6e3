"""The training examples since the learners' last snapshot, as one chunk for each batch."""

import msgspec
import numpy as np

from stream_learner.features.conversion import align_columns
from stream_learner.features.rows import EncodedRows, concat_rows, decode_rows, encode_rows
from stream_learner.pipeline.prediction import EARLIER_BATCH, LearnerInputs, encode_matrix, run_learners
from stream_learner.spec.builder import LearnerSet


class JournalChunk(msgspec.Struct, array_like=True):
    """The labelled steps of a LearnerInputs, with its arrays as bytes."""

    ids: list[str]
    rows: EncodedRows
    labels: bytes
    stored_votes: bytes
    participation: bytes
    sequence_numbers: bytes
    weights: bytes


def encode_journal_chunk(inputs: LearnerInputs, steps: np.ndarray) -> bytes:
    arrays = inputs.labels, inputs.stored_votes, inputs.participation, inputs.sequence_numbers, inputs.weights
    ids, rows = [inputs.ids[step] for step in steps.tolist()], encode_rows(inputs.rows.take_rows(steps))
    return msgspec.msgpack.encode(
        JournalChunk(ids, rows, *(array.take(steps, axis=-1).tobytes() for array in arrays))
    )


def replay_journal(values: list[bytes], learner_set: LearnerSet) -> None:
    """Train the learners on the encoded chunks `values`."""
    if not (chunks := [msgspec.msgpack.decode(value, type=JournalChunk) for value in values]):
        return
    rows = concat_rows(
        [align_columns(decode_rows(chunk.rows), learner_set.schema.numbers)[0] for chunk in chunks]
    )
    by_learner = len(learner_set.learners), -1
    inputs = LearnerInputs(
        ids=[event_id for chunk in chunks for event_id in chunk.ids],
        rows=rows,
        matrix=encode_matrix(rows, learner_set.schema),
        labels=np.frombuffer(b"".join(chunk.labels for chunk in chunks), np.uint8),
        predicted_at_step=np.full(len(rows), EARLIER_BATCH),
        stored_votes=np.hstack(
            [np.frombuffer(chunk.stored_votes, bool).reshape(by_learner) for chunk in chunks]
        ),
        participation=np.hstack(
            [np.frombuffer(chunk.participation, bool).reshape(by_learner) for chunk in chunks]
        ),
        sequence_numbers=np.frombuffer(b"".join(chunk.sequence_numbers for chunk in chunks), np.int64),
        weights=np.frombuffer(b"".join(chunk.weights for chunk in chunks)),
    )
    run_learners(inputs, learner_set)
