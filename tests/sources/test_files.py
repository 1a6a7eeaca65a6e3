"""Every file format gives the same rows, or an error that names the cause."""

import base64
import bz2
import csv
import datetime
import gzip
import hashlib
import io
import json
import lzma
import random

import pandas as pd
import polars as pl
import pytest
from xopen import xopen

from stream_learner.errors import FileError
from tests.sources.rows import collect_rows
from tests.sources.workbooks import make_workbook, make_zip

CLEAN_CSV = "amount,zip,country,y\n1234.5,02134,NA,1\n,90210,DE,0\n-2,02134,,\n"
EXPECTED_ROWS = [
    (1, {"amount": 1234.5, "zip": "02134", "country": "NA"}, True),
    (2, {"amount": None, "zip": "90210", "country": "DE"}, False),
    (3, {"amount": -2, "zip": "02134", "country": None}, None),
]
RECORDS = [x | {"y": y} for _, x, y in EXPECTED_ROWS]
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";")
FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "bom and crlf": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "mixed line ends": CLEAN_CSV.replace("\n", "\r\n", 2),
    "no last newline": CLEAN_CSV.rstrip(),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "carets": CLEAN_CSV.replace(",", "^"),
    "control characters": CLEAN_CSV.replace(",", "\x01"),
    "short underline": CLEAN_CSV.replace("y\n", "y\n======,--,--,-\n"),
    "decimal comma": SEMICOLON_CSV.replace("1234.5", "1234,5"),
    "grouped by points": SEMICOLON_CSV.replace("1234.5", "1.234,5"),
    "grouped by spaces": SEMICOLON_CSV.replace("1234.5", "1\u202f234,5"),
    "grouped by commas": CLEAN_CSV.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN_CSV.replace("-", "−"),
    "title": 'Payments, all\n\n"two\nlines"\n' + CLEAN_CSV,
    "padded title": "Payments,,,\nTarget,y,,\n,,,\n" + CLEAN_CSV,
    "sep line": "sep=;\n" + SEMICOLON_CSV,
    "empty rows": CLEAN_CSV.replace("1\n", "1\n\n,,,\n  \n,\n") + "\n\n",
    "trailing separators": CLEAN_CSV.replace("\n", ",,\n"),
    "trailing separator in the header": CLEAN_CSV.replace("y\n", "y,\n"),
    "trailing separator in the rows": CLEAN_CSV.replace("\n", ",\n").replace("y,\n", "y\n"),
    "spaces": CLEAN_CSV.replace(",", " , "),
    "spaces and quotes": CLEAN_CSV.replace("DE", ' "DE" '),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN_CSV.splitlines()),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2),
    "wrapped json": json.dumps({"count": 3, "result": {"data": RECORDS}}, indent=1),
    "json with NaN": "\n".join(map(json.dumps, RECORDS)).replace('"amount": null', '"amount": NaN'),
    "messages": "\n".join(json.dumps({"x": x, "y": y}) for _, x, y in EXPECTED_ROWS),
    "upper-case header": CLEAN_CSV.replace("y\n", "Y\n").replace("countrY", "country"),
    "repeated header": CLEAN_CSV.replace("1\n", "1\namount,zip,country,y\n"),
    "header underline and row count": CLEAN_CSV.replace("y\n", "y\n------,---,---,---\n")
    + "\n(3 rows affected)\n",
    "totals": CLEAN_CSV + "Total,,,1\n",
    "two footers": CLEAN_CSV + ",,,\nSumme:,1232.5,,1\nExported by:,the back office,,\n",
    "markdown code fence": "```csv\n" + CLEAN_CSV + "```\n",
    "row names": '"amount","zip","country","y"\n"7",1234.5,02134,NA,1\n"3",,90210,DE,0\n"4",-2,02134,,\n',
    "duplicate column": "".join(f"{line},{line.split(',')[0]}\n" for line in CLEAN_CSV.splitlines()),
} | {
    f"pandas {orient}": pd.DataFrame(RECORDS).to_json(orient=orient)
    for orient in ("columns", "records", "split", "index", "table")
}


