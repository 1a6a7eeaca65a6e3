"""A fragment is one SQL row with some or all of a block's rows, encrypted with the block's key."""

import os
from collections.abc import Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from stream_learner.errors import StateError

_NONCE_BYTES = 12


class Fragment:
    """`columns` has the parts that were selected, by name."""

    def __init__(self, block: int, secret: bytes, columns: Mapping[str, bytes]) -> None:
        self.block, self.columns, self._cipher = block, columns, AESGCM(secret)

    def decrypt_part(self, name: str) -> bytes:
        data = memoryview(self.columns[name])
        try:
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        except InvalidTag:
            raise StateError(f"block {self.block} of the archive is corrupt: restore a backup") from None


def generate_secret() -> bytes:
    return AESGCM.generate_key(256)


def encrypt_parts(parts: Mapping[str, bytes], secret: bytes) -> dict[str, bytes]:
    cipher = AESGCM(secret)
    return {
        name: (nonce := os.urandom(_NONCE_BYTES)) + cipher.encrypt(nonce, data, None)
        for name, data in parts.items()
    }
