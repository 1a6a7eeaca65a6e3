"""Runs `replay` from Python and from the command line."""

import contextlib
import csv
import json

import polars as pl

from stream_learner import replay
from tests.compatibility.support import run_cli


def replay_frame(columns, scenario):
    result = replay(pl.DataFrame(columns), "y", spec=scenario["spec"], **scenario["options"])
    return {name: getattr(result, name) for name in ("metrics", "history", "experts", "rejected")}


def replay_file(columns, scenario, directory):
    """Return the metrics that the command prints, and the rows of the CSV files that it writes."""
    pl.DataFrame(columns).write_csv(directory / "payments.csv")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in scenario["options"].items()]
    if scenario["spec"]:
        (directory / "spec.toml").write_text(scenario["spec_toml"], encoding="utf-8")
        flags.append(f"--spec={directory / 'spec.toml'}")
    paths = {name: directory / f"{name}.csv" for name in ("predictions", "mistakes")}
    flags += [f"--{name}={path}" for name, path in paths.items()]
    metrics = json.loads(run_cli("replay", directory / "payments.csv", "--label=y", "--json", *flags))
    return {"metrics": metrics} | {name: read_csv_rows(path) for name, path in paths.items()}


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{name: parse_value(text) for name, text in row.items()} for row in csv.DictReader(file)]


def parse_value(text):
    with contextlib.suppress(ValueError):
        return float(text) if "." in text or "e-" in text else text
    return text
