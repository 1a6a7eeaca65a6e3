import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import block_index, tables
from stream_learner.archive.block_store import MAX_FRAGMENTS
from stream_learner.archive.connection_pool import ConnectionPool
from stream_learner.archive.entries import ArchiveEntry, NewEvents
from tests.archive.harness import ArchivedStream, generate_payments, send_payments


def list_events(stream_archive):
    return stream_archive.search_events(limit=1000)["events"][::-1]


def test_result_is_the_same_however_entries_are_grouped_and_repeated(archive):
    stream = ArchivedStream(archive)
    send_payments(stream, 1, 700)

    def write_overlapping_groups(seed):
        rng, stop = random.Random(seed), 0
        while stop < len(stream.entries):
            start, stop = max(stop - rng.randrange(3), 0), stop + rng.randint(1, 4)
            archive.open_stream("copy").write_entries("s", stream.entries[start:stop])

    with ThreadPoolExecutor() as executor:
        list(executor.map(write_overlapping_groups, range(3)))
    copy = archive.open_stream("copy")
    assert list_events(copy) == list_events(stream.archive)
    assert copy.get_event("t5") == stream.archive.get_event("t5")
    assert copy.get_cursor() == stream.entries[-1].cursor
    assert copy.get_summary().items() >= {"events": 700, "is_complete": True}.items()


def test_single_event_commits_are_compacted(archive, archive_url):
    stream, (events, _) = ArchivedStream(archive), generate_payments(2, 520)
    stream.send(*events[:470]).flush()
    pool, fragment_counts = ConnectionPool(archive_url), []
    for index, event in enumerate(events[470:]):
        event["x"][f"feature_{index}"] = index
        stream.send(event).flush()
        with pool.connect() as connection:
            fragment_counts.append(connection.scalar(sa.select(sa.func.count()).select_from(tables.events)))
    pool.close()
    assert (max(fragment_counts), fragment_counts[-1]) == (MAX_FRAGMENTS, 1 + 8)
    assert [event["sent"] for event in list_events(stream.archive)] == [event["x"] for event in events]


def test_events_with_many_distinct_features_are_stored_and_indexed(archive):
    stream = ArchivedStream(archive)
    xs = [
        {f"name_{index}_{column}": f"value {column}" for column in range(30)} | {"shared": index}
        for index in range(9)
    ]
    stream.send(*({"id": index, "x": x} for index, x in enumerate(xs)))
    assert [event["sent"] for event in list_events(stream.flush())] == xs
    assert stream.archive.find_events("name_4_7", "value 7") == [("4", 4)]


def test_restored_redis_loses_and_repeats_no_event(archive):
    (events, _), original, restored = (
        generate_payments(3, 40),
        ArchivedStream(archive),
        ArchivedStream(archive),
    )
    original.send(*events[:10]).send(*events[10:20]).flush()
    restored.send(*events[:10]).entries.clear()
    restored.send(*events[20:30], events[12]).send({"id": "t21", "y": True}, {"id": "t3", "y": True})
    restored.entries = [
        dataclasses.replace(entry, cursor=(100, entry.cursor[0])) for entry in restored.entries
    ]
    archived = {event["id"]: event["label"] for event in list_events(restored.flush())}
    assert len(list_events(restored.archive)) == 30
    assert archived == {event["id"]: event["id"] in ("t3", "t21") or None for event in events[:30]}
    assert not restored.archive.get_summary()["is_complete"]
    numbers = [restored.archive.find_events("email", events[index]["x"].get("email")) for index in range(30)]
    assert (
        dict(pair for pairs in numbers for pair in pairs).items()
        <= (
            {f"t{index}": index if index < 10 else -1 if index < 20 else index - 10 for index in range(30)}
            | {"t12": 20}
        ).items()
    )


def test_backfill_accepts_any_order_repeats_and_missing_sequence_numbers(archive):
    stream, (events, _) = ArchivedStream(archive), generate_payments(4, 30)
    stream.send(*events[:20]).send(*events[20:], {"id": "t2", "y": True}, {"id": "t15", "y": False})
    old_entry, *live_entries = stream.entries
    for entry in stream.entries:  # the first 10 events are of storage format 1
        for headers in (entry.events.headers, entry.updated_headers, entry.messages.fields):
            headers["sequence_number"][headers["sequence_number"] < 10] = -1
    old_events = old_entry.events
    for indices in ([19, 3, 3, 12, 12], range(20), [2, 15]):
        ids, headers = [old_events.ids[index] for index in indices], old_events.headers[list(indices)]
        sent, derived = (rows.take_rows(np.array(indices)) for rows in (old_events.sent, old_events.derived))
        entry = ArchiveEntry(versions=old_entry.versions, events=NewEvents(ids, headers, sent, derived, {}))
        stream.archive.write_entries("s", [entry])
    stream.archive.write_entries("s", live_entries)
    archived = list_events(stream.archive)
    assert sorted((event["id"], event["label"]) for event in archived) == sorted(
        (event["id"], {"t2": True, "t15": False}.get(event["id"])) for event in events
    )
    assert not stream.archive.get_summary()["is_complete"]
    replayed_ids = [
        key for batch in stream.archive.read_input() for key in np.array(batch.ids)[batch.is_event]
    ]
    assert replayed_ids == [event["id"] for event in archived]


def test_index_matches_a_dictionary_as_its_nodes_split(archive_url, monkeypatch):
    monkeypatch.setattr(block_index, "NODE_CAPACITY", 8)
    rng, pool, expected = np.random.default_rng(5), ConnectionPool(archive_url), set()
    hashes = rng.integers(0, 2**64, 300, np.uint64)
    with pool.begin_write() as connection:
        index = block_index.BlockIndex(connection, 1, 0)
        for block in range(40):
            added = np.append(rng.choice(hashes, rng.choice([1, 1, 100])), hashes[0])
            index.add_postings(block_index.make_postings(added, np.full(len(added), block)))
            expected |= {(int(value), block) for value in added}
        removed = sorted(expected)[::3]
        index.remove_postings(block_index.make_postings(*np.array(removed, np.uint64).T))
        expected -= set(removed)
        for value in hashes[:60].tolist():
            blocks = sorted(block for other, block in expected if other == value)
            assert index.find_blocks(np.array([value], np.uint64)) == blocks
        index.add_postings(block_index.make_postings(hashes[:, None], np.arange(40, 60)), first_block=30)
        expired_counts = [np.less(index.find_blocks(hashes[row : row + 1]), 30).sum() for row in range(60)]
        assert sum(expired_counts) < sum(block < 30 and key in hashes[:60] for key, block in expected) / 2
    pool.close()