def simplify_rows(rows):
    return [
        (int(row.id), {name: value if value == value else None for name, value in row.x.items()}, row.y)
        for row in rows
    ]


def make_parquet(frame, **options):
    frame.write_parquet(content := io.BytesIO(), **options)
    return content.getvalue()


def compress_zstd(content):
    with xopen(compressed := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(content)
    return compressed.getvalue()


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_all_variants_give_same_rows(read_rows, variant):
    assert simplify_rows(read_rows(FILE_VARIANTS[variant])) == EXPECTED_ROWS


@pytest.mark.parametrize(
    "compress",
    [
        bytes,
        gzip.compress,
        bz2.compress,
        lzma.compress,
        compress_zstd,
        lambda content: make_zip({"a": content, "__MACOSX/a": ""}),
    ],
)
def test_all_formats_can_be_compressed(read_rows, compress):
    sheet = [
        ["Payments"],
        [],
        list(RECORDS[0]),
        *([*x.values(), y and 1 if y is not False else 0] for _, x, y in EXPECTED_ROWS),
    ]
    for content in CLEAN_CSV.encode(), make_parquet(pl.DataFrame(RECORDS)), make_workbook(payments=sheet):
        assert simplify_rows(read_rows(compress(content))) == EXPECTED_ROWS


@pytest.mark.parametrize("compress", [gzip.compress, lambda content: make_zip({"a": content})])
def test_archive_above_size_limit_is_rejected(get_error_message, monkeypatch, compress):
    monkeypatch.setattr("stream_learner.sources.files.decompression.MIN_SIZE_LIMIT", 1000)
    assert "200 times its size" in get_error_message(compress(b"a,y\n" + b"1,0\n" * 2**20))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig", "utf-8"])
def test_encoding_is_detected_after_ascii_prefix(read_column, encoding):
    texts = ["Corner Shop"] * 6000 + ["Café Léon", "Müller"]
    assert read_column(("a,y\n" + "".join(f"{text},1\n" for text in texts)).encode(encoding)) == texts


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-16-be", "Café Léon"),
        ("cp932", "東京都渋谷区のコンビニエンスストア"),
        ("gb18030", "北京市朝阳区的便利商店"),
        ("cp949", "서울특별시 강남구 편의점"),
    ],
)
def test_documented_encodings_are_detected(read_column, encoding, text):
    assert read_column(("a,y\n" + f"{text},1\n" * 20).encode(encoding)) == [text] * 20


def test_ascii_prefix_longer_than_detection_window_does_not_hide_encoding(read_column):
    texts = ["Sunny Warm Normal Strong Same"] * 10_000 + ["Café Léon"]
    content = "a,y\n" + "".join(f"{text},1\n" for text in texts)
    assert read_column(content) == texts
    assert read_column(content.encode("cp1252")) == texts


def test_explicit_utf8_accepts_byte_order_mark(read_column):
    assert read_column('\ufeff"a",y\n1,0\n', encoding="utf8") == [1]


def test_encoding_option_overrides_detection(read_column, get_error_message):
    content = "a,y\nЖд,1\n".encode("cp1251")
    assert read_column(content, encoding="cp1251") == ["Жд"]
    assert "--encoding" in get_error_message(content, encoding="utf-8")
    assert "unknown encoding" in get_error_message(content, encoding="cp0")


def test_workbook_with_several_data_sheets_requires_sheet_option(read_rows, read_column, get_error_message):
    sheets = {"march": [["a", "y"], [1, 0]], "about": [["Made for"], ["testing"]]}
    assert read_column(make_workbook(**sheets)) == [1]
    content = make_workbook(**sheets, april=[["a", "t", "y"], [2, datetime.datetime(1970, 1, 2, 6), 1]])
    assert "'march', 'april' all contain data; choose one with --sheet" in get_error_message(content)
    assert read_rows(content, sheet="april", time="t") == [("1", {"a": 2}, True, 30 * 3_600_000, None)]
    assert "no sheet 'may'" in get_error_message(content, sheet="may")


