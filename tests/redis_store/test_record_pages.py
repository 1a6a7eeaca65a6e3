"""Pages hold exactly the records that a dict would, through splits, merges and concurrent commits."""

import math
import random
import struct

import msgspec
import numpy as np
import pytest

from stream_learner.errors import StateError
from stream_learner.features.rows import FeatureRows
from stream_learner.redis_store.compact import tables
from stream_learner.redis_store.compact.record_codec import HEADER_FIELDS
from stream_learner.redis_store.compact.record_pages import INDEX_KEY, PAGE_BYTES, PageIndex, RecordPages
from stream_learner.redis_store.compact.tables import scan_copied_table
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.local_store import LocalStore
from stream_learner.state.records import HEADER, HEADER_BYTES, RECORD_MARK, encode_records
from stream_learner.state.store import Table

SPECIAL_NUMBERS = [0.0, -0.0, math.nan, -math.nan, math.inf, -math.inf, 5e-324, 1e308, 2.0**53, 31.0, 32.0]
NAMES = ["card", "amount", "é" * 20, "n" * 101, "", *(f"name{index}" for index in range(80))]


def generate_number(rng):
    digits = rng.randrange(1, 18)
    decimal = float(f"{rng.randrange(-(10**digits), 10**digits)}e{rng.randrange(-25, 3)}")
    return rng.choice([decimal, decimal, rng.choice(SPECIAL_NUMBERS), *struct.unpack("d", rng.randbytes(8))])


def generate_record(rng):
    header = bytes(rng.choice([0, 0, 255, rng.randrange(256)]) for _ in range(HEADER_BYTES))
    numbers = [generate_number(rng) for _ in range(rng.choice([0, 3, 20]))]
    values = [generate_number(rng), "card", "ж" * rng.randrange(200), None, [1, {"amount": 2.5}], 7]
    features = {name: rng.choice(values) for name in rng.sample(NAMES, rng.choice([0, 1, 4]))}
    rows = FeatureRows(list(map(str, range(len(numbers)))), np.array([numbers]), [features])
    return encode_records(np.frombuffer(header, HEADER), rows)[0]


def generate_id(rng):
    return rng.choice([str(rng.randrange(2000)), "é" * rng.randrange(1, 257), f"{rng.getrandbits(128):x}"])


class PagedStore:
    def __init__(self, *, has_old_records=False):
        self.store = LocalStore()
        self.pages = self.store.tables[Table.RECORD_PAGES]
        self.writer = RecordPages(self.store.get_values, has_old_records=has_old_records)

    def commit(self, writes, deletes=()):
        change_set = ChangeSet({Table.RECORDS: dict(writes)}, {Table.RECORDS: list(deletes)})
        self.writer.convert_changes(change_set)
        self.store.commit(change_set)

    def create_reader(self):
        return RecordPages(self.store.get_values, has_old_records=True)


def test_codec_lists_every_header_field():
    assert sorted(field.name for field in HEADER_FIELDS) == sorted(HEADER.names)


def test_stored_encoding():
    header = np.zeros(1, HEADER)
    header[["mark", "status", "label", "fingerprint", "labelled_at"]] = RECORD_MARK, 6, 1, 2**63 + 1, -(2**63)
    header[["event_time", "received_at", "window_start"]] = 1000, 1000, 999
    numbers = [3.0, math.nan, -26.14, 12345.678, 1 / 3]
    rows = FeatureRows(list("abcde"), np.array([numbers]), [{"card": 7.0, "shop": "x"}])
    paged = PagedStore()
    paged.commit({"t1": encode_records(header, rows)[0]})
    assert paged.pages["0"] == bytes.fromhex(
        "02 7431 2e"  # the id, and the record's size
        "16 cf14 0a d00f 00 01 0100000000000080 0c 02"  # the size of the text, the mask, and the fields
        "c3 fd fe48d13f e3cec2f105 ff555555555555d53f"  # the numbers
        "0182 c0c7 81 02a178"  # a map of two, "card" and 7.0, "shop", and "x"
    )
    assert msgspec.msgpack.decode(paged.pages[INDEX_KEY])[1:] == [1, 1, 50, ["card", "shop"]]


