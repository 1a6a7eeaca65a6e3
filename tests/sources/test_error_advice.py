"""Following the advice in an error message gives the result of the clean file."""

import datetime
import re
import shlex

import pytest

TIMES = [datetime.datetime(2024, 3, day) for day in (1, 2, 2, 9)]
CLEAN_COLUMNS = {
    "t": [time.isoformat() for time in TIMES],
    "amount": ["1500", "2250", "12", "7"],
    "zip": ["90210", "10001", "10001", "60601"],
    "y": ["0", "1", "0", "0"],
}


def make_csv(**columns):
    columns = CLEAN_COLUMNS | columns
    return "\n".join(map(";".join, [columns, *zip(*columns.values(), strict=True)]))


def format_times(time_format):
    return {"t": [time.strftime(time_format) for time in TIMES]}


def parse_flags(advice):
    flag, value = shlex.split(advice)
    return {flag.removeprefix("--").replace("-", "_"): value}


@pytest.mark.parametrize(
    ("columns", "flags", "advice"),
    [
        (format_times("%d/%m/%Y %H:%M:%S"), {}, "--time-format %d/%m/%Y if the day"),
        (format_times("%d-%m-%y %I:%M %p UTC"), {}, "--time-format %d/%m/%Y if the day"),
        (format_times("%m/%d/%y %H:%M"), {}, "--time-format %m/%d/%Y if the month"),
        (format_times("%y.%m.%d %H:%M:%S"), {}, "--time-format %y/%m/%d if the year"),
        (format_times("%y%m%d"), {}, "--time-format %y%m%d"),
        (format_times("%Y%m%d"), {}, "--time-format %Y%m%d"),
        (format_times("%-d%m%Y"), {}, "--time-format %d%m%Y"),
        (format_times("%d%m%Y%H%M%S"), {}, "--time-format %d%m%Y%H%M%S"),
        (format_times("%Y%m%d%H"), {}, "--time-format %Y%m%d%H"),
        ({"t": ["45352", "45353", "45353", "45360"]}, {}, "--time-format days"),
        ({"amount": ["1.500", "2.250", "12", "7"]}, {}, "--decimal comma"),
        ({"amount": ["1,500", "2,250", "12", "7"]}, {}, "--decimal point"),
        ({"amount": ["$1500", "USD 2250", "$12", "$7"]}, {}, "--number 'amount'"),
        ({"y": ["ok", "stolen", "ok", "refund"]}, {"positive": "stolen", "negative": "ok"}, "--negative"),
        ({"y": ["ok", "stolen", "ok", "ok"]}, {}, "--positive"),
    ],
)
def test_suggested_flag_gives_clean_result(read_rows, get_error_message, columns, flags, advice):
    content, flags = make_csv(**columns), {"time": "t"} | flags
    assert advice in get_error_message(content, **flags)
    named_values = {"--positive": {"positive": "stolen"}, "--negative": {"negative": ["ok", "refund"]}}
    flags |= named_values.get(advice) or parse_flags(advice.partition(" if ")[0])
    assert read_rows(content, **flags) == read_rows(make_csv(), time="t")


@pytest.mark.parametrize(
    ("name", "text", "advice", "corrected_text"),
    [
        ("amount", "seven", "correct or empty it", "7"),
        ("amount", "0.007k", "in one unit", "7"),
        ("t", "2024-03-09 05:30 IST", "replace it with an offset", "2024-03-09 05:30 +05:30"),
        ("t", "2024-13-09", "correct it", "2024-03-09"),
    ],
)
def test_suggested_edit_of_named_cell_gives_clean_result(
    read_rows, get_error_message, name, text, advice, corrected_text
):
    values = [*CLEAN_COLUMNS[name][:-1], text]
    message = get_error_message(make_csv(**{name: values}), time="t", decimal="point")
    row_number, column_name, value = re.search(
        r"data.csv: row (\d+), column '(\w+)': '(.*?)'", message
    ).groups()
    assert (value, advice in message) == (text, True)
    values[int(row_number) - 1] = corrected_text
    assert read_rows(make_csv(**{column_name: values}), time="t") == read_rows(make_csv(), time="t")


def test_suggested_flag_for_late_code_gives_result_of_text_column(read_rows, get_error_message):
    content = "zip,y\n" + "90210,0\n" * 5000 + "02134,1\n"
    flags = parse_flags(re.search(r"--category '\w+'", get_error_message(content))[0])
    assert [row.x["zip"] for row in read_rows(content, **flags)[-2:]] == ["90210", "02134"]
