"""Runs the commands of the guides and the README in a shell, against a live service."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.programs import CLI_COMMAND, require_program
from tests.support.services import run_api
from tests.support.waiting import wait_until, wait_until_drained

PROJECT_ROOT = Path(__file__).parents[2]
DOCUMENTED_URL = "http://127.0.0.1:8000"
END_MARKER = "end of command output"
DAY_MS = 86_400_000
CLI_SHELL_FUNCTION = f'stream-learner() {{ {subprocess.list2cmdline(CLI_COMMAND)} "$@"; }}'


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def service(archived_service):
    with run_api(archived_service.redis_url, **archived_service.settings) as base_url:
        yield base_url


@pytest.fixture
def run_guide(client, service, redis_url, archive_url, tmp_path):
    """A function that runs a page's `console` blocks in `tmp_path`, and returns the number of commands.

    Each command must print the lines under it. The next command runs when all backlogs are empty.
    """
    for program in ("curl", "jq"):
        require_program(program)
    (tmp_path / "examples").symlink_to(PROJECT_ROOT / "examples")
    urls = {"STREAM_LEARNER_REDIS_URL": redis_url, "STREAM_LEARNER_ARCHIVE_URL": archive_url}
    environment, pipe = os.environ | urls, subprocess.PIPE

    def run_commands(page_name):
        steps = parse_console_blocks((PROJECT_ROOT / "docs" / page_name).read_text())
        with subprocess.Popen(
            ["bash", "-eo", "pipefail"], cwd=tmp_path, env=environment, stdin=pipe, stdout=pipe, text=True
        ) as shell:
            print(CLI_SHELL_FUNCTION, file=shell.stdin)
            for command, expected_output in steps:
                assert run_in_shell(shell, command.replace(DOCUMENTED_URL, service)) == expected_output, (
                    command
                )
                for status in client.streams():
                    wait_until_drained(client, status["name"])
        return len(steps)

    return run_commands


def parse_console_blocks(markdown):
    """Return each command with its expected output."""
    blocks = "".join(re.findall(r"```console\n(.*?)```", markdown, re.DOTALL))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", blocks, re.MULTILINE)


def run_in_shell(shell, command):
    print(f"{command}\necho {END_MARKER}", file=shell.stdin, flush=True)
    output = ""
    while (line := shell.stdout.readline()) != f"{END_MARKER}\n":
        assert line, f"{command} failed"
        output += line
    return output


def generate_payments(row_count):
    rng = np.random.default_rng(0)
    times = np.datetime64("2018-04-01", "ms") + np.sort(rng.integers(60 * DAY_MS, size=row_count))
    columns = {"id": np.arange(row_count), "paid_at": times}
    for key in ("card", "shop"):
        columns[f"{key}_id"] = [f"{key[0]}{index}" for index in rng.integers(400, size=row_count)]
    amounts = rng.lognormal(4, 0.8, row_count).round(2)
    report_times = times + rng.integers(20 * DAY_MS, size=row_count)
    return pl.DataFrame(columns | {"amount": amounts, "fraud": amounts > 220, "reported": report_times})


def test_decisions_guide_runs_and_its_rule_does_not_affect_learning(run_guide, client):
    assert run_guide("decisions.md") > 10
    x = {"amount": 1, "bin": "666"}
    client.put_spec("control", PROJECT_ROOT / "examples/spec.toml")
    client.send("control", [{"id": "t1", "x": x}, {"id": "t2", "x": x, "y": True}, {"id": "t3", "x": x}])
    for name in ("checkout", "control"):
        client.send(name, {"id": "t3", "y": True})
        wait_until_drained(client, name)
    assert client.metrics("checkout")["learners"] == client.metrics("control")["learners"]
    wait_until(lambda: client.experts("checkout") == client.experts("control"))
    versions = [(version["version"], version["events"]) for version in client.specs("checkout")]
    assert versions == [(4, 3), (3, 2), (2, 1), (1, 0)]


def test_service_guide_runs(run_guide):
    assert run_guide("service.md") > 10


def test_archive_guide_runs(run_guide):
    assert run_guide("archive.md") > 10


def test_reviews_guide_runs(run_guide):
    assert run_guide("reviews.md") > 10


def test_history_guide_labels_every_payment(run_guide, client, tmp_path):
    payments = generate_payments(4000)
    payments.drop("fraud", "reported").write_csv(tmp_path / "payments.csv")
    chargebacks = payments.filter("fraud").select("id", "reported")
    chargebacks.write_csv(tmp_path / "chargebacks.csv")
    assert run_guide("history.md") > 8
    metrics = client.metrics("payments")
    assert (metrics["labelled"], metrics["positives"]) == (len(payments), len(chargebacks))
    assert metrics["corrected"] > 10


def test_no_history_guide_creates_stream_with_profiles(run_guide, client):
    assert run_guide("no-history.md") > 8
    assert client.spec("checkout")["features"]["country"] == {"values": ["FR", "DE", "GB", "US"]}
    assert client.event("checkout", "t1")["x"]["card.count_1h"] == 0


def test_readme_commands_print_status_check_and_decision(service, redis_url, tmp_path):
    require_program("curl")
    generate_payments(2000).drop("reported").write_csv(tmp_path / "payments.csv")
    readme = (PROJECT_ROOT / "README.md").read_text()
    commands = re.findall(r"^(?:stream-learner (?:replay|feed)|curl) (?:.*\\\n)*.*", readme, re.MULTILINE)
    script = "\n".join([CLI_SHELL_FUNCTION, *commands]).replace(DOCUMENTED_URL, service)
    environment = os.environ | {"STREAM_LEARNER_REDIS_URL": redis_url}
    output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=environment, text=True)
    assert re.search(r"```text\n(.*)", readme)[1] in output
    assert '"decision":"block"' in output and (tmp_path / "report.html").exists()