@pytest.mark.parametrize("seed", range(3))
def test_pages_match_a_dict(seed):
    rng, paged = random.Random(seed), PagedStore(has_old_records=True)
    expected = {generate_id(rng): generate_record(rng) for _ in range(50)}
    paged.store.tables[Table.RECORDS].update(expected)
    page_counts = []
    for step in range(60):
        write_count, delete_count = rng.choice([(1, 0), (200, 20)] if step < 30 else [(0, 1), (10, 250)])
        writes = {generate_id(rng): generate_record(rng) for _ in range(write_count)}
        deletes = [*rng.sample(list(expected), min(delete_count, len(expected))), generate_id(rng)]
        ids = [*writes, *deletes][: rng.choice([1, 1000])]
        for reader in (paged.writer, paged.create_reader()):
            assert reader.get_records(ids) == list(map(expected.get, ids))
        paged.commit(writes, deletes)
        expected = {key: expected[key] for key in expected.keys() - deletes} | writes
        page_counts.append(len(paged.pages))
        if step % 10 == 0:
            items = scan_copied_table(paged.store, Table.RECORDS)
            assert sorted(items) == sorted((key.encode(), value) for key, value in expected.items())
    assert max(page_counts) > 200 > 2 * page_counts[-1]
    paged.commit({}, expected)
    assert paged.pages == paged.store.tables[Table.RECORDS] == {}


def test_scan_yields_each_record_once_while_pages_are_resized():
    rng, paged = random.Random(0), PagedStore()
    records = {f"kept{index}": generate_record(rng) for index in range(300)}
    others = dict.fromkeys(map(str, range(3000)), generate_record(rng))
    paged.commit(records | others)
    scanned, cursor = [], None
    while cursor != 0:
        cursor, page = paged.create_reader().scan_records(cursor or 0, 30)
        scanned += [item for item in page.items() if item[0] in records]
        paged.commit(dict(rng.sample(list(others.items()), rng.choice([0, 500, 3000]))), others)
    assert sorted(scanned) == sorted(records.items())


@pytest.mark.parametrize("id_format", ["{}", "{}-payment", "payment-2027-01-07-{:08}", "{:032x}"])
def test_pages_have_similar_sizes(id_format):
    paged = PagedStore()
    paged.commit(dict.fromkeys(map(id_format.format, range(20_000)), bytes(HEADER_BYTES)))
    index = msgspec.msgpack.decode(paged.pages.pop(INDEX_KEY), type=PageIndex)
    assert index.byte_count == sum(map(len, paged.pages.values()))
    assert index.page_count == index.byte_count // PAGE_BYTES
    assert max(map(len, paged.pages.values())) < 12 * PAGE_BYTES


def test_corrupt_page_is_reported():
    rng, paged, error_count = random.Random(0), PagedStore(), 0
    paged.commit({"t1": generate_record(rng), "t2": generate_record(rng)})
    page = paged.pages["0"]
    for position in range(len(page)):
        paged.pages["0"] = page[:position] + rng.randbytes(len(page) - position)
        try:
            paged.create_reader().get_records(["t1", "t2"])
        except StateError:
            error_count += 1
    assert error_count > len(page) // 2


def test_cached_profile_states_match_the_stored_ones(monkeypatch):
    monkeypatch.setattr(tables, "MAX_CACHED_BYTES", 20 * tables.CACHE_ITEM_BYTES)
    rng, store, expected = random.Random(0), LocalStore(), {}
    writer, keys = tables.CompactTables(store.get_values), list(map(str, range(30)))
    for _ in range(300):
        writes = {key: rng.randbytes(20) + b"\x01" for key in rng.sample(keys, 3)}
        change_set = ChangeSet({Table.PROFILES: writes}, {Table.PROFILES: (deletes := rng.sample(keys, 2))})
        expected = {key: expected[key] for key in expected.keys() - deletes} | writes
        writer.convert_changes(change_set)
        store.commit(change_set)
        read_keys = rng.sample(keys, rng.choice([1, 30]))
        for reader in (writer, tables.CompactTables(store.get_values)):
            assert reader.get_values(Table.PROFILES, read_keys) == list(map(expected.get, read_keys))