def test_multiple_files_are_concatenated(write_file, read_rows, get_error_message, tmp_path):
    days = {
        "day1.csv": "a,y\n1,0\n",
        "day2.csv": "Y;a\n1;2\n",
        "day3.csv": "a,y\n",
        "day10.csv": "a,y\n3,0\n",
    }
    paths = [write_file(content, name) for name, content in days.items()]
    expected = [(1, {"a": 1}, False), (2, {"a": 2}, True), (3, {"a": 3}, False)]
    assert (
        simplify_rows(read_rows(paths))
        == simplify_rows(read_rows(tmp_path / "day*.csv"))
        == simplify_rows(read_rows(make_zip(days)))
        == expected
    )
    assert read_rows(paths, use_digest_ids=True)[1].id == read_rows(paths[1], use_digest_ids=True)[0].id
    assert "other.csv: the columns differ" in get_error_message(
        [*paths, write_file("b,y\n1,0\n", "other.csv")]
    )
    assert "bad.csv: row 2, column 'a'" in get_error_message(
        [*paths, write_file("a,y\n1,0\nx,0\n", "bad.csv")]
    )


def test_unusable_columns_are_left_out_with_reason(open_table):
    metadata = {"pandas": json.dumps({"index_columns": ["__index_level_0__"]})}
    indexed = pl.DataFrame({"a": [1], "y": [1], "__index_level_0__": [7]})
    for content, left_out in [
        (make_parquet(pl.DataFrame({"b": [[1]], "a": [1], "y": [1]})), {"b": "nested values"}),
        (make_parquet(indexed, metadata=metadata), {"__index_level_0__": "pandas index"}),
        ('{"a": 1, "b": 2, "y": 1}\n{"b": [1]}', {"b": "nested values"}),
        (",a,y\n0,5,1\n1,6,0\n", {"column1": "no name in the header"}),
    ]:
        table = open_table(content)
        assert (table.feature_types, table.left_out) == ({"a": "number"}, left_out)


def test_nested_objects_get_dotted_names(read_rows):
    record = {"card": {"bin": 4111, "home": {"country": "DE"}}, "y": True}
    for content in json.dumps(record), make_parquet(pl.DataFrame([record])):
        assert simplify_rows(read_rows(content)) == [(1, {"card.bin": 4111, "card.home.country": "DE"}, True)]


def test_duplicate_names_with_different_values_are_both_kept(open_table, read_rows):
    assert read_rows("a,a,y\n1,2,0\n")[0].x == {"a": 1, "a (column 2)": 2}
    table = open_table(make_parquet(pl.DataFrame({"amount": [1], "Amount": [2], "y": [0]})))
    assert collect_rows(table)[0].x == {"amount": 1, "Amount": 2}
    assert table.notes == ["'amount' and 'Amount' are read as two columns."]


@pytest.mark.parametrize(
    "footer",
    [
        "Total,7260,40",
        "Grand total,7260,",
        ",7260,40",
        "Kokku,7260,",
        "Printed on Monday",
        "Confidential",
        "Total payments,5,",
    ],
)
@pytest.mark.parametrize("repeat_count", [1, 9])
def test_footer_is_dropped_and_reported(open_table, small_chunks, footer, repeat_count):
    body = "".join(f"Shop,{index + 1},{int(index % 3 == 0)}\n" for index in range(120)) * repeat_count
    table = open_table(f"shop,a,y\n{body}{footer.replace('7260', str(7260 * repeat_count))}\n")
    assert table.row_count == 120 * repeat_count
    assert f"Left out row {table.row_count + 1}" in table.notes[0]


