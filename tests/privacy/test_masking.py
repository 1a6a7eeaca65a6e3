import json
import random
import re
import uuid

import numpy as np
import pytest

from stream_learner.card_data.numbers import passes_luhn_check
from stream_learner.errors import RuleError
from stream_learner.features.rows import build_rows
from stream_learner.features.values import convert_to_number
from stream_learner.privacy.masking import CardMasker
from tests.support.card_data import AMEX, MASTERCARD, TOKEN_PATTERN, VISA, add_check_digit

masker = CardMasker(lambda: b"key")
keyless_masker = CardMasker(lambda: pytest.fail("the key was requested"))
TOKEN = masker.mask_value("card_number", VISA)


def mask_features(x):
    (masked,) = masker.mask_dicts([x])
    assert masker.mask_dicts([masked])[0] is masked
    return masked


def test_luhn_check_matches_the_reference():
    generator = random.Random(0)
    for digits in (str(generator.randrange(10**11, 10**19)) for _ in range(2000)):
        assert passes_luhn_check(digits) == (add_check_digit(digits[:-1]) == digits)


@pytest.mark.parametrize("name", ["card_number", "cardNumber", "PAN", "cc_num", "card_id", "account", "memo"])
def test_every_form_of_a_number_gets_one_token(name):
    assert re.fullmatch(TOKEN_PATTERN, TOKEN)
    forms = [VISA, int(VISA), float(VISA), f"{VISA}.0", " 4111 1111 1111 1111 ", "4111-1111-1111-1111"]
    assert [mask_features({name: value}) for value in forms] == [{name: TOKEN}] * len(forms)


def test_tokens_depend_on_the_key_and_the_hidden_digits():
    assert CardMasker(lambda: b"other key").mask_value("pan", VISA) != TOKEN
    numbers = [add_check_digit(f"411111{index:06}111") for index in range(5000)]
    assert len({masker.mask_value("pan", number) for number in numbers}) == len(numbers)


@pytest.mark.parametrize(
    "number",
    [
        *(AMEX, MASTERCARD, "2223003122003222", "6011111111111117", "30569309025904", "3566002020360505"),
        *("6205500000000000004", "2200000000000004", add_check_digit("411111111111111111")),
    ],
)
def test_each_issuer_is_recognized_under_any_name(number):
    expected = {"details": masker.mask_value("pan", number)}
    assert re.fullmatch(f"{number[:6]}_[a-z]+_{number[-4:]}", expected["details"])
    assert mask_features({"details": number}) == mask_features({"details": int(number)}) == expected


def test_a_card_number_feature_needs_no_known_issuer():
    for number in ("4222222222222", "501800000009", "180011453250192"):
        assert mask_features({"cc_num": number}) != {"cc_num": number}
        assert mask_features({"details": number}) == {"details": number}


def test_nested_values_lists_and_free_text_are_masked():
    x = {
        "order": {"payment": {"number": int(VISA), "cvc": "739", "expiry": None}, "id": VISA},
        "wallet": [{"pan": VISA, "cvv": 739}, VISA],
        "payload": json.dumps({"pan": VISA, "cvv": 739}),
        "note": "paid 12.50 with 4111 1111 1111 1111, cvv 739.",
    }
    original = json.dumps(x)
    assert mask_features(x) == {
        "order": {"payment": {"number": TOKEN, "expiry": None}, "id": VISA},
        "wallet": [{"pan": TOKEN}, TOKEN],
        "payload": f'{{"pan":"{TOKEN}"}}',
        "note": f"paid 12.50 with {TOKEN}, cvv ***.",
    }
    assert json.dumps(x) == original


def test_a_deeply_nested_value_is_redacted():
    value = json.loads("[" * 4000 + VISA + "]" * 4000)
    assert mask_features({"items": value})["items"].strip("[]") == "411111******1111"


def test_secrets_are_dropped():
    names = [
        "cvv",
        "CVV2",
        "cardCVV",
        "entered_cvv",
        "card.cvc",
        "security_code",
        "securityCode",
        "pin",
        "card_pin",
    ]
    x = dict.fromkeys([*names, "pin_code", "cvv_number", "csc"], "7391") | {
        "cvc": 42,
        "pinBlock": "0412AC89ABCDEF67",
    }
    x |= {
        "track2": "4111111111111111D2912",
        "track_data": "B41^X^29",
        "swipe": f"%B{VISA}^DOE/JO^2912101000?",
    }
    assert mask_features(x | {"raw": f";{VISA}=29121010000?", "amount": 5}) == {"amount": 5}


