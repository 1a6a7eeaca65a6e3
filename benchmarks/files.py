"""The speed of `replay` as a whole process, compared with a River script and, optionally, Vowpal Wabbit."""

import csv
import sys
import tempfile
from pathlib import Path

from benchmarks.measurement import make_process_timer, time_interleaved
from benchmarks.reporting import print_comparison
from benchmarks.workload import Workload
from tests.support.programs import CLI_COMMAND

_RIVER_SCRIPT = """
import sys
from river import evaluate, linear_model, metrics, preprocessing, stream
names = open(sys.argv[1]).readline().strip().replace('"', '').split(',')
converters = {name: float for name in names if name not in sys.argv} | {'Class': lambda text: text == '1'}
data = stream.iter_csv(sys.argv[1], target='Class', converters=converters, drop=sys.argv[2:])
model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
evaluate.progressive_val_score(data, model, metrics.Accuracy(), delay=5000)
"""
_VOWPAL_WABBIT_SCRIPT = """
import sys, vowpalwabbit
vowpalwabbit.Workspace(arg_list=['--quiet', '--loss_function=logistic', '--data', sys.argv[1]]).finish()
"""


def benchmark_replay(
    workload: Workload, creditcard_path: Path | None, vowpal_wabbit_python: Path | None
) -> None:
    """Vowpal Wabbit has no build for Python 3.15, so it runs only if `vowpal_wabbit_python` is set."""
    with tempfile.TemporaryDirectory() as temp_directory:
        path = creditcard_path or Path(temp_directory, "simulated.csv")
        ignored_columns = ["Time"] if creditcard_path else []
        if not creditcard_path:
            workload.write_csv(path)
        command = [*CLI_COMMAND, "replay", path, "--label=Class", "--delay=5000"]
        command += [f"--ignore={name}" for name in ignored_columns]
        timers = [
            make_process_timer(*command, "--rules-only"),
            make_process_timer(*command),
            make_process_timer(sys.executable, "-c", _RIVER_SCRIPT, path, *ignored_columns),
        ]
        if vowpal_wabbit_python:
            _convert_for_vowpal_wabbit(path, converted_path := Path(temp_directory, "converted.vw"))
            timers.append(
                make_process_timer(vowpal_wabbit_python, "-c", _VOWPAL_WABBIT_SCRIPT, converted_path)
            )
        seconds = time_interleaved(*timers, round_count=3)
    rules_only_seconds, default_seconds, river_seconds = seconds[:3]
    name = f"`replay --rules-only` of {path.name}"
    print_comparison(name, "River script", rules_only_seconds, river_seconds)
    if vowpal_wabbit_python:
        print_comparison(
            name, "Vowpal Wabbit on its own format, with no delay", rules_only_seconds, seconds[3]
        )
    print_comparison("`replay`, default spec", "River script", default_seconds, river_seconds)


def _convert_for_vowpal_wabbit(csv_path: Path, output_path: Path) -> None:
    with csv_path.open() as csv_file, output_path.open("w") as output_file:
        for x in csv.DictReader(csv_file):
            label = 1 if x.pop("Class") == "1" else -1
            print(label, "|", *(f"{name}:{x[name]}" for name in x if name != "Time"), file=output_file)
