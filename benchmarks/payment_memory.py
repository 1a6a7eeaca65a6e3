"""The Redis memory of the Handbook's payments under the default spec, with Redis's default settings.

python -m benchmarks.payment_memory handbook_60_days.parquet [--payments N]
"""

import argparse
import tomllib
import uuid
from pathlib import Path

import msgspec
import polars as pl

from benchmarks.default_spec import HANDBOOK_FLAGS, encode_payment_messages
from benchmarks.harness import STREAM, Harness
from benchmarks.reporting import print_header, print_row
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.state.store import Table
from tests.support.programs import run_cli

PAYMENT_COUNT = 200_000
_EVENT_TABLES = (
    Table.RECORD_PAGES,
    Table.TIMERS,
    Table.DECISION_DETAILS,
    Table.GATE_BLOCKS,
    Table.DELAYED_LABELS,
)


def measure_payment_bytes(harness: Harness, payments: pl.DataFrame) -> list[float]:
    """The first half of `payments` trains the learners, so the second has realistic features and scores."""
    lines, half_count = encode_payment_messages(payments), len(payments) // 2
    first_ids = set(payments["TRANSACTION_ID"].head(half_count))
    phases: list[list[bytes]] = [[], [], []]  # the first half, then the second's events, then its labels
    for line, message in zip(lines, map(msgspec.json.decode, lines), strict=True):
        phases[0 if message["id"] in first_ids else 1 if "x" in message else 2].append(line)
    totals = []
    for phase_lines in phases:
        harness.time_sending(phase_lines)
        totals.append(harness.get_redis_bytes(*_EVENT_TABLES))
    key_count = harness.redis.hlen(StreamKeys(STREAM).get_table_key(Table.PROFILES))
    return [
        (totals[1] - totals[0]) / (len(payments) - half_count),
        totals[2] / len(payments),
        harness.get_redis_bytes(Table.PROFILES, Table.PROFILE_EXPIRIES) / key_count,
        harness.get_redis_bytes("predictions") / len(payments),
    ]


def benchmark_payment_bytes(path: Path, payment_count: int = PAYMENT_COUNT) -> None:
    spec = tomllib.loads(run_cli("init", path, *HANDBOOK_FLAGS))
    payments = pl.read_parquet(path).head(payment_count).with_columns(pl.col("TX_DATETIME").dt.epoch("s"))
    uuids = pl.Series([str(uuid.uuid4()) for _ in range(len(payments))])
    print_header("Redis bytes", "Pending payment", "Remembered id", "Profile key", "Prediction log entry")
    with Harness() as harness, harness.run_worker():
        for name, ids in {"the Handbook's ids": payments["TRANSACTION_ID"], "UUIDs": uuids}.items():
            harness.reset_streams(spec)
            print_row(
                name, *map(round, measure_payment_bytes(harness, payments.with_columns(TRANSACTION_ID=ids)))
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--payments", type=int, default=PAYMENT_COUNT)
    benchmark_payment_bytes(*vars(parser.parse_args()).values())
