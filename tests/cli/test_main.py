import dataclasses
import importlib.metadata
import subprocess
import sys

import pytest
import typer

from stream_learner.sources.options import DataOptions
from stream_learner_cli.main import app
from tests.support.programs import run_cli

SLOW_MODULES = {"fastapi", "numba", "polars", "redis", "river", "xgboost"}


def test_version_option_prints_installed_version():
    assert run_cli("--version") == f"stream-learner {importlib.metadata.version('stream-learner')}\n"


@pytest.mark.parametrize("command", ["init", "feed", "replay"])
def test_command_has_option_for_each_data_option(command):
    parameter_names = {parameter.name for parameter in typer.main.get_command(app).commands[command].params}
    assert parameter_names >= {field.name for field in dataclasses.fields(DataOptions)}


@pytest.mark.parametrize(
    ("statement", "forbidden_modules"),
    [
        ("from stream_learner import *", {"fastapi", "plotly"}),
        ("import stream_learner.sources.frames", {"numba", "river", "pandas"}),
        ("import stream_learner_cli.main", SLOW_MODULES),
        ("from tests.support.programs import run_cli; run_cli('--help')", SLOW_MODULES),
    ],
)
def test_statement_does_not_import_slow_modules(statement, forbidden_modules):
    script = f"import sys; {statement}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not forbidden_modules.intersection(loaded_modules)
