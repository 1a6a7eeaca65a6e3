"""The default spec on simulated payments of many shapes, through `replay` and `feed`. Needs Linux."""

import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import STREAM, Harness
from benchmarks.measurement import parse_memory_bytes, read_memory_bytes
from benchmarks.reporting import format_megabytes, format_seconds, print_header, print_row
from tests.support.programs import run_cli

COLUMN_FLAGS = ["--label=fraud", "--id=id", "--time=at", "--key=card"]
# Runs a command and prints its own /proc status, because `getrusage` would include the parent's peak memory.
_MEASURED_COMMAND_SCRIPT = """
import atexit, sys
from stream_learner_cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""


@dataclasses.dataclass(frozen=True)
class PaymentScenario:
    """One payment a second, each with a card, a country and numeric features."""

    row_count: int = 200_000
    feature_count: int = 30
    card_count: int = 20_000
    fraud_rate: float = 0.01
    decision_rule_count: int = 0

    def write_files(self, output_directory: Path) -> list[object]:
        """Write the payments and their spec, and return the command-line arguments that read them."""
        rng = np.random.default_rng(1)
        values = rng.standard_normal((self.feature_count, self.row_count), np.float32).round(3)
        risks = values[0] + values[1] * values[2] + rng.normal(0, 0.3, self.row_count)
        columns = {
            "id": np.arange(self.row_count),
            "at": 1_700_000_000 + np.arange(self.row_count),
            "card": rng.integers(self.card_count, size=self.row_count),
            "country": rng.choice(["FR", "DE", "US", "BR", "JP"], self.row_count),
            "amount": np.exp(3 + values[0]).round(2),
            **{f"v{index}": values[index] for index in range(1, self.feature_count)},
            "fraud": risks > np.quantile(risks, 1 - self.fraud_rate),
        }
        data_path, spec_path = output_directory / "payments.parquet", output_directory / "spec.toml"
        pl.DataFrame(columns).write_parquet(data_path)
        spec_path.write_text(run_cli("init", data_path, *COLUMN_FLAGS) + self._generate_rules())
        return [data_path, *COLUMN_FLAGS, "--delay=6h", "--spec", spec_path]

    def _generate_rules(self) -> str:
        """Return decision rules as TOML. Each fires on about one payment in a thousand."""
        rng, text = np.random.default_rng(2), ""
        for index in range(self.decision_rule_count):
            first, second = rng.choice(range(1, self.feature_count), 2, replace=False)
            condition = (
                f"v{first} > {rng.uniform(1.5, 2.2):.2f} and v{second} < {rng.uniform(-2.2, -1.5):.2f}"
            )
            action = rng.choice(["allow", "block", "review"])
            text += f'\n[[rules]]\nname = "r{index}"\nwhen = "{condition}"\nthen = "{action}"\n'
        return text


SCENARIOS = {
    "200,000 rows of 30 numbers, 20,000 cards, 1% fraud": PaymentScenario(),
    "2,000,000 rows": PaymentScenario(row_count=2_000_000),
    "4,000,000 rows": PaymentScenario(row_count=4_000_000),
    "5 numbers": PaymentScenario(feature_count=5),
    "500 numbers": PaymentScenario(feature_count=500),
    "50% fraud": PaymentScenario(fraud_rate=0.5),
    "every card is new": PaymentScenario(card_count=10**12),
    "one card": PaymentScenario(card_count=1),
    "1,000 decision rules": PaymentScenario(decision_rule_count=1000),
}


def benchmark_scale() -> None:
    print_header(
        "Payments", "`replay`, per row", "Peak memory", "`feed` to the last commit", "Worker's peak memory"
    )
    for name, scenario in SCENARIOS.items():
        with tempfile.TemporaryDirectory() as temp_directory:
            arguments = scenario.write_files(Path(temp_directory))
            replay_seconds, replay_bytes = _measure_replay(arguments)
            feed_seconds, worker_bytes = _measure_feed(arguments, scenario.row_count)
        print_row(
            name,
            format_seconds(replay_seconds / scenario.row_count),
            format_megabytes(replay_bytes),
            format_seconds(feed_seconds / scenario.row_count),
            format_megabytes(worker_bytes),
        )


def _measure_replay(arguments: list[object]) -> tuple[float, int]:
    """Return the seconds and the peak memory in bytes."""
    command = [sys.executable, "-c", _MEASURED_COMMAND_SCRIPT, "replay", *map(str, arguments)]
    start_time = time.perf_counter()
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    return time.perf_counter() - start_time, parse_memory_bytes(result.stderr, "VmHWM")


def _measure_feed(arguments: list[object], row_count: int) -> tuple[float, int]:
    """Return the seconds until the last commit, and the worker's peak memory in bytes."""
    with Harness() as harness, harness.run_worker() as pid:
        start_time = time.perf_counter()
        run_cli("feed", *arguments, "--stream", STREAM, "--redis-url", harness.redis_url)
        harness.wait_until_drained()
        elapsed_seconds = time.perf_counter() - start_time
        assert harness.client.metrics(STREAM)["labelled"] == row_count
        return elapsed_seconds, read_memory_bytes(pid, "VmHWM")
