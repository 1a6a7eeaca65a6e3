import json
import tomllib

import pytest

from stream_learner import replay
from stream_learner.errors import InvalidInput
from tests.support.example_rows import write_csv
from tests.support.programs import run_cli


def test_init_prints_default_spec_of_replay(payments_csv, tmp_path):
    spec_text = run_cli("init", payments_csv, "--label", "fraud")
    assert "Left out 'ref'" in spec_text and "Left out 'at'" in spec_text
    assert list(tomllib.loads(spec_text)["features"]) == ["a", "b", "c"]
    (spec_path := tmp_path / "spec.toml").write_text(spec_text)
    arguments = ["replay", payments_csv, "--label", "fraud", "--delay", "9", "--json"]
    assert run_cli(*arguments) == run_cli(*arguments, "--spec", spec_path)


def test_init_explains_assumed_negatives_for_file_with_only_positives(tmp_path):
    rows = [{"a": index % 7, "fraud": index % 9 == 0 or None} for index in range(50)]
    spec_text = run_cli("init", write_csv(tmp_path / "chargebacks.csv", rows), "--label", "fraud")
    assert tomllib.loads(spec_text)["unlabelled"] == "negative"
    assert "44 of 50 rows have no label" in spec_text


def test_cost_flags_set_costs_of_default_spec_and_override_those_of_given_spec(tmp_path):
    rows = [{"amount": index % 97, "fraud": index % 97 > 80} for index in range(200)]
    arguments = [write_csv(tmp_path / "payments.csv", rows), "--label", "fraud", "--rules-only"]
    costs = {"false_negative": "amount", "false_positive": "max(5, 0.1 * amount)"}
    flags = [f"--{key.replace('_', '-')}-cost={cost}" for key, cost in costs.items()]
    (spec_path := tmp_path / "spec.toml").write_text(run_cli("init", *arguments, *flags))
    assert tomllib.loads(spec_path.read_text())["costs"] == costs
    served = json.loads(run_cli("replay", *arguments, *flags, "--json"))["served"]
    fraud_total = sum(row["amount"] for row in rows if row["fraud"])
    assert (served["bound_on"], served["always_negative"]) == ("cost", fraud_total)
    result = replay(arguments[0], "fraud", spec=spec_path, false_negative_cost="2 * amount")
    assert result.metrics["served"]["always_negative"] == 2 * fraud_total
    for expression, expected_error in [
        ("amont", "'amont', which is not a feature"),
        ("amount +", "false_negative"),
    ]:
        with pytest.raises(InvalidInput, match=expected_error):
            run_cli("init", *arguments, "--false-negative-cost", expression)
