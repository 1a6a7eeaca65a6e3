"""The archive's speed and size: `python -m benchmarks.archive --events 1000000 [--handbook FILE]`.

A sample of payments is replayed with the default spec. Its commits are then written again and again, with
new ids and later times, until the archive is large enough.
"""

import argparse
import contextlib
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from benchmarks.measurement import parse_memory_bytes
from benchmarks.reporting import format_megabytes, format_seconds, print_header, print_row
from stream_learner.archive.connection_pool import ConnectionPool
from stream_learner.archive.database import Archive, StreamArchive
from stream_learner.archive.entries import ArchiveEntry, InputMessages, NewEvents, SpecRecord, build_entry
from stream_learner.archive.filters import EventFilter
from stream_learner.archive.progress import BLOCK_ROWS
from stream_learner.engine.driver import StreamDriver, create_local_store
from stream_learner.sources.dataset import ReadOptions, open_dataset
from stream_learner.sources.options import DataOptions
from stream_learner.spec.model import load_spec
from stream_learner.state.processed_batch import EVENT_APPLIED
from tests.support.postgres_servers import run_postgres

SIMULATED_EVENTS = 100_000
MESSAGES_PER_WRITE = 50_000
LOOKUP_COUNT = 30
UID = "benchmark"
_EXPORT_SCRIPT = """
import pathlib, sys
from stream_learner.archive.database import Archive
Archive(sys.argv[1]).open_stream(sys.argv[2]).export_file(sys.argv[3])
print(pathlib.Path("/proc/self/status").read_text())
"""


class Sample:
    """The commits of a replay of `payments`, which has the Handbook's columns, and its final `store`."""

    def __init__(self, payments: pl.DataFrame) -> None:
        options = DataOptions("TX_FRAUD", time="TX_DATETIME", id="TRANSACTION_ID")
        self.payments, self.entries = payments, list[ArchiveEntry]()
        with open_dataset(payments, options, ReadOptions(None, "2d", for_replay=True)) as dataset:
            self.store = create_local_store(spec := load_spec({**dataset.spec, "review": 0.01}))
            driver = StreamDriver(UID, self.store)
            for change_set in driver.process_messages(dataset.iter_batches()):
                self.store.commit(change_set)
                if processed := change_set.processed:
                    record = SpecRecord(
                        driver.state.spec.version, processed.version, msgspec.to_builtins(spec)
                    )
                    self.entries.append(build_entry((0, 0), processed, [] if self.entries else [record]))

    def split_entries(self) -> Iterator[ArchiveEntry]:
        """Yield an entry for each event, without its label, as live traffic commits them."""
        cursors, versions = itertools.count(1), self.entries[0].versions
        for entry in self.entries:
            if (events := entry.events) and entry.messages:
                fields = entry.messages.fields[entry.messages.fields["effects"] & EVENT_APPLIED != 0]
                for row in (slice(index, index + 1) for index in range(len(fields))):
                    features = events.sent.take_rows(row), events.derived.take_rows(row)
                    event = NewEvents(events.ids[row], events.headers[row], *features, {})
                    messages = InputMessages(event.ids, fields[row], {})
                    yield ArchiveEntry((next(cursors), 0), versions, events=event, messages=messages)
                    versions = ()

    def repeat_entries(self) -> Iterator[ArchiveEntry]:
        """Yield the entries without end. Each round has its own ids, sequence numbers and times."""
        times, cursors = self.payments["TX_DATETIME"].dt.epoch("ms").to_numpy(), itertools.count(1)
        for round_number in itertools.count():
            offsets = {"sequence_number": len(times), "event_time": np.ptp(times), "time": np.ptp(times)}

            def shift_fields(
                items: np.ndarray, offsets: Any = offsets, factor: int = round_number
            ) -> np.ndarray:
                items = items.copy()
                for name in offsets.keys() & (items.dtype.names or ()):
                    items[name] += factor * offsets[name] * (items[name] >= 0)
                return items

            for entry in self.entries:
                assert entry.messages
                ids = [str(int(key) + round_number * 10**7) if key else key for key in entry.messages.ids]
                messages = entry.messages._replace(ids=ids, fields=shift_fields(entry.messages.fields))
                event_ids = list(itertools.compress(ids, messages.fields["effects"] & EVENT_APPLIED))
                events = entry.events and entry.events._replace(
                    ids=event_ids, headers=shift_fields(entry.events.headers)
                )
                updates = shift_fields(entry.updated_headers)
                yield ArchiveEntry((next(cursors), 0), entry.versions, None, events, updates, (), messages)


def simulate_payments(event_count: int = SIMULATED_EVENTS) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    amounts = rng.gamma(2, 27, event_count).round(2)
    times_ms = 1_522_540_800_000 + 1000 * rng.integers(0, 18, event_count).cumsum()
    return pl.DataFrame(
        {
            "TRANSACTION_ID": np.arange(event_count),
            "TX_DATETIME": pl.Series(times_ms).cast(pl.Datetime("ms")),
            "CUSTOMER_ID": rng.integers(0, 5000, event_count),
            "TERMINAL_ID": rng.integers(0, 10_000, event_count),
            "TX_AMOUNT": amounts,
            "TX_FRAUD": (amounts > 220) | (rng.random(event_count) < 0.005),
        }
    )


