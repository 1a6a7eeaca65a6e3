import csv
import io

import polars as pl
import pytest

from stream_learner.archive.event_chunk import EventChunk
from stream_learner.archive.filters import EventFilter
from stream_learner.errors import ArchiveUnavailable, InvalidInput
from tests.archive.harness import ArchivedStream, send_payments


def read_csv_rows(pieces):
    return list(csv.DictReader(io.StringIO(b"".join(pieces).decode("utf-8-sig"), newline="")))


def test_files_have_every_event_exactly(archive, tmp_path):
    stream = ArchivedStream(archive)
    events, labels = send_payments(stream, 1, 1200)
    assert stream.archive.export_file(tmp_path / "events.parquet") == 1200
    frame = pl.read_parquet(tmp_path / "events.parquet")
    assert frame.columns[:10] == [
        "id",
        "t",
        "decision",
        "risk",
        "label",
        "age",
        "amount",
        "card_id",
        "country",
        "email",
    ]
    assert frame["t"].dt.epoch("s").to_list() == [event["t"] for event in events]
    assert frame["label"].to_list() == [labels.get(event["id"]) for event in events]
    assert frame["amount"].to_list() == [event["x"].get("amount") for event in events]
    assert frame["card_id"].to_list() == [str(event["x"]["card_id"]).removesuffix(".0") for event in events]
    assert frame.select("id", "decision", "risk").rows() == [
        (item["id"], item["decision"], item["risk"]) for item in stream.predictions
    ]
    assert frame["card.count_1d"][700] == stream.archive.get_event("t700")["x"]["card.count_1d"]
    assert stream.archive.export_file(tmp_path / "events.csv") == 1200
    escaped_frame = frame.with_columns(pl.col("country").replace(" FR", "' FR"))
    assert pl.read_csv(tmp_path / "events.csv", schema=frame.schema).equals(escaped_frame)
    stream.archive.export_file(tmp_path / "events.parquet", EventFilter(label=False))
    assert pl.read_parquet(tmp_path / "events.parquet").equals(frame.filter(~pl.col("label")))


def test_text_cannot_run_as_a_formula(archive):
    stream = ArchivedStream(archive)
    x = {"=name": "@SUM(A1)", "zip": "007", "amount": -5, "id": 'a,"b"\n', "x.id": True, "account": 2**62 + 1}
    stream.send({"id": "=1+1", "x": x}, {"id": "t2", "x": {"account": 5}})
    first, second = read_csv_rows(stream.flush().export_csv())
    expected = {
        "id": "'=1+1",
        "'=name": "'@SUM(A1)",
        "zip": "007",
        "amount": "-5",
        "x.x.id": x["id"],
        "x.id": "true",
    }
    assert first.items() >= expected.items()
    assert (first["account"], second["account"], second["zip"]) == (str(2**62 + 1), "5", "")
    assert read_csv_rows(stream.archive.export_csv(for_spreadsheet=True))[0]["zip"] == "'007"


@pytest.mark.parametrize("name", ["events.csv", "events.parquet"])
def test_failed_export_keeps_the_old_file_and_an_empty_export_has_columns(
    archive, tmp_path, monkeypatch, name
):
    def raise_unavailable(*_):
        raise ArchiveUnavailable("stopped")

    stream, path = ArchivedStream(archive), tmp_path / "exports" / name
    with pytest.raises(InvalidInput, match="cannot write"):
        stream.archive.export_file(path)
    with pytest.raises(InvalidInput, match=r"\.csv or \.parquet"):
        stream.archive.export_file(path.with_suffix(".xlsx"))
    path.parent.mkdir()
    assert stream.archive.export_file(path) == 0
    send_payments(stream, 2, 5)
    monkeypatch.setattr(EventChunk, "get_column", raise_unavailable)
    with pytest.raises(ArchiveUnavailable):
        stream.archive.export_file(path)
    assert list(path.parent.iterdir()) == [path]
    assert (pl.read_csv if name.endswith("csv") else pl.read_parquet)(path).shape == (0, 5)
