"""Prints the tables of docs/performance.md and docs/accuracy.md."""

import argparse
from pathlib import Path

from benchmarks import (
    accuracy,
    accuracy_costs,
    boosted_examples,
    default_spec,
    estimators,
    fallback,
    file_reading,
    files,
    http_api,
    in_process,
    learner_variants,
    profiles,
    resource_usage,
    scale,
    worker,
)
from benchmarks.reporting import print_comparison_header
from benchmarks.workload import Workload

SUITES = ["headline", "default", "wide", "scale", "files", "sizes", "fallback", "accuracy", "costs"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", default="headline", choices=SUITES)
    parser.add_argument(
        "--creditcard", type=Path, help="creditcard.csv, unzipped; by default, simulated rows"
    )
    parser.add_argument("--data", type=Path, help="a directory with the public files of docs/accuracy.md")
    parser.add_argument(
        "--dataset", default="", help="accuracy, costs: only datasets whose name starts with this"
    )
    parser.add_argument(
        "--vowpal-wabbit-python",
        type=Path,
        metavar="PATH",
        help="headline: also time Vowpal Wabbit, using this Python interpreter, which must have vowpalwabbit",
    )
    return parser.parse_args()


def main() -> None:
    arguments, workload = parse_arguments(), Workload()
    handbook_paths = list(arguments.data.rglob("handbook_60_days.parquet")) if arguments.data else []
    match arguments.suite:
        case "headline":
            print_comparison_header()
            estimators.benchmark_estimators(workload)
            worker.benchmark_worker(workload)
            files.benchmark_replay(workload, arguments.creditcard, arguments.vowpal_wabbit_python)
            http_api.benchmark_api(workload)
        case "default":
            print_comparison_header()
            default_spec.benchmark_first_replay()
            default_spec.benchmark_million_events()
            for path in handbook_paths:
                default_spec.benchmark_handbook_replay(path)
                default_spec.benchmark_handbook_service(path)
                in_process.benchmark_engine_predict(path)
        case "files":
            file_reading.benchmark_file_formats(arguments.creditcard)
        case "wide":
            learner_variants.benchmark_learners()
            learner_variants.benchmark_advisers()
            boosted_examples.benchmark_boosted_examples()
            learner_variants.benchmark_workers()
            http_api.benchmark_predict_variants(workload)
        case "fallback":
            fallback.benchmark_fallback()
        case "scale":
            scale.benchmark_scale()
        case "sizes":
            resource_usage.benchmark_event_bytes()
            resource_usage.benchmark_pending_events()
            resource_usage.benchmark_idle_streams()
            resource_usage.benchmark_soak()
            profiles.benchmark_key_bytes()
            profiles.benchmark_key_count()
        case "accuracy":
            for path in handbook_paths if "Handbook".startswith(arguments.dataset) else ():
                accuracy.benchmark_handbook(path)
            accuracy.benchmark_datasets(arguments.data, arguments.dataset)
        case "costs":
            accuracy_costs.benchmark_costs(arguments.data or Path(), arguments.dataset)


if __name__ == "__main__":
    main()
