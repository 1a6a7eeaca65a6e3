import logging

import pytest

from stream_learner.card_data.redaction import RedactingFormatter, redact_malformed_input, redact_text
from stream_learner.errors import MessageError
from tests.support.card_data import VISA


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"got '{VISA}'", "got '411111******1111'"),
        ("3782 822463 10005, 5555-5555-5555-4444", "378282*****0005, 555555******4444"),
        (
            '{"cvv": "7391", "pin":1234, "cvv_attempts": 100}',
            '{"cvv": "***", "pin":***, "cvv_attempts": 100}',
        ),
        (r'"{\"card.cvc\": \"739\"}"', r'"{\"card.cvc\": \"***\"}"'),
        ("the security code 739 failed", "the security code *** failed"),
        (f"swiped ;{VISA}=29121010000012300000? twice", "swiped *** twice"),
    ],
)
def test_card_data_is_hidden(text, expected):
    assert redact_text(text) == expected


def test_other_numbers_are_kept():
    text = "entry 1700000000004-0 at 2027-01-07 04:10:30, 0.4111111111111111 and DE89 4111 1111 1111 1111 00"
    assert redact_text(text) == text == redact_malformed_input(text)


def test_malformed_input_with_card_data_loses_every_digit():
    assert redact_malformed_input(f"t1,{VISA},739") == "t*,****************,***"
    assert (
        redact_malformed_input('{"card_number": "501800000009", 739') == '{"card_number": "************", ***'
    )


def test_errors_and_tracebacks_are_redacted():
    assert repr(MessageError(f"got {VISA}")) == "MessageError('got 411111******1111')"
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (KeyError, KeyError(VISA), None)})
    assert RedactingFormatter().format(record) == "failed\nKeyError: '411111******1111'"
