"""Runs the command line, and finds external programs."""

import shutil
import sys

import pytest
lazy from typer.testing import CliRunner

lazy from stream_learner_cli.main import app

CLI_COMMAND = [sys.executable, "-m", "stream_learner_cli"]


def run_cli(*arguments):
    """Run a command in this process, assert that it succeeds, and return its standard output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def require_program(name):
    """Return the program's path, or skip the test."""
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")
