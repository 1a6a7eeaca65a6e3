"""The speed of other learners, pools and data than those of the headline benchmarks."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from river import linear_model, preprocessing

from benchmarks.estimators import make_example_timer, make_frame_timer
from benchmarks.harness import STREAM, Harness
from benchmarks.measurement import time_interleaved
from benchmarks.reporting import format_seconds, print_header, print_row
from benchmarks.worker import time_baseline
from benchmarks.workload import FINE_THRESHOLDS, Workload
from stream_learner import Boosted, FindS, FixedShare, Grid, Halving, Linear, WeightedMajority, Winnow

BASE_WORKLOAD = Workload(event_count=20_000, label_delay=1000)
WORKLOAD_CHANGES: dict[str, dict[str, Any]] = {
    "10 experts": {"expert_count": 10},
    "5 features": {"feature_count": 5},
    "500 features": {"feature_count": 500, "event_count": 5000},
    "categories and missing values": {"is_sparse": True},
    "balanced labels": {"is_balanced": True},
}
STREAM_COUNT = 200


def benchmark_learners() -> None:
    print_header("Estimator, compared with `LogisticRegression`", "Single examples", "Frames, per row")
    for name, changes in WORKLOAD_CHANGES.items():
        workload = dataclasses.replace(BASE_WORKLOAD, **changes)
        _compare_learner(f"Weighted Majority, {name}", partial(WeightedMajority, workload.rules), workload)
    inferred_grid, rules = Grid.from_sample(BASE_WORKLOAD.sample), BASE_WORKLOAD.rules
    for grid in (inferred_grid, Grid(dict.fromkeys(BASE_WORKLOAD.feature_names, FINE_THRESHOLDS))):
        pool = grid.conjunctions(2)
        _compare_learner(f"Weighted Majority, {len(pool):,} experts", partial(WeightedMajority, pool))
    make_cost_learner = partial(WeightedMajority, rules[:5], costs={"false_negative": "v3", "max": 50})
    _compare_learner("Weighted Majority, 5 experts, costs from a feature", make_cost_learner)
    for learner_class in (Halving, FixedShare, Winnow):
        _compare_learner(learner_class.__name__, partial(learner_class, rules))
    _compare_learner("FindS on a grid", partial(FindS, inferred_grid))


def benchmark_advisers() -> None:
    """`Linear` makes the same predictions as the baseline. River has no equivalent of `Boosted`."""

    def make_baseline() -> Any:
        return preprocessing.StandardScaler() | linear_model.PAClassifier(0.01)

    print_header(
        "Adviser, compared with `StandardScaler` and `PAClassifier`", "Single examples", "Frames, per row"
    )
    grid = Grid.from_sample(BASE_WORKLOAD.sample)
    for adviser_class in (Linear, Boosted):
        example_seconds, frame_seconds, baseline_seconds = time_interleaved(
            make_example_timer(partial(adviser_class, grid), BASE_WORKLOAD),
            make_frame_timer(partial(adviser_class, grid), BASE_WORKLOAD),
            make_example_timer(make_baseline, BASE_WORKLOAD),
            round_count=3,
        )
        comparison = _format_comparison(example_seconds, baseline_seconds)
        print_row(adviser_class.__name__, comparison, format_seconds(frame_seconds))


def benchmark_workers() -> None:
    print_header("Worker, 1,000 messages per entry, compared with the hand-written consumer", "Per event")
    with Harness() as harness, harness.run_worker():
        for name, changes in WORKLOAD_CHANGES.items():
            workload = dataclasses.replace(BASE_WORKLOAD, **changes)
            if not workload.is_sparse:  # the baseline does not accept categories
                _compare_worker(name, harness, workload, workload.spec)
        for name, rules_only in {"default spec, rules only": True, "default spec": False}.items():
            _compare_worker(name, harness, BASE_WORKLOAD, BASE_WORKLOAD.infer_default_spec(rules_only))
        short_workload = Workload(event_count=2000, label_delay=100)
        streams = [f"s{index}" for index in range(STREAM_COUNT)]
        name = f"{STREAM_COUNT} new streams of 2,000 events"
        _compare_worker(name, harness, short_workload, short_workload.spec, streams)
        with harness.run_worker():
            _compare_worker(
                "two streams, two workers", harness, BASE_WORKLOAD, BASE_WORKLOAD.spec, streams[:2]
            )
    with Harness(fsync="always") as harness, harness.run_worker():
        _compare_worker("`appendfsync always`, for both", harness, BASE_WORKLOAD, BASE_WORKLOAD.spec)


def _compare_learner(name: str, make_learner: Callable[[], Any], workload: Workload | None = None) -> None:
    workload = workload or BASE_WORKLOAD

    def compare_interface(make_timer: Callable[..., Any]) -> str:
        timers = make_timer(make_learner, workload), make_timer(linear_model.LogisticRegression, workload)
        return _format_comparison(*time_interleaved(*timers, round_count=3))

    print_row(
        name,
        compare_interface(make_example_timer),
        "not supported by the baseline" if workload.is_sparse else compare_interface(make_frame_timer),
    )


def _compare_worker(
    name: str, harness: Harness, workload: Workload, spec: dict[str, Any], streams: Sequence[str] = (STREAM,)
) -> None:
    seconds = time_interleaved(
        lambda: harness.time_backlog(spec, workload.json_lines, names=streams) / len(streams),
        lambda: time_baseline(harness, workload.json_lines),
        round_count=3,
    )
    print_row(name, _format_comparison(*(total / workload.event_count for total in seconds)))


def _format_comparison(measured_seconds: float, baseline_seconds: float) -> str:
    return f"{format_seconds(measured_seconds)} ({baseline_seconds / measured_seconds:.2g}x)"
