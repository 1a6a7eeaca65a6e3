"""The token that replaces a card number: its first six digits, a keyed hash, and its last four digits.

The hash is in lowercase letters, one for each digit of the number. So `startswith`, `endswith` and `lower` in
a rule read a token as they read its number, and no part of a token looks like a card number.
"""

import functools
import hmac
import re
import string

from stream_learner.card_data.numbers import passes_luhn_check

TOKEN = re.compile(r"([0-9]{6})_([a-z]{12,19})_([0-9]{4})")
_BYTES_TO_LETTERS = (string.ascii_lowercase.encode() * 10)[:256]


@functools.lru_cache(maxsize=2**16)
def build_token(key: bytes, digits: str) -> str:
    """
    >>> build_token(b"key", "4111111111111111")
    '411111_..._1111'
    """
    letters = hmac.digest(key, digits.encode(), "sha256")[: len(digits)].translate(_BYTES_TO_LETTERS)
    return f"{digits[:6]}_{letters.decode()}_{digits[-4:]}"


def convert_token_to_number(text: str) -> float | None:
    """Return the value of a token in a numeric feature, or None if `text` is not a token.

    It has the card number's length, first six digits and last four. The others come from the hash, and fail
    the Luhn check, so that the value is never taken for a card number.
    """
    if not (match := TOKEN.fullmatch(text)):
        return None
    prefix, letters, suffix = match.groups()
    middle = str(int(letters, 36))[10 - len(letters) :]
    if passes_luhn_check(prefix + middle + suffix):
        middle = middle[:-1] + str((int(middle[-1]) + 1) % 10)
    return float(prefix + middle + suffix)
