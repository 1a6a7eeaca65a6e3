"""Parsing of labels, ids and times."""

import random

import pytest

MARCH_1_MS = 1_709_251_200_000  # 2024-03-01T00:00:00Z


def make_label_csv(*texts):
    return "a,y\n" + "".join(f"1,{text}\n" for text in texts)


def make_time_csv(*texts):
    return "t,y\n" + "".join(f'"{text}",1\n' for text in texts)


@pytest.mark.parametrize(
    ("positive", "negative"),
    [("Yes", "NO"), ("TRUE", "false"), ("'1'", "'-1'"), ('"1"', '"0"'), ("1.0", "0.0")],
)
def test_standard_label_values_need_no_flag(read_rows, positive, negative):
    assert [row.y for row in read_rows(make_label_csv(negative, positive, "", positive.lower()))] == [
        False,
        True,
        None,
        True,
    ]


@pytest.mark.parametrize(("negative", "positive"), [("e", "p"), ("1", "2"), ("-1", "0")])
def test_nonstandard_label_values_require_positive_option(read_rows, get_error_message, negative, positive):
    message = get_error_message(make_label_csv(negative, negative, positive))
    assert f"'{negative}', '{positive}'" in message
    assert "--positive" in message
    assert [row.y for row in read_rows(make_label_csv(negative, negative, positive), positive=positive)] == [
        False,
        False,
        True,
    ]


def test_rare_positive_may_first_appear_late(read_rows, get_error_message):
    content = make_label_csv(*["ok"] * 5000, "fraud")
    assert "'ok', 'fraud'" in get_error_message(content)
    assert [row.id for row in read_rows(content, positive="fraud") if row.y] == ["5001"]
    assert "'frod' is absent" in get_error_message(content, positive="frod")


def test_absent_positive_value_is_rejected(get_error_message):
    assert "--positive 'x' is absent: column 'y' contains 'e', 'p'" in get_error_message(
        make_label_csv(*"ep"), positive="x"
    )
    assert "--positive" in get_error_message(make_label_csv("1", "1"), positive="yes")
    assert "'x' is absent" in get_error_message(make_label_csv("chargeback", ""), positive="x")
    assert "'x' is absent" in get_error_message(make_label_csv("good", "bad"), positive="x", negative="good")


@pytest.mark.parametrize(
    ("texts", "positive", "expected_error"),
    [
        (["maybe", "yes", "yes", "no", "no"], None, "row 1, column 'y': 'maybe' is a third"),
        (["x", "p", "p", "e", "e"], "p", "row 1, column 'y': 'x' is a third"),
        (["1", "0"] * 2500 + ["-1"], None, "row 5001, column 'y': '-1' is a third"),
    ],
)
def test_third_label_value_error_names_row(get_error_message, texts, positive, expected_error):
    assert expected_error in get_error_message(make_label_csv(*texts), positive=positive)


def test_missing_markers_mean_no_label(read_rows):
    assert [row.y for row in read_rows(make_label_csv("1", "NULL", "NA", "?", "0"))] == [
        True,
        None,
        None,
        None,
        False,
    ]
    assert [row.y for row in read_rows(make_label_csv("1", "NA", ""), negative=["NA", ""])] == [
        True,
        False,
        False,
    ]


def test_multiple_negative_values_can_be_declared(read_rows, get_error_message):
    content = make_label_csv("settled", "chargeback", "refunded", "settled")
    assert "--negative" in get_error_message(content, positive="chargeback")
    assert "row 3" in get_error_message(content, positive="chargeback", negative="settled")
    rows = read_rows(content, positive="chargeback", negative=["settled", "refunded"])
    assert [row.y for row in rows] == [False, True, False, False]


def test_ids_are_text_and_must_not_be_empty(read_rows, get_error_message):
    assert [row.id for row in read_rows("id,y\n007,1\nNA,0\n", id="id")] == ["007", "NA"]
    assert "row 2, column 'id'" in get_error_message("id,y\n007,1\n ,0\n", id="id")


