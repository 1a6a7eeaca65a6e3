import json
import os
import subprocess

import pandas as pd
import pytest

from stream_learner import replay
from stream_learner.errors import SpecError
from tests.support.example_rows import write_csv
from tests.support.programs import CLI_COMMAND, run_cli


def test_command_and_function_give_same_metrics(payments_csv):
    flags = ["--label", "fraud", "--time", "at", "--ignore", "ref", "--rules-only", "--json"]
    output = run_cli("replay", payments_csv, *flags)
    result = replay(str(payments_csv), label="fraud", time="at", ignore="ref", rules_only=True)
    assert result.metrics["learners"] == json.loads(output)["learners"]


def test_csv_outputs_match_table_and_escape_formulas(payments_csv, tmp_path):
    predictions_path, mistakes_path = tmp_path / "predictions.csv", tmp_path / "mistakes.csv"
    output_flags = ["--predictions", predictions_path, "--mistakes", mistakes_path]
    output = run_cli("replay", payments_csv, "--label", "fraud", "--id", "ref", *output_flags)
    assert list(pd.read_csv(predictions_path).id) == [f"'=t{index}" for index in range(400)]
    (served_row,) = [line.split() for line in output.splitlines() if line.startswith(" overall *")]
    assert int(served_row[2]) == pd.read_csv(mistakes_path).served.sum()


def test_only_first_replay_reports_compilation(payments_csv, tmp_path):
    learner = "{name = 'true', kind = 'halving', rules = ['True']}"
    (spec_path := tmp_path / "spec.toml").write_text(f"unlabelled = 'drop'\nlearners = [{learner}]")
    command = [*CLI_COMMAND, "replay", payments_csv, "--label=fraud", "--spec", spec_path]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    results = (subprocess.run(command, env=environment, capture_output=True, check=True) for _ in range(2))
    assert [result.stderr.count(b"Compiling the learners") for result in results] == [1, 0]


def test_duplicate_id_is_detected_after_many_rows(tmp_path):
    rows = [{"ref": f"t{index}", "a": index % 7, "fraud": index % 2} for index in range(5000)]
    path = write_csv(tmp_path / "ids.csv", [*rows, rows[0], rows[1] | {"a": 9}])
    metrics = json.loads(run_cli("replay", path, "--label", "fraud", "--id", "ref", "--json"))
    assert (metrics["events"], metrics["duplicates"], metrics["rejected"]) == (5000, 1, 1)


@pytest.mark.parametrize(
    "flags", [["--label", "Fraudulent"], ["--label", "fraud", "--mistakes", "payments.csv"]]
)
def test_error_prints_one_line_and_changes_no_file(payments_csv, tmp_path, flags):
    (tmp_path / "old.html").write_text("old")
    expected_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = [*CLI_COMMAND, "replay", payments_csv, *flags, "--report", "old.html"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected_contents


def test_numeric_ids_are_written_unchanged(tmp_path):
    ids = ["-5", "+5", "-5.5", "007", "-5+1"]
    path = write_csv(tmp_path / "ids.csv", [{"ref": ref, "a": 1, "fraud": 0} for ref in ids])
    run_cli("replay", path, "--label", "fraud", "--id", "ref", "--predictions", tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv", dtype=str).id) == [*ids[:-1], "'-5+1"]


def test_rules_read_lists_from_files(tmp_path):
    (data := tmp_path / "data.csv").write_text("card,fraud\n" + "c1,1\nc2,0\nc3,0\n" * 10)
    (values := tmp_path / "stolen.txt").write_text("c1\r\n\r\nc9\r\n")
    (spec := tmp_path / "spec.toml").write_text(
        """
        unlabelled = "drop"
        rules = [{name = "stolen", when = "card in lists.stolen", then = "block"}]
        learners = [{name = "false", kind = "weighted_majority", rules = ["False"]}]
        """
    )
    output = run_cli("replay", data, "--label=fraud", "--spec", spec, "--json", f"--list=stolen={values}")
    assert json.loads(output)["rules"]["stolen"]["fired"] == 10
    with pytest.raises(SpecError, match="stolen"):
        replay(data, "fraud", spec=spec, lists={"other": ["c1"]})
