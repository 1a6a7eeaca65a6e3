"""`Boosted` beside River's adaptive random forest, one example at a time: speed and mistakes."""

import argparse
import dataclasses
import time
from collections.abc import Callable
from typing import Any

from river import datasets, forest

from benchmarks.measurement import time_interleaved
from benchmarks.reporting import format_seconds, print_header, print_row
from benchmarks.workload import Example, Workload
from stream_learner import Boosted

EVENT_COUNT = 100_000


@dataclasses.dataclass
class ProgressiveTimer:
    """Times `predict_one` and then `learn_one`, in seconds for each example, including the refits."""

    make_model: Callable[[], Any]
    examples: list[Example]
    mistake_count: int = 0

    def __call__(self) -> float:
        model, self.mistake_count, start_time = self.make_model(), 0, time.perf_counter()
        for x, y in self.examples:
            self.mistake_count += bool(model.predict_one(x)) != y
            model.learn_one(x, y)
        return (time.perf_counter() - start_time) / len(self.examples)


def benchmark_boosted_examples(event_count: int = EVENT_COUNT, round_count: int = 3) -> None:
    streams = {
        "Phishing": list(datasets.Phishing().take(event_count)),
        "Bananas": list(datasets.Bananas().take(event_count)),
        "simulated, rare positives": Workload(event_count).examples,
        "simulated, balanced": Workload(event_count, is_balanced=True).examples,
    }
    ProgressiveTimer(Boosted, streams["Phishing"][:100])()  # imports XGBoost, and loads the kernels
    print_header("Stream", "Examples", "`Boosted`", "Mistakes", "`ARFClassifier`", "Mistakes", "Speedup")
    for name, examples in streams.items():
        timers = [ProgressiveTimer(make_model, examples) for make_model in (Boosted, _make_forest)]
        seconds, cells = time_interleaved(*timers, round_count=round_count), []
        for timer, duration in zip(timers, seconds, strict=True):
            cells += format_seconds(duration), f"{timer.mistake_count:,}"
        print_row(name, f"{len(examples):,}", *cells, f"{seconds[1] / seconds[0]:.1f}x")


def _make_forest() -> Any:
    return forest.ARFClassifier(seed=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=EVENT_COUNT, help="the most examples of each stream")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    benchmark_boosted_examples(arguments.events, arguments.rounds)