@pytest.mark.parametrize(
    ("text", "time_format", "time"),
    [
        ("2024-03-01", None, MARCH_1_MS),
        ("2024/03/01 00:00:01", None, MARCH_1_MS + 1000),
        ("2024-03-01T00:00:00.250Z", None, MARCH_1_MS + 250),
        ("2024-03-01 02:00:00+02", None, MARCH_1_MS),
        ("1 Mar 2024", None, MARCH_1_MS),
        ("01-MAR-24 00:01", None, MARCH_1_MS + 60_000),
        ("March 1, 2024 12:01 AM", None, MARCH_1_MS + 60_000),
        ("01.03.2024", None, MARCH_1_MS),
        ("2024-03-01 00:00:00 UTC", None, MARCH_1_MS),
        ("1709251200.5", None, MARCH_1_MS + 500),
        ("1e+05", None, 100_000_000),
        ("2,5", None, 2500),
        ("01/03/2024", "%d/%m/%Y", MARCH_1_MS),
        ("3/1/2024", "%m/%d/%Y", MARCH_1_MS),
        ("20240301", "%Y%m%d", MARCH_1_MS),
        ("1/3/24 01h", "%d/%m/%y %Hh", MARCH_1_MS + 3_600_000),
        ("01/03/2024 00:00:01", "%d/%m/%Y %H:%M:%S", MARCH_1_MS + 1000),
        ("1709251200000", None, MARCH_1_MS),
        ("1709251200000000", None, MARCH_1_MS),
        ("1709251200000000000", None, MARCH_1_MS),
        ("20240301000001", None, MARCH_1_MS + 1000),
        ("2024-02-29 16:00:00 PST", None, MARCH_1_MS),
        ("2024-03-01 01:00:00 Europe/Paris", None, MARCH_1_MS),
        ("2024-03-01T01:00+01:00[Europe/Paris]", None, MARCH_1_MS),
        ("2024-03-01 00:00:00.0006", None, MARCH_1_MS + 1),
        ("01-MAR-24 12.00.01.250000000 AM", None, MARCH_1_MS + 1250),
        ("01-MAR-24 05.30.00.000000 AM +05:30", None, MARCH_1_MS),
        ("29-FEB-24 07.00.00.000000 PM AMERICA/NEW_YORK", None, MARCH_1_MS),
        ("Thu Feb 29 19:00:00 EST 2024", None, MARCH_1_MS),
        ("Fri Mar 01 08:00:00 GMT+08:00 2024", None, MARCH_1_MS),
        ("Mar 1, 2024, 12:00:00\u202fAM", None, MARCH_1_MS),
        ("Fri Mar 01 2024 01:00:00 GMT+0100 (Central European Standard Time)", None, MARCH_1_MS),
        ("Fri, 01 Mar 2024 00:00:00 GMT", None, MARCH_1_MS),
        ("2024-03-01 01:00:00 +0100 CET", None, MARCH_1_MS),
        ("01/Mar/2024:00:00:00 +0000", None, MARCH_1_MS),
        ("01MAR2024:00:00:00", None, MARCH_1_MS),
        ("Mar  1 2024 12:00AM", None, MARCH_1_MS),
        ("240301", "%y%m%d", MARCH_1_MS),
        ("1032024", "%d%m%Y", MARCH_1_MS),
        ("24/03/01", "%y/%m/%d", MARCH_1_MS),
        ("01/03/2024 01:00 CET", "%d/%m/%Y %H:%M %Z", MARCH_1_MS),
        ("2024 061 01 CET", "%Y %j %H %Z", MARCH_1_MS),
        ("45352.5", "days", MARCH_1_MS + 43_200_000),
        ("45352", "s", 45_352_000),
    ],
)
def test_times_parse_to_milliseconds_and_ambiguous_times_require_format(
    read_rows, get_error_message, text, time_format, time
):
    assert read_rows(make_time_csv(text), time="t", time_format=time_format)[0].time == time
    if time_format:
        assert "--time-format" in get_error_message(make_time_csv(text), time="t")


