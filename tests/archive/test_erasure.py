"""Erasure, retention and deletion."""

import contextlib
import pickle

import numpy as np
import pytest
import sqlalchemy as sa

from stream_learner.archive import spec_records, tables
from stream_learner.archive.connection_pool import ConnectionPool
from stream_learner.archive.filters import EventFilter
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.errors import InvalidInput, NotFound
from tests.archive.harness import ArchivedStream, send_payments

CARD, NOTE = "card-Zq81xKv5", "note-Wm27pLs9"


@pytest.fixture
def pool(archive_url):
    with contextlib.closing(ConnectionPool(archive_url)) as pool:
        yield pool


@pytest.fixture
def read_files(request, archive_url, tmp_path):
    """Return a function that reads the database's data files, and with `with_wal`, PostgreSQL's WAL too."""

    def read_files(with_wal):
        if archive_url.startswith("sqlite"):
            return b"".join(path.read_bytes() for path in tmp_path.iterdir())
        with (server := request.getfixturevalue("postgres_server")).connect() as connection:
            connection.execute("CHECKPOINT")
            query = "SELECT oid FROM pg_database WHERE datname = %s"
            (oid,) = connection.execute(query, [archive_url.rpartition("/")[2]]).fetchone()
        paths = [
            *server.directory.glob(f"base/{oid}/*"),
            *(server.directory.glob("pg_wal/0*") if with_wal else ()),
        ]
        return b"".join(path.read_bytes() for path in paths)

    return read_files


def read_column(pool, column):
    with pool.connect() as connection:
        return connection.scalars(sa.select(column)).all()


def list_events(stream):
    return stream.archive.search_events(limit=1000)["events"]


def test_erasure_leaves_no_trace_and_changes_nothing_else(archive, pool, read_files):
    stream = ArchivedStream(archive)
    stream.send({"id": f"{CARD}-1", "x": {"card_id": CARD, "amount": 900}}).change_list(
        "stolen", add=[CARD, "c1"]
    )
    send_payments(stream, 1, 600)
    stream.send({"id": f"{CARD}-2", "x": {"card_id": f" {CARD}"}}).flush()
    stream.send({"id": f"{CARD}-1", "y": True, "source": "review", "note": NOTE}).flush()
    events, history = list_events(stream), stream.archive.get_event("t1")["history"]
    old_secrets = set(read_column(pool, tables.block_keys.c.secret))
    assert all(secret in read_files(with_wal=False) for secret in old_secrets)

    assert stream.archive.get_erased_count("token") is None
    assert (
        stream.archive.erase_value("card_id", CARD, "token") == stream.archive.get_erased_count("token") == 2
    )
    assert list_events(stream) == [event for event in events if CARD not in event["id"]]
    assert stream.archive.get_event("t1")["history"] == history
    content = pickle.dumps(list(stream.archive.read_input())) + b"".join(stream.archive.export_csv())
    assert b"c1" in content
    for text in (CARD, NOTE):
        assert text.encode() not in content + read_files(with_wal=True)
    replaced_secrets = old_secrets - set(read_column(pool, tables.block_keys.c.secret))
    assert len(replaced_secrets) >= 4
    assert not any(secret in read_files(with_wal=False) for secret in replaced_secrets)
    with (handle := StreamHandle(pool, "uid")).begin_read() as session:
        hashes = np.append(
            handle.hasher.hash_values("card_id", [CARD]), handle.hasher.hash_ids([f"{CARD}-1"])
        )
        assert session.events.index.find_blocks(hashes) == session.messages.index.find_blocks(hashes) == []

    stream.send({"id": "later", "x": {"card_id": CARD}}, {"id": f"{CARD}-2", "y": True}).flush()
    assert stream.archive.erase_value("card_id", CARD, "token") == 2
    assert [
        event["id"] for event in stream.archive.search_events(EventFilter(f"card_id == '{CARD}'"))["events"]
    ] == ["later"]


def test_erasure_replaces_the_notes_of_other_events_that_mention_the_value(archive):
    stream, notes = ArchivedStream(archive), [f"same device as {CARD}.", f"same device as {CARD}0"]
    stream.send(*({"id": index, "x": {}, "y": True, "note": note} for index, note in enumerate(notes)))
    assert stream.flush().erase_value("card_id", CARD, "token") == 0
    assert [stream.archive.get_event(key)["history"][0]["note"] for key in "01"] == ["[erased]", notes[1]]


def test_erasure_matches_every_representation_of_the_value(archive):
    stream = ArchivedStream(archive)
    events, _ = send_payments(stream, 2, 300)
    cases = [
        ("card_id", "3", (3, "3")),
        ("amount", "50.00", (50,)),
        ("age", 30.5, (30.5,)),
        ("absent", "x", ()),
    ]
    for feature, value, representations in cases:
        remaining = [event for event in events if event["x"].get(feature) not in representations]
        assert stream.archive.erase_value(feature, value, feature) == len(events) - len(remaining)
        events = remaining
    assert [event["id"] for event in list_events(stream)[::-1]] == [event["id"] for event in events]
    reviews = stream.archive.list_reviews(limit=1000)
    assert reviews["size"] == len(reviews["reviews"])
    with pytest.raises(InvalidInput, match="missing value"):
        stream.archive.erase_value("country", "", "empty")


def test_retention_deletes_by_time_of_receipt(archive, pool):
    stream = ArchivedStream(archive)
    send_payments(stream, 3, 700)
    cutoff_ms = stream.arrival_time + 1
    events, _ = send_payments(stream, 4, 100, 700)
    archive.delete_expired(cutoff_ms)
    assert [event["id"] for event in list_events(stream)[::-1]] == [event["id"] for event in events]
    assert min(batch.arrival_times.min() for batch in stream.archive.read_input()) == cutoff_ms
    assert not stream.archive.get_summary()["is_complete"]
    stream.send({"id": "t1", "y": True, "revision": 1}).flush()
    with pytest.raises(NotFound):
        stream.archive.get_event("t1")
    archive.delete_expired(stream.arrival_time + 1)
    for table in (
        tables.events,
        tables.messages,
        tables.label_states,
        tables.postings,
        tables.reviews,
    ):
        assert read_column(pool, table.c.stream_id) == []
    assert read_column(pool, tables.block_keys.c.kind) == [spec_records.KIND]


def test_deletion_removes_one_stream_of_a_name_and_ignores_late_writes(archive, pool):
    deleted, kept = ArchivedStream(archive, uid="deleted"), ArchivedStream(archive, uid="kept")
    send_payments(deleted, 5, 50)
    send_payments(kept, 6, 30)
    events = list_events(kept)
    deleted.archive.erase_value("card_id", 3, "token")
    deleted.archive.delete_rows()
    send_payments(deleted, 7, 5, 50)
    deleted.archive.delete_rows()
    assert (list_events(deleted), list_events(kept), len(events)) == ([], events, 30)
    stream_tables = set(tables.metadata.tables.values()) - {tables.streams}
    assert len({key for table in stream_tables for key in read_column(pool, table.c.stream_id)}) == 1