def test_subtotal_is_dropped_but_shop_named_total_is_kept(read_column):
    assert read_column("shop,a,y\nEsso,1,0\nSubtotal,1,0\nEsso,2,0\nTotal,2,\nEsso,3,1\n") == [1, 2, 3]
    assert read_column("shop,a,y\nA,1.5,0\nB,2,1\nTotal,3.5,1\nA,4,0\nTotal,4,0\n") == [1.5, 2, 4]
    assert read_column("shop,a,y\nEsso,1,0\nSource Coffee,2,\n") == [1, 2]
    assert read_column("shop,a,y\nTotal,1,0\nEsso,2,\nTotal,3,\n") == [1, 2, 3]


def test_json_key_may_first_appear_late(read_column):
    assert read_column('{"y": 0}\n' * 5000 + '{"y": 1, "a": 2}\n') == [None] * 5000 + [2]


def test_headerless_file_requires_no_header_option(read_rows, get_error_message):
    body = "1,a,ham\n2,b,spam\n"
    assert "--no-header" in get_error_message(body)
    assert "--no-header" in get_error_message(body, label="spam")
    assert simplify_rows(read_rows(body, label="column3", positive="spam", no_header=True)) == [
        (1, {"column1": 1, "column2": "a"}, False),
        (2, {"column1": 2, "column2": "b"}, True),
    ]


def test_csv_writer_output_round_trips_across_chunks(read_column, small_chunks):
    """The values contain separators, quotes and line breaks, so they resemble rows."""
    rng = random.Random(0)
    fragments = ["x", ",", '"', "\n", "\nx,1\n", "'", "\\", "é"]
    texts = [f"x{index}{''.join(rng.choices(fragments, k=12))}x" for index in range(3000)]
    file = io.StringIO()
    csv.writer(file).writerows([("a", "y"), *((text, 1) for text in texts)])
    assert read_column(file.getvalue()) == texts