@pytest.mark.parametrize(
    ("texts", "expected_error"),
    [
        (
            ["13/01/2024", "01/13/2024"],
            "row 2, column 't': '01/13/2024' is not a date in the column's format",
        ),
        (["24-03-01"], "--time-format"),
        (["5", ""], "row 2, column 't': the time is empty"),
        (["5", "2024-03-01"], "row 2, column 't': '2024-03-01' is not a number"),
        (["2024-03-01", "5"], "row 2, column 't': '5' is not a date"),
        (["1e999"], "is not a date"),
        (["638448480000000000"], "is not a date"),
        (["1709251200"] * 20 + ["1709251200000"], "row 21, column 't': '1709251200000' is out of range"),
        (["1709251200000"] * 20 + ["1709251200"], "row 21, column 't': '1709251200' is out of range"),
        (["2024-03-01 05:30 IST"], "unknown or ambiguous time zone"),
        (["01/03/24", "20/03/24", "32/03/24"], "row 3"),
        (["0000-00-00 00:00:00"], "the time is empty"),
    ],
)
def test_invalid_time_error_names_row(get_error_message, texts, expected_error):
    assert expected_error in get_error_message(make_time_csv(*texts), time="t")


def test_label_times_may_be_unsorted_but_not_precede_events(read_rows, get_error_message):
    options = {"time": "t", "label_time": "at"}
    assert [row.label_time for row in read_rows("t,at,y\n1,9,1\n2,3,0\n3,,\n", **options)] == [
        9000,
        3000,
        None,
    ]
    assert "row 1, column 'at': --label-time is earlier" in get_error_message("t,at,y\n5,4,1\n", **options)
    assert "row 1, column 'at': the label has no --label-time" in get_error_message(
        "t,at,y\n5,,1\n", **options
    )


def test_date_only_label_on_event_day_gets_event_time(read_rows):
    (row,) = read_rows("t,at,y\n2024-03-01 00:01,2024-03-01,1\n", time="t", label_time="at")
    assert row.label_time == row.time == MARCH_1_MS + 60_000


@pytest.mark.parametrize("last", ["13/03/2024", "03/13/2024"])
def test_any_row_can_determine_day_month_order(read_rows, small_chunks, last):
    first = "01/03/2024" if last.startswith("13") else "03/01/2024"
    rows = read_rows(make_time_csv(*[first] * 500, last), time="t")
    assert [row.time for row in rows] == [MARCH_1_MS] * 500 + [MARCH_1_MS + 12 * 86_400_000]


def test_rows_are_sorted_by_time(read_rows, small_chunks):
    def sort_records(records):
        content = "t,a,y\n" + "".join(f"{seconds},{value},1\n" for seconds, value in records)
        return [(row.time // 1000, row.x["a"]) for row in read_rows(content, time="t")]

    records = [(index // 3, index) for index in range(1000)]
    assert sort_records(reversed(records)) == records
    random.Random(0).shuffle(records)
    assert sort_records(records) == sorted(records, key=lambda record: record[0])


def test_two_digit_year_comes_last_if_first_field_changes_daily(read_rows):
    rows = read_rows(make_time_csv("01/03/24", "13/03/24"), time="t")
    assert [row.time for row in rows] == [MARCH_1_MS, MARCH_1_MS + 12 * 86_400_000]


@pytest.mark.parametrize(
    ("date", "time"),
    [("2024-03-01", "01:02:03"), ("20240301", "10203"), ("2024-03-01 00:00:00", "1:02:03 AM")],
)
def test_date_and_time_may_be_separate_columns(read_rows, date, time):
    (row,) = read_rows(f"Date,Time,a,y\n{date},{time},5,1\n", time="date,time")
    assert (row.time, row.x) == (MARCH_1_MS + 3_723_000, {"a": 5})


@pytest.mark.parametrize(
    ("content", "time_format"),
    [
        ("1709251200000,2024-03-02,1\n1709251200000,0000-00-00 00:00:00,\n", "ms"),
        ("01/03/2024,1709337600,1\n01/03/2024,,\n", "%d/%m/%Y"),
    ],
)
def test_time_columns_may_differ_in_format(read_rows, content, time_format):
    rows = read_rows(f"t,at,y\n{content}", time="t", label_time="at", time_format=time_format)
    assert [row[-2:] for row in rows] == [(MARCH_1_MS, MARCH_1_MS + 86_400_000), (MARCH_1_MS, None)]


def test_integer_ids_saved_as_floats_are_restored(read_rows, get_error_message):
    assert [row.id for row in read_rows("id,y\n1001.0,1\n-7,0\n", id="id")] == ["1001", "-7"]
    assert [row.id for row in read_rows("id,y\n1.0,1\n1.1,0\n", id="id")] == ["1.0", "1.1"]
    assert "row 2, column 'id': 'NULL' is not an id" in get_error_message("id,y\n1,1\nNULL,0\n", id="id")