def test_flags_results_and_counts_are_kept():
    x = {
        "cvv_result": "M",
        "cvv_match": 1,
        "cvc_check": "pass",
        "cvv": "M",
        "used_pin_number": 1.0,
        "pin": True,
    }
    x |= {"pin_attempts": 3, "failed_pin": 2, "pincode": "560001", "shipping": 120, "cid": 4521, "spin": 300}
    x |= {"tracking_number": "1Z999", "track_number": "1Z999", "soundtrack": 12, "cvv_present": False}
    assert keyless_masker.mask_dicts([x])[0] is x


def test_ordinary_numbers_that_pass_the_luhn_check_are_kept():
    generator = random.Random(0)

    def make_number(prefix, length):
        return add_check_digit(prefix + "".join(generator.choices("0123456789", k=length - len(prefix) - 1)))

    names = [
        "order_id",
        "orderId",
        "user_id",
        "transaction_number",
        "amount",
        "balance",
        "created_at",
        "imei",
    ]
    for _ in range(300):
        x = dict.fromkeys([*names, "tracking_number", "card_first_seen_ms"], int(make_number("4", 16)))
        x |= {f"seen{length}": int(make_number("17", length)) for length in (13, 16, 19)}
        x |= {
            "day": make_number("20270107", 14),
            "product": make_number("400", 13),
            "handset": make_number("35", 15),
        }
        x |= {"score": int(make_number("4", 16)) / 1e16, "text": f"p=0.{VISA} x{VISA}", "card": "0" * 16}
        x |= {"token": str(uuid.UUID(int=generator.getrandbits(128))), "card_number": "4111111111111112"}
        assert keyless_masker.mask_dicts([x])[0] is x


def test_a_number_in_groups_is_masked_even_as_an_id():
    assert mask_features({"payment_id": "4111 1111 1111 1111"}) == {"payment_id": TOKEN}


def test_numeric_columns_are_masked_as_dicts_are():
    columns = {"pan": [float(VISA), np.nan, 7.0], "cvv": [739.0, np.nan, 42.0], "order_id": [float(VISA)] * 3}
    rows = build_rows(
        3, {name: np.array(values) for name, values in columns.items()}, {"country": ["FR"] * 3}
    )
    assert list(masker.mask_rows(rows)) == masker.mask_dicts(list(rows))
    assert masker.mask_rows(rows)[0] == {"pan": TOKEN, "order_id": float(VISA), "country": "FR"}
    plain_rows = rows.select_columns(["order_id"])
    assert keyless_masker.mask_rows(plain_rows) is plain_rows


def test_a_token_in_a_numeric_feature_keeps_the_visible_digits_and_is_stable():
    for number in (add_check_digit(f"411111{index:06}111") for index in range(300)):
        value = convert_to_number("pan", masker.mask_value("pan", number))
        assert re.fullmatch(rf"411111\d{{6}}{number[-4:]}", str(int(value)))
        assert keyless_masker.mask_value("pan", value) is value


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (f"pan == {VISA} and amount > {VISA}", f"pan == '{TOKEN}' and amount > {VISA}"),
        (f"city == 'Köln' or '{VISA}' != x['a b']", f"city == 'Köln' or '{TOKEN}' != x['a b']"),
        ("(lower(a.pan) in [\n'x', '4111 1111 1111 1111'])", f"(lower(a.pan) in [\n'x', '{TOKEN}'])"),
        (f"order_id == {VISA} or pan.startswith('411111')", None),
        (f"pan == {VISA} and (", None),
    ],
)
def test_only_the_card_literals_of_a_rule_change(rule, expected):
    assert masker.mask_rule(rule) == (expected or rule)


def test_a_test_of_hidden_digits_is_refused_in_a_new_spec():
    document = {"rules": [{"when": "card_number.startswith('41111111')"}]}
    with pytest.raises(RuleError, match="tests 8 digits, but a card number keeps only its first 6"):
        masker.mask_spec(document)
    assert masker.make_literal_editor().edit_spec(document) is document
