"""The rate of a condition over the most recent items of a sequence."""

import numpy as np
from msgspec import Struct, field

WINDOW_SIZE = 1000


class SlidingBitWindow(Struct, omit_defaults=True):
    """One bit for each recent item. It changes only when a bit is set, so it is seldom written."""

    bits: bytes = field(default=b"", name="bits")
    item_count: int = field(default=0, name="items")  # the sequence's length when `bits` last changed

    def append_bits(self, mask: np.ndarray, item_count: int) -> None:
        """Append `mask`, which brings the sequence's length to `item_count`."""
        if 1 in mask.tobytes():  # quicker than `any` for a few items
            packed = np.packbits(mask[::-1][:WINDOW_SIZE], bitorder="little").tobytes()
            bits = self._get_shifted_bits(item_count) | int.from_bytes(packed, "little")
            self.bits, self.item_count = bits.to_bytes(WINDOW_SIZE // 8, "little"), item_count

    def get_rate(self, item_count: int) -> float | None:
        if not item_count:
            return None
        return self._get_shifted_bits(item_count).bit_count() / min(item_count, WINDOW_SIZE)

    def _get_shifted_bits(self, item_count: int) -> int:
        shift = min(item_count - self.item_count, WINDOW_SIZE)
        return (int.from_bytes(self.bits, "little") << shift) % (1 << WINDOW_SIZE)
