"""Finds the hash key of a Redis server's streams, through the reference that the server holds."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from stream_learner.privacy.hash_key import KeyReference, get_key_setting

HASH_KEY_KEY = "sl:hash_key"  # an encoded KeyReference
REFRESH_SECONDS = 1

# ARGV is a reference and its digest. It replaces a reference to the same key, but never one to another key.
# The DEL makes Redis accept the SET at `maxmemory`.
_REGISTER_SCRIPT = """
local stored = redis.call('GET', KEYS[1])
if stored and (stored == ARGV[1] or not string.find(stored, ARGV[2], 1, true)) then return stored end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1])
return ARGV[1]
"""


class SharedHashKey:
    """`use_client` is that of a RedisConnection."""

    def __init__(self, use_client: Callable[[], AbstractContextManager[Any]]) -> None:
        self._use_client, self._key, self._expiry_time = use_client, b"", 0.0
        self._reference: KeyReference | None = None

    def get_key(self) -> bytes:
        """If the server has no reference, register the key in use, or the setting, or else a new key."""
        if time.monotonic() < self._expiry_time:
            return self._key
        setting = get_key_setting()
        if not (reference := self.read_reference()):
            reference = self.register_reference(
                self._reference
                or (KeyReference.from_setting(setting) if setting else KeyReference.from_new_key())
            )
        if reference != self._reference:
            self._key, self._reference = reference.load_key(setting), reference
        self._expiry_time = time.monotonic() + REFRESH_SECONDS
        return self._key

    def read_reference(self) -> KeyReference | None:
        with self._use_client() as redis:
            stored = redis.get(HASH_KEY_KEY)
        return KeyReference.decode(stored) if stored else None

    def register_reference(self, reference: KeyReference) -> KeyReference:
        """Return the reference in force, which is to another key if the server already had one."""
        with self._use_client() as redis:
            stored = redis.eval(_REGISTER_SCRIPT, 1, HASH_KEY_KEY, reference.encode(), reference.digest)
        return KeyReference.decode(stored)
