"""The data of some events that never changes after their decisions."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Self

import msgspec
import numpy as np

from stream_learner.archive import codec, tables
from stream_learner.archive.feature_columns import decode_part, encode_features, merge_rows, take_features
from stream_learner.archive.fragments import Fragment
from stream_learner.archive.value_hashes import ValueHasher
from stream_learner.features.rows import FeatureRows
from stream_learner.state.records import DecisionDetails

EVENT_HEADER = np.dtype(
    [
        ("position", "<i8"),
        ("time", "<i8"),
        ("received_at", "<i8"),
        ("spec_version", "<u4"),
        ("prediction", "?"),
        ("decision", "u1"),
        ("is_decided_by_rule", "?"),
        ("is_backfilled", "?"),
        ("score", "<f8"),
        ("risk", "<u4"),
        ("votes", "<u4"),
        ("amount", "<f8"),  # NaN if missing, like the costs
        ("costs", "<f8", (2,)),  # of a mistake, by label
    ]
)
_DETAILS_DECODER = msgspec.msgpack.Decoder(tuple[list[str], list[DecisionDetails | None]])


@dataclasses.dataclass(slots=True)
class EventRows:
    KIND: ClassVar = 0
    TABLE: ClassVar = tables.events
    PARTS: ClassVar = ("headers", "details", *tables.FEATURE_PARTS)  # those that `decode_fragment` reads

    headers: np.ndarray  # of dtype EVENT_HEADER
    ids: list[str]
    details: list[DecisionDetails | None]
    sent: FeatureRows
    derived: FeatureRows

    def take_rows(self, indices: np.ndarray) -> Self:
        ids, details = codec.select_items(self.ids, indices), codec.select_items(self.details, indices)
        sent, derived = self.sent.take_rows(indices), self.derived.take_rows(indices)
        return type(self)(self.headers.take(indices), ids, details, sent, derived)

    @classmethod
    def concat_rows(cls, blocks: Sequence[Self]) -> Self:
        return cls(
            codec.concat_arrays([block.headers for block in blocks]),
            [event_id for block in blocks for event_id in block.ids],
            [details for block in blocks for details in block.details],
            merge_rows([block.sent for block in blocks]),
            merge_rows([block.derived for block in blocks]),
        )

    def compute_hashes(self, hasher: ValueHasher) -> tuple[np.ndarray, np.ndarray]:
        """Return the hash and the row index of each id and each indexed value."""
        hashes, row_indices = hasher.hash_features(self.sent)
        return np.append(hashes, hasher.hash_ids(self.ids)), np.append(row_indices, np.arange(len(self.ids)))

    def encode_parts(self) -> dict[str, bytes]:
        headers, details = codec.compress_array(self.headers), codec.compress_object((self.ids, self.details))
        return {"headers": headers, "details": details, **encode_features(self.sent, self.derived)}

    @classmethod
    def decode_fragment(cls, fragment: Fragment, positions: np.ndarray | None = None) -> Self:
        """Decode the fragment's rows, or only those at `positions`."""
        if positions is None:
            indices = np.arange(len(headers := decode_headers(fragment)))
        else:
            headers, indices = codec.find_items(fragment.decrypt_part("headers"), EVENT_HEADER, positions)
        ids, details = (codec.select_items(items, indices) for items in decode_details(fragment))
        parts = [decode_part(fragment.decrypt_part(name)) for name in tables.FEATURE_PARTS]
        return cls(headers, ids, details, *take_features(parts, indices))


def decode_headers(fragment: Fragment) -> np.ndarray:
    return codec.decompress_array(fragment.decrypt_part("headers"), EVENT_HEADER)


def decode_details(fragment: Fragment) -> tuple[list[str], list[DecisionDetails | None]]:
    """Return the id and the decision details of each row."""
    return codec.decompress_object(fragment.decrypt_part("details"), _DETAILS_DECODER)
