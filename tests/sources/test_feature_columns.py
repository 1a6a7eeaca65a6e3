"""Type inference and parsing of feature columns."""

import math
import random
import struct

import polars as pl
import pytest


def make_csv(*texts, separator=","):
    return f"a{separator}y\n" + "".join(f'"{text}"{separator}1\n' for text in texts)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_floats_round_trip_exactly(read_column, separator, mark):
    rng = random.Random(0)
    values = [*filter(math.isfinite, struct.unpack("3000d", rng.randbytes(24_000))), 5e-324, 0.1]
    values += [rng.gauss(0, 100) for _ in range(3000)]
    texts = [repr(value).replace(".", mark) for value in values]
    assert read_column(make_csv(*texts, separator=separator)) == values


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "", " ", "?", "NA", "n/a", "NaN", "null"], [1, *[None] * 7]),
        (["1e+05", "+2", ".5", "inf", "-Infinity"], [100_000, 2, 0.5, math.inf, -math.inf]),
        (["NA", "DE", "None", "?", "", " US "], ["NA", "DE", "None", "?", None, "US"]),
        (["02134", "2134"], ["02134", "2134"]),
        (["4111111111111111111", "4111111111111111112"], ["4111111111111111111", "4111111111111111112"]),
        (["10.0.0.1", "10.0.0.2"], ["10.0.0.1", "10.0.0.2"]),
        (["1,500", "2,5"], [1.5, 2.5]),
        (["1,500", "2.5"], [1500, 2.5]),
        (["1.500", "2"], [1.5, 2]),
        ([""] * 5000 + ["2.5"], [None] * 5000 + [2.5]),
        (["NA"] * 5000 + ["DE"], ["NA"] * 5000 + ["DE"]),
    ],
)
def test_cells_are_parsed_by_inferred_type(read_column, texts, values):
    assert read_column(make_csv(*texts)) == values


@pytest.mark.parametrize("valid_row_count", [3, 5000])
@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("many", "--category 'a'"),
        ("02134", "--number 'a'"),
        ("12345678901234567890", "--number 'a'"),
        ("1,5", "with one mark"),
        ("5k", "only some cells"),
    ],
)
def test_invalid_number_error_names_row_column_value_and_flag(
    get_error_message, valid_row_count, text, remedy
):
    message = get_error_message(make_csv(*(f"{index}.5" for index in range(valid_row_count)), text))
    assert f"row {valid_row_count + 1}, column 'a': '{text}'" in message
    assert remedy in message


@pytest.mark.parametrize(
    "template",
    [
        "${}",
        "US$ {}",
        "R$\u00a0{}",
        "{} €",
        "{}€",
        "{} EUR",
        "CHF {}",
        "{} zł",
        "kr. {}",
        "₦{}",
        "S/ {}",
        "{}%",
    ],
)
@pytest.mark.parametrize("digits", [["1,204.90", "84.90", "84.90"], ["1.204,90", "84,90", "84,90"]])
def test_amounts_with_units_are_numbers(read_column, template, digits):
    assert read_column(make_csv(*map(template.format, digits))) == [1204.9, 84.9, 84.9]


def test_negative_amount_formats_are_parsed(read_column):
    texts = ["(5.00)", "5.00-", "-$5.00", "$-5", "($5.00)", "$ (5.00)", "−5", "-5"]
    assert read_column(make_csv(*texts, "$1,00,000.50")) == [-5] * len(texts) + [100_000.5]


def test_mixed_currencies_are_rejected(read_column, get_error_message, open_table):
    content = make_csv("$5.00", "$6.00", "€7.00")
    assert "row 3, column 'a': '€7.00' mixes the currencies or units '$', '€'" in get_error_message(content)
    assert read_column(content, number=["a"]) == [5, 6, 7]
    assert open_table(make_csv("$5", "6")).notes == ["Read 'a' as numbers, without '$'."]


@pytest.mark.parametrize("texts", [["A1", "A2", "B1"], ["C1231", "C77"], ["3D", "2D"], ["1-5", "6-10"]])
def test_alphanumeric_codes_are_categories(read_column, texts):
    assert read_column(make_csv(*texts)) == texts


def test_category_keeps_its_text(read_column):
    texts = ["FR", "fr", "FR", "5411.0", "007"]
    assert read_column(make_csv(*texts)) == texts


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["61,-", "2,50", "-3,-", "1.200,--", "5,00-"], [61, 2.5, -3, 1200, -5]),
        (["CHF 61.–", "CHF 2.50"], [61, 2.5]),
        (
            ["47.28 DR", "47.28 CR", "1,047.28Cr", "CR 5.00", "Dr 5.00", "7 CR"],
            [47.28, -47.28, -1047.28, -5, 5, -7],
        ),
        (["$5.00", "$5.00 CR"], [5, -5]),
        (["CR1", "CR2", "DR1"], ["CR1", "CR2", "DR1"]),
    ],
)
def test_dash_for_cents_and_debit_credit_markers_keep_sign(read_column, texts, values):
    assert read_column(make_csv(*texts)) == values