def test_random_quoting_matches_csv_module_or_is_rejected(read_rows):
    rng, accepted_count = random.Random(0), 0
    for _ in range(150):
        lines = ["1," + "".join(rng.choices('xx""", \n', k=rng.randrange(7))) for _ in range(2)]
        body = "\n".join(lines)
        try:
            actual = [row.x["a"] or "" for row in read_rows(f"y,a\n{body}\n0,z", key="a")][:-1]
        except FileError:
            continue
        records = [
            [cell.strip() for cell in record]
            for record in csv.reader(io.StringIO(body), skipinitialspace=True)
        ]
        assert [[text] for text in actual] == [
            [record[1] + "".join(record[2:])] for record in records if any(record)
        ], body
        accepted_count += 1
    assert accepted_count > 10


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("", "the file is empty"),
        ("a,y\n", "no data rows"),
        ("a,y\n1,0\n2\n", "line 3: expected 2 cells, got 1"),
        ("a,y\n1,0\n \n2\n", "line 4: expected 2 cells, got 1"),
        ("a,y\n1,0\n2,5,1\n", "line 3: expected 2 cells, got 3"),
        ("a,y\n2,1,,,5\n", "line 2: expected 2 cells, got 5"),
        ('a,y\n1,0\n"2,1\n3,0\n', "line 3 has an unclosed or misplaced quote"),
        ("a,y\n" + "1,0\n" * 9000 + '"2,1\n3,0\n', "line 9002 has an unclosed or misplaced quote"),
        ('a,y\n"x,0\nx,1\n"x",1\n', "line 2 has an unclosed or misplaced quote"),
        ("a,y\n" + "x" * 2**24, "line 2 is longer than"),
        ("a,y,y\n1,1,0\n", "two columns are named 'y'"),
        ("a::y\n1::0\n", "separator is not supported"),
        (b"PAR1\x15" + bytes(99), "damaged or unreadable"),
        ("a,yy,y2\n1,0,0\n", "which is not a column"),
        (b"ARROW1\0\0\xff\xff\0\0\0", "not text, Parquet or a workbook"),
        (b"PK\x03\x04", "not a zip file"),
        ('{"id": 1, "x": {"a": 1}}\n{"id": 1, "y": true}\n', "--labels"),
        (gzip.compress(b"a,y\n" + b"1,0\n" * 300_000)[:-20], "Compressed file ended"),
        ('{"y": 1}\n{"y":\n', "malformed JSON"),
        ('{"y": 1}\n[1]\n', "[1] is not a JSON object"),
        (json.dumps(dict.fromkeys(["y", *range(2000)], 1)), "has 2001 columns, and the limit is 2000"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_invalid_file_error_names_cause(get_error_message, content, expected_error):
    assert expected_error in get_error_message(content)


@pytest.mark.parametrize("name", ["it's é.csv", "[ab].csv", "*.csv", "?.csv", "plain.gz", "c0=9/data.csv"])
def test_existing_path_is_not_expanded_as_pattern(read_rows, read_column, name):
    read_rows("a,y\n1,0\n", name="a.csv")
    assert read_column("a,y\n2,0\n", name=name) == [2]


def test_url_is_treated_as_local_path(get_error_message):
    assert "no such file" in get_error_message(["file:///data.csv"])


def test_special_characters_in_column_names_are_preserved(read_rows):
    x = dict.fromkeys(
        ["it's", 'a "b"', "a/b~0", "$.a", "*", "c0", "row", "^a.*$", "x0", "A", "a", "größe", "'); --"], 1
    )
    file = io.StringIO()
    csv.writer(file).writerows([[*x, "y"], [*x.values(), 1]])
    for content in file.getvalue(), json.dumps(x | {"y": 1}):
        assert simplify_rows(read_rows(content)) == [(1, x, True)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_digest_id_is_content_hash_and_row_number(read_rows, compress):
    """Streams store these ids, so their format must not change."""
    content = FILE_VARIANTS["empty rows"].encode()
    digest = hashlib.sha256(content).hexdigest()[:16]
    assert [row.id for row in read_rows(compress(content), use_digest_ids=True)] == [
        f"{digest}:{index}" for index in (1, 2, 3)
    ]


@pytest.mark.parametrize("text", ["@SUM(A1)", "total", "Total: 5", "sum(x)", "x^1"])
@pytest.mark.parametrize("index", [0, 5, 11])
def test_complete_row_is_data_whatever_its_id(read_rows, text, index):
    ids = [text if row_index == index else f"p{row_index}" for row_index in range(12)]
    content = "id,a,y\n" + "".join(f"{row_id},7.25,0\n" for row_id in ids)
    assert [row.id for row in read_rows(content.replace("7.25", "7.5", 1), id="id")] == ids


def test_quote_may_be_escaped_with_backslash(read_column, small_chunks):
    content = "a,y\n" + "shop,0\n" * 500 + r'"The \"Blue\", Kiosk",1' + "\n" + r'"12\"",0' + "\n"
    assert read_column(content)[-2:] == ['The "Blue", Kiosk', '12"']
    assert read_column('a,y\n"C:\\",1\n') == ["C:\\"]


def test_parquet_extension_type_and_fixed_offset_are_read(read_rows):
    texts = pl.Series(["{}"]).ext.to(pl.Extension("arrow.json", pl.String, ""))
    frame = pl.DataFrame({"t": pl.Series([5000]).cast(pl.Datetime("ms", "Poland")), "a": texts, "y": 1})
    # polars cannot write this offset, so it replaces a zone name of the same length.
    schema = base64.b64decode(pl.read_parquet_metadata(io.BytesIO(make_parquet(frame)))["ARROW:schema"])
    metadata = {"ARROW:schema": base64.b64encode(schema.replace(b"Poland", b"+05:30")).decode()}
    content = make_parquet(frame, metadata=metadata)
    assert read_rows(content, time="t") == [("1", {"a": "{}"}, True, 5000, None)]
