"""Finds card numbers and track data in values."""

import re
from collections.abc import Callable

from stream_learner.card_data.feature_names import CardLikelihood

MIN_DIGITS = 12
MIN_CARD_NUMBER = 10.0 ** (MIN_DIGITS - 1)
MIN_ISSUED_NUMBER = 3e13
_MAX_EXACT_FLOAT = 2**53

# The prefixes and lengths in use. No time since 1970 in seconds, milliseconds or microseconds matches.
_ISSUED_NUMBER = re.compile(
    r"4\d{15}(\d{3})?"  # Visa
    r"|(5[0-8]\d|22[02-9]|2[3-6]\d|27[0-2])\d{13}"  # Mastercard, Maestro and Mir
    r"|3[47]\d{13}"  # American Express
    r"|3(0[0-5]|[689]\d)\d{11}(\d\d)?"  # Diners Club
    r"|35(2[89]|[3-8]\d)\d{12}"  # JCB
    r"|(6\d|8[12])\d{14}|6[27]\d{15,17}"  # Discover, UnionPay, RuPay and Maestro
)
_WHOLE_NUMBER = re.compile(r"\s*([1-9](?:[ -]*[0-9]){11,18})(?:\.0+)?\s*")
# Within text, a number is one word or has a card's groups. It does not follow a group, as in an IBAN.
_EMBEDDED_NUMBER = re.compile(
    r"(?<!\w)(?<!\d\.)(?:[1-9]\d{11,18}|(?<![A-Z\d]{2}\d\d[ -])[1-9]\d{3}([ -])"
    r"(?:\d{4}\1\d{4}\1\d{4}(?P<suffix>\1\d{3}(?!\w))?|\d{6}\1\d{4,5}))(?!\w|\.\d)",
    re.ASCII,
)
TRACK_DATA = re.compile(
    r"%?B[0-9 ]{12,19}\^[^^]{0,30}\^[0-9^]{4}\w*\??|;?(?<!\w)\d{12,19}[=D]\d{7,}F?\??(?!\w)"
)
_DOUBLED_DIGITS = bytes.maketrans(b"0123456789", b"0246813579")
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"000000000")


def passes_luhn_check(digits: str) -> bool:
    data = digits.encode()
    return (sum(data[::-2]) + sum(data[-2::-2].translate(_DOUBLED_DIGITS)) - ord("0") * len(data)) % 10 == 0


def may_contain_card_number(text: str) -> bool:
    """A quick test with no false negatives: whether `text` has enough consecutive digits."""
    return b"0" * MIN_DIGITS in text.encode(errors="replace").translate(_DIGITS_TO_ZEROS, b" -")


def parse_card_number(value: object, likelihood: CardLikelihood) -> str | None:
    """Return the digits of `value`, if the whole of it is a card number.

    >>> values = "4111-1111-1111-1111", 1700000000004
    >>> [parse_card_number(value, CardLikelihood.POSSIBLE) for value in values]
    ['4111111111111111', None]
    """
    if isinstance(value, int | float):
        is_in_range = MIN_CARD_NUMBER <= value < (_MAX_EXACT_FLOAT if isinstance(value, float) else 1e19)
        value = str(int(value)) if is_in_range and value.is_integer() else None
    match = _WHOLE_NUMBER.fullmatch(value) if isinstance(value, str) else None
    if not match or likelihood is CardLikelihood.NONE:
        return None
    digits = match[1].replace(" ", "").replace("-", "")
    is_plausible = likelihood is CardLikelihood.HIGH or _ISSUED_NUMBER.fullmatch(digits)
    return digits if is_plausible and passes_luhn_check(digits) else None


def replace_card_numbers(text: str, likelihood: CardLikelihood, replace_digits: Callable[[str], str]) -> str:
    """Return `text` with the result of `replace_digits` for each card number within it."""

    def replace_match(match: re.Match[str]) -> str:
        # Three more digits can be the end of a long number, or a security code. Either way they are removed.
        for candidate in (match[0].removesuffix(match["suffix"] or ""), match[0]):
            if digits := parse_card_number(candidate, likelihood):
                return replace_digits(digits)
        return match[0]

    return _EMBEDDED_NUMBER.sub(replace_match, text)
