"""What a feature's name says about its values.

One in ten random numbers passes the Luhn check, and a security code is any short number. So the name decides
how much evidence a value needs.
"""

import enum
import functools
import re
from typing import Any

_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_CARD_NUMBER = re.compile(
    r"(^|_)(((credit|debit)?card|cc|primary_?account)_?(number|num|no|nr)|(card|[dft])?pan|ccn)s?$"
)
_CARD = re.compile(r"(^|_)((credit|debit)?card|cc)s?$")
_CARD_ID = re.compile(r"(^|_)((credit|debit)?card|cc|pan)_?(id|hash|fingerprint)$")
_UNRELATED = re.compile(
    r"(^|_)((user|order|session|device|customer|merchant|event|transaction|account)?ids?|uuid|guid|hash"
    r"|fingerprint|nonce|at|ts|(date)?time(stamp)?|date|epoch|created|updated|[mun]s|(milli|micro|nano)s(econds)?"
    r"|amount|amt|total|balance|price|count|sum|bytes|cents|wei|imei|imsi|iccid|iban|phone|mobile|msisdn"
    r"|ean|gtin|upc|isbn|sku|barcode|serial|sequence|seq|tracking|order|invoice|ticket|transaction|txn|trace)"
    r"(_?(number|num|no|nr|code|ref|reference))?$"
)
_SECRET = re.compile(
    r"((^|_)(card|cc|entered)?(cv[vcn]|ccv|csc|cav|pin)_?2?|security_?code|card_?(code|cid)"
    r"|card_?verification_?(value|code|number))(_?(number|num|no|code|value|data|block|entered|raw))?$"
    r"|((^|_)(card)?track(_?[123])?(_equivalent)?|mag(netic)?_?stripe)(_?(value|data|raw))?$"
)
# These make a name a count or an address, as in `failed_pin` and `shipping_pin`.
_NOT_SECRET = re.compile(r"(^|_)(num|count|since|failed|wrong|attempts|zip|postal|shipping|delivery|map)_")
_POSTAL_INDEX = re.compile(r"(?<!card_)(?<!card)pin_?code$")  # India's postal code, of six digits
_SECRET_NUMBER = re.compile(r"[0-9]+(\.0+)?")


class CardLikelihood(enum.Enum):
    """How likely a feature's long numbers are to be card numbers."""

    NONE = enum.auto()  # an id, a time or a quantity
    POSSIBLE = enum.auto()  # a number must pass the Luhn check, and have an issuer's prefix and length
    HIGH = enum.auto()  # a number must only pass the Luhn check


@functools.lru_cache(maxsize=20_000)
def get_card_likelihood(name: Any) -> CardLikelihood:
    """
    >>> [get_card_likelihood(name).name for name in ("payment.cardNumber", "memo", "card_id", "order_id")]
    ['HIGH', 'POSSIBLE', 'POSSIBLE', 'NONE']
    """
    words = _convert_to_snake_case(name)
    if _CARD_NUMBER.search(words) or _CARD.search(words):
        return CardLikelihood.HIGH
    is_unrelated = _UNRELATED.search(words) and not _CARD_ID.search(words)
    return CardLikelihood.NONE if is_unrelated else CardLikelihood.POSSIBLE


def is_card_number_name(name: Any) -> bool:
    """Whether the feature certainly holds card numbers. One named only `card` may hold other ids."""
    return bool(_CARD_NUMBER.search(_convert_to_snake_case(name)))


@functools.lru_cache(maxsize=20_000)
def is_secret_name(name: Any) -> bool:
    """Whether `name` is that of a security code, a PIN or track data."""
    words = _convert_to_snake_case(name)
    return bool(_SECRET.search(words)) and not _NOT_SECRET.search(words)


def is_secret(name: Any, value: Any) -> bool:
    """Whether the feature must be dropped. A flag or a check's result under such a name is not a secret.

    >>> [is_secret("cvv", value) for value in ("042", 42, "M", True, 0)]
    [True, True, False, False, False]
    >>> is_secret("cvv_attempts", 3), is_secret("pin_code", "560001"), is_secret("pin_code", "1234")
    (False, False, True)
    """
    if not is_secret_name(name) or isinstance(value, dict) or not re.search("[0-9]", text := str(value)):
        return False
    if not _SECRET_NUMBER.fullmatch(text):
        return True
    digits = text.partition(".")[0]
    is_postal_index = len(digits) == 6 and _POSTAL_INDEX.search(_convert_to_snake_case(name))
    return digits not in ("0", "1") and not is_postal_index


def _convert_to_snake_case(name: Any) -> str:
    return _WORD_BOUNDARY.sub("_", str(name)[-200:]).lower().strip("_")
