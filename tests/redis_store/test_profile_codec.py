"""Packing a profile's state loses nothing, and the states of earlier releases are read unchanged."""

import random

import pytest

from stream_learner.errors import StateError
from stream_learner.redis_store.compact.profile_codec import pack_states, unpack_states


def generate_state(rng):
    words = [bytes(8), rng.randbytes(8), rng.randbytes(8), b"\x01" + bytes(7)]
    state = b"".join(rng.choices(words, k=rng.choice([0, 1, 5, 80, 9000]))) + rng.randbytes(rng.randrange(8))
    return state + b"\x01"


def test_packed_and_unpacked_states_are_read_alike():
    rng = random.Random(0)
    states = [generate_state(rng) for _ in range(300)]
    assert unpack_states([None, *pack_states(states), *states]) == [None, *states, *states]


def test_stored_encoding():
    state = b"aaaaaaaa" * 2 + bytes(8) + b"bbbbbbbb" + b"aaaaaaaa" + b"c"
    assert pack_states([state]) == [b"\x29\x49aaaaaaaabbbbbbbb\x07c" + bytes(8)]


def test_truncated_state_is_reported():
    (packed,) = pack_states([random.Random(0).randbytes(99) + b"\x01"])
    with pytest.raises(StateError, match="corrupt"):
        unpack_states([packed[:50] + b"\x00"])