def fill_archive(stream: StreamArchive, sample: Sample, event_count: int) -> tuple[int, float]:
    """Write at least `event_count` events. Return their number, and the seconds spent writing."""
    written_count, seconds, entries = 0, 0.0, sample.repeat_entries()
    while written_count < event_count:
        group, message_count = [], 0
        while message_count < MESSAGES_PER_WRITE and written_count < event_count:
            group.append(entry := next(entries))
            message_count += len(entry.messages.ids) if entry.messages else 0
            written_count += len(entry.events.ids) if entry.events else 0
        seconds += time_call(stream.write_entries, UID, group)
    return written_count, seconds


def time_call(function: Callable[..., object], *arguments: Any) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def measure_database_bytes(url: str) -> int:
    query = "SELECT pg_database_size(current_database()) - pg_database_size('template0')"
    if url.startswith("sqlite"):
        query = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
    with contextlib.closing(ConnectionPool(url)) as pool, pool.connect() as connection:
        return int(connection.scalar(sa.text(query)))


def benchmark_queries(stream: StreamArchive, sample: Sample, event_count: int) -> None:
    rng, payments = random.Random(0), sample.payments.head(event_count)
    ids, cards = (
        rng.sample(payments[name].to_list(), LOOKUP_COUNT) for name in ("TRANSACTION_ID", "CUSTOMER_ID")
    )
    card_filters = [EventFilter(f"CUSTOMER_ID == {card}") for card in cards]
    lookups: dict[str, tuple[Callable[[Any], object], list[Any]]] = {
        "one event by id": (stream.get_event, list(map(str, ids))),
        "a page of 50 of one card's events": (stream.search_events, card_filters),
        "a page of 100 of them": (lambda where: stream.search_events(where, limit=100), card_filters),
        "the latest 50 events": (stream.search_events, [EventFilter()] * LOOKUP_COUNT),
        "50 events of the review queue": (
            lambda limit: stream.list_reviews(limit=limit),
            [50] * LOOKUP_COUNT,
        ),
    }
    for name, (function, arguments) in lookups.items():
        print_row(name, format_seconds(statistics.median(time_call(function, item) for item in arguments)))
    features = stream.get_summary()["features"]
    mean, risk = (next(name for name in features if part in name) for part in ("AMOUNT_mean", "_rate"))
    rules = {
        "the amount": "TX_AMOUNT > 220",
        "4 features": f"TX_AMOUNT > 3 * {mean} and TERMINAL_ID not in [17, 42] or {risk} > 0.5",
    }
    for name, rule in rules.items():
        seconds = min(time_call(stream.backtest_rule, rule, "block") for _ in range(2))
        print_row(f"backtest of a rule on {name}", f"{event_count / seconds:,.0f} events/s")
    seconds = time_call(stream.compute_segments, "TERMINAL_ID", "month")
    print_row("segments by terminal and month", f"{event_count / seconds:,.0f} events/s")
    print_row(
        "erasure of one card", format_seconds(time_call(stream.erase_value, "CUSTOMER_ID", cards[0], "token"))
    )


def benchmark_archive(url: str, sample: Sample, event_count: int, export_directory: Path) -> None:
    with contextlib.closing(Archive(url)) as archive:
        stream = archive.open_stream(UID, sample.store)
        event_count, seconds = fill_archive(stream, sample, event_count)
        print_header(f"{url.partition(':')[0]}, {event_count:,} events", "Result")
        print_row("writing, with labels", f"{event_count / seconds:,.0f} events/s")
        print_row(
            "size of an event, with its labels and index",
            f"{measure_database_bytes(url) / event_count:.0f} bytes",
        )
        benchmark_queries(stream, sample, event_count)
        entries = itertools.islice(sample.split_entries(), 2 * BLOCK_ROWS)
        live_stream = archive.open_stream("live")
        seconds = statistics.mean(time_call(live_stream.write_entries, "live", [entry]) for entry in entries)
        print_row("a transaction of one event", format_seconds(seconds))
    for path in (export_directory / "events.parquet", export_directory / "events.csv"):
        start_time = time.perf_counter()
        status = subprocess.check_output([sys.executable, "-c", _EXPORT_SCRIPT, url, UID, path], text=True)
        rate, peak_bytes = (
            event_count / (time.perf_counter() - start_time),
            parse_memory_bytes(status, "VmHWM"),
        )
        print_row(f"export to {path.suffix}", f"{rate:,.0f} events/s, in {format_megabytes(peak_bytes)}")
        path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--handbook", type=Path, help="handbook_60_days.parquet; by default, simulated rows")
    parser.add_argument(
        "--database", nargs="+", choices=["sqlite", "postgresql"], default=["sqlite", "postgresql"]
    )
    arguments = parser.parse_args()
    sample = Sample(pl.read_parquet(arguments.handbook) if arguments.handbook else simulate_payments())
    for database in arguments.database:
        with contextlib.ExitStack() as cleanup:
            directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            url = f"sqlite:///{directory}/archive.sqlite3"
            if database == "postgresql":
                url = cleanup.enter_context(run_postgres()).create_database()
            benchmark_archive(url, sample, arguments.events, directory)


if __name__ == "__main__":
    main()