def test_one_letter_debit_and_credit_markers_are_not_dropped_as_units(get_error_message):
    assert "debit and credit signs" in get_error_message(make_csv("5.00 D", "5.00 C"), number="a")


@pytest.mark.parametrize(
    "text", ["1.23E+15", "3E+14", "1,23E+15", "1.2345678901234568e+17", "123456789012345680.0"]
)
def test_rounded_key_or_id_is_rejected(get_error_message, text):
    content = make_csv("17", text).replace("a,", "card_id,")
    for flags in {}, {"key": "card_id"}, {"id": "card_id"}:
        assert f"row 2, column 'card_id': '{text}' has lost digits" in get_error_message(content, **flags)


def test_float_key_is_rejected_only_beyond_exact_range(read_column, get_error_message):
    assert read_column(pl.DataFrame({"a": [4111111111111111.0, math.nan], "y": 1}), key="a") == [
        "4111111111111111",
        None,
    ]
    for keys in pl.Series([1.2e17]), pl.Series([2e7], dtype=pl.Float32):
        assert "lost digits" in get_error_message(pl.DataFrame({"a": keys, "y": 1}), key="a")


def test_key_zero_is_questioned_only_if_it_looks_like_placeholder(read_column, get_error_message):
    ranked_keys = [key for key in range(12) for _ in range(200 // (key + 1) ** 2)]
    assert read_column(make_csv(*ranked_keys), key="a") == list(map(str, ranked_keys))
    content = make_csv(*range(5001, 5020), *[0] * 10)
    assert "row 20, column 'a': '0' may mean no key" in get_error_message(content, key="a")
    assert read_column(content, key="a", category="a")[-1] == "0"


def test_date_column_becomes_iso_text_or_is_left_out(read_column, open_table):
    assert read_column(make_csv("13/03/2024 10:00", "NULL")) == ["2024-03-13 10:00:00.000", None]
    assert "--time-format %d/%m/%Y" in open_table(make_csv("01/03/2024")).left_out["a"]


def test_type_inference_waits_for_first_value(read_column, small_chunks):
    assert read_column(make_csv(*["NA"] * 900, "2.5")) == [None] * 900 + [2.5]
    assert read_column(make_csv(*["NA"] * 900, "DE")) == ["NA"] * 900 + ["DE"]


@pytest.mark.parametrize(
    ("content", "point_value", "comma_value"),
    [
        ("a;y\n1.500;1\n", 1.5, 1500),
        ("a;y\n1,500;1\n", 1500, 1.5),
        ('a,y\n"1,500",1\n', 1500, 1.5),
        ("a;y\n" + "1;1\n" * 5000 + "1.500;1\n", 1.5, 1500),
    ],
    ids=["point", "comma", "quoted", "late"],
)
def test_ambiguous_decimal_mark_requires_option(
    read_column, get_error_message, content, point_value, comma_value
):
    assert "--decimal point or --decimal comma" in get_error_message(content)
    assert read_column(content, decimal="point")[-1] == point_value
    assert read_column(content, decimal="comma")[-1] == comma_value


def test_decimal_mark_is_inherited_unless_other_column_may_be_list(read_column, get_error_message):
    assert read_column("a;b;y\n1.500;2,5;1\n") == [1500]
    assert "--decimal" in get_error_message('a,b,y\n1.500,"2,5",1\n')


def test_spec_or_flag_overrides_inferred_type(read_column, get_error_message):
    assert read_column(make_csv("007", "TRUE"), {"a": "number"}) == [7, 1]
    assert read_column(make_csv("007"), number=["a"]) == [7]
    assert read_column(make_csv("7"), {"a": "category"}) == ["7"]
    assert "row 1, column 'a': 'x' is not a number" in get_error_message(make_csv("x"), {"a": "number"})


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"feature_types": {"b": "number"}}, "the spec names 'b', which is not a column"),
        ({"feature_types": {"a": "number"}, "ignore": ["a"]}, "the spec uses 'a'"),
        ({"feature_types": {"y": "number"}}, "which is passed to --label"),
        ({"ignore": ["b"]}, "--ignore names 'b'"),
        ({"category": ["a"], "number": ["a"]}, "'a' is passed to both"),
        ({"decimal": "dot"}, "--decimal must be 'point' or 'comma'"),
    ],
)
def test_conflicting_options_are_rejected(get_error_message, options, expected_error):
    assert expected_error in get_error_message(make_csv("1"), **options)


def test_features_keep_column_order(open_table):
    content = "id,b,t,a,note,y\nx,inf,1,DE,hi,1\nz,,2,,ho,0\nw,3,3,US,ha,0\n"
    feature_types = open_table(content, id="id", time="t", ignore=["note"]).feature_types
    assert list(feature_types.items()) == [("b", "number"), ("a", "category")]
