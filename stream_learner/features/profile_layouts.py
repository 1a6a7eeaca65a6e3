"""The column layout of a profile's states, and their conversion after the profile is edited."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import xxhash

from stream_learner.features.aggregates.blocks import BlockType
from stream_learner.features.aggregates.distinct_values import DISTINCT_VALUES
from stream_learner.features.aggregates.locations import LOCATION
from stream_learner.features.aggregates.number_history import NUMBER_HISTORY
from stream_learner.features.aggregates.state import (
    StateColumns,
    decode_states,
    get_state_width,
    split_columns,
)

BLOCK_TYPES = {"history": NUMBER_HISTORY, "location": LOCATION, "distinct": DISTINCT_VALUES}  # by stored name


class Block(NamedTuple):
    """An optional block of a state. Stored layouts have these fields, in this order."""

    type_name: str
    inputs: tuple[str, ...]

    @property
    def type(self) -> BlockType:
        return BLOCK_TYPES[self.type_name]

    def list_features(self, half_lives: list[str]) -> list[str]:
        return self.type.list_features(self.inputs[0], half_lives)


class _StoredLayout(NamedTuple):
    numbers: list[str]
    half_lives_ms: list[int]
    blocks: tuple[Block, ...] = ()


@dataclasses.dataclass
class Layout:
    """Determines the columns of a state. Each stored state contains the `tag` of its layout."""

    numbers: list[str]
    half_lives_ms: list[int]
    blocks: tuple[Block, ...] = ()

    @property
    def tag(self) -> int:
        return xxhash.xxh32_intdigest(self.encode()) + 1  # a new key's state has tag 0

    @functools.cached_property
    def width(self) -> int:
        block_widths = (block.type.get_width(len(self.half_lives_ms)) for block in self.blocks)
        return get_state_width(len(self.half_lives_ms), len(self.numbers)) + sum(block_widths)

    def get_block_spans(self) -> dict[Block, slice]:
        """Return each block's columns of a state."""
        spans, end = {}, get_state_width(len(self.half_lives_ms), len(self.numbers))
        for block in self.blocks:
            spans[block] = slice(end, end := end + block.type.get_width(len(self.half_lives_ms)))
        return spans

    def split_blocks(self, states: np.ndarray) -> dict[Block, np.ndarray]:
        """Return a view of each block's columns of `states`."""
        return {block: states[:, span] for block, span in self.get_block_spans().items()}

    def encode(self) -> bytes:
        return msgspec.json.encode(
            [self.numbers, self.half_lives_ms, *([self.blocks] if self.blocks else [])]
        )

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(*msgspec.json.decode(data, type=_StoredLayout))

    def __getstate__(self) -> dict[str, Any]:
        return {
            "numbers": self.numbers,
            "half_lives_ms": self.half_lives_ms,
            "blocks": list(map(tuple, self.blocks)),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.numbers, self.half_lives_ms = state["numbers"], state["half_lives_ms"]
        self.blocks = tuple(itertools.starmap(Block, state.get("blocks", ())))

    def convert_states(self, stored_states: Sequence[bytes | None], old_layout: Layout) -> np.ndarray:
        """Decode states of `old_layout` into this layout. A new number or half-life starts at zero.

        So does a new block, and every block if the half-lives differ.
        """
        states = np.zeros((len(stored_states), self.width))
        old_states = decode_states(stored_states, old_layout.width)
        old_views, old_blocks = old_layout._split_columns(old_states), old_layout.split_blocks(old_states)
        for block, view in self.split_blocks(states).items():
            if block in old_blocks and self.half_lives_ms == old_layout.half_lives_ms:
                view[:] = old_blocks[block]
        for field, view, old_view in zip(
            StateColumns._fields, self._split_columns(states), old_views, strict=True
        ):
            if (column_keys := self._get_column_keys(field)) is None:
                view[:] = old_view
                continue
            old_keys = old_layout._get_column_keys(field) or []
            for index, column_key in enumerate(column_keys):
                if column_key in old_keys:
                    view[:, index] = old_view[:, old_keys.index(column_key)]
        return states

    def _split_columns(self, states: np.ndarray) -> StateColumns:
        return split_columns(states, len(self.half_lives_ms), len(self.numbers))

    def _get_column_keys(self, field: str) -> list[Any] | None:
        """Return what identifies each column of `field`, or None if every layout has the same columns."""
        if field in ("weights", "means"):
            return list(itertools.product(self.numbers, self.half_lives_ms))
        return self.half_lives_ms if field in ("counts", "negatives", "positives") else None
