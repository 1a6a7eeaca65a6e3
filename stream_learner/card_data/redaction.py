"""Hides card data in free text, such as an error message or a log line."""

import logging
import re

from stream_learner.card_data.feature_names import CardLikelihood, is_secret
from stream_learner.card_data.numbers import TRACK_DATA, replace_card_numbers

REDACTED = "***"
# A name, and then a value that starts with a digit: `"cvv": "123"`, `pin=1234` or `security code 123`.
_NAMED_VALUE = re.compile(
    r"""(?<![\w.])([A-Za-z][\w.]{1,80}+(?: code)?)(["'\\]*+\s{0,9}[:=\s]\s{0,9}["'\\]*+)(\d\w{2,}+)"""
)
_NAMED_CARD_NUMBER = re.compile(r"(?i)(card|pan|cc)[\W_]?(number|num|no)?\W{1,9}(\d[ -]?){12}")


def redact_text(text: str) -> str:
    """
    >>> redact_text("got {'number': '4111 1111 1111 1111', 'cvv': 737, 'amount': 120}")
    "got {'number': '411111******1111', 'cvv': ***, 'amount': 120}"
    """
    text = replace_card_numbers(TRACK_DATA.sub(REDACTED, text), CardLikelihood.POSSIBLE, _hide_middle_digits)
    return redact_secrets(text)


def redact_secrets(text: str) -> str:
    """Hide each security code or PIN that follows its name."""
    return _NAMED_VALUE.sub(
        lambda match: match[1] + match[2] + REDACTED if is_secret(match[1], match[3]) else match[0], text
    )


def redact_malformed_input(text: str) -> str:
    """Such input can have a security code with no name. So if it has any card data, hide every digit."""
    has_card_data = redact_text(text) != text or _NAMED_CARD_NUMBER.search(text)
    return re.sub("[0-9]", "*", text) if has_card_data else text


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_text(super().format(record))


def _hide_middle_digits(digits: str) -> str:
    return digits[:6].ljust(len(digits) - 4, "*") + digits[-4:]
