"""How far a stream has been archived, and the position of each of its events."""

import msgspec
import numpy as np

BLOCK_ROWS = 512  # block n holds the positions from n * BLOCK_ROWS
# Lower positions are for the events of storage format 1, which have no sequence number.
FIRST_NUMBERED_POSITION = 2**28
NO_POSITION = -1


class Progress(msgspec.Struct):
    """An event's position is its sequence number plus an offset, and never changes.

    A Redis that is restored from a backup repeats sequence numbers. Each such rewind starts a new offset,
    so that the events that Redis has forgotten stay in the archive.
    """

    cursor: tuple[int, int] = (0, 0)  # of the last entry that was written
    next_sequence_number: int = 0  # of live events
    next_unnumbered_position: int = 0
    next_message_position: int = 0
    # Each offset follows the first sequence number to which it applies.
    offsets: list[tuple[int, int]] = msgspec.field(default_factory=lambda: [(0, FIRST_NUMBERED_POSITION)])
    forgotten_range: tuple[int, int] = (0, 0)  # the positions of the events that rewinds have abandoned
    backfill_end: int = 0  # the position after the last backfilled event
    derived_names: set[str] = set()  # the features that have been computed, and so are not indexed
    is_complete: bool = True  # whether the archive holds all of the stream's input

    @property
    def next_position(self) -> int:
        return self.next_sequence_number + self.offsets[-1][1]

    def get_positions(self, sequence_numbers: np.ndarray) -> np.ndarray:
        """Return the position of each sequence number, or NO_POSITION where that is -1."""
        starts, offsets = np.array(self.offsets).T
        positions = sequence_numbers + offsets[starts.searchsorted(sequence_numbers, "right") - 1]
        return np.where(sequence_numbers < 0, NO_POSITION, positions)

    def get_sequence_number(self, position: int) -> int:
        """Return the sequence number that the live stream has for `position`, or -1."""
        numbers = position - np.array([offset for _, offset in self.offsets])
        return int(numbers[self.get_positions(numbers) == position].max(initial=-1))

    def rewind_to(self, sequence_number: int) -> None:
        """Give new positions to the sequence numbers from `sequence_number` on."""
        start, end = int(self.get_positions(np.array([sequence_number]))[0]), self.next_position
        self.forgotten_range = (min(start, self.forgotten_range[0] or start), end)
        self.offsets = [offset for offset in self.offsets if offset[0] < sequence_number]
        self.offsets.append((sequence_number, end - sequence_number))
        self.next_sequence_number, self.is_complete = sequence_number, False


decode_progress = msgspec.msgpack.Decoder(Progress).decode
