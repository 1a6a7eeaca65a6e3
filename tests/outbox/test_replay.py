"""Where the spec never changed and the archive is complete, a replay gives the served predictions."""

import csv
import itertools
import json

import msgspec
import pytest
from typer.testing import CliRunner

from stream_learner.backtest.archive_replay import replay_archive
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.spec.model import load_spec
from stream_learner_cli.main import app
from tests.chaos.traffic import generate_jumping_entries
from tests.support.archives import open_stream_archive
from tests.support.outputs import read_outputs
from tests.support.programs import run_cli
from tests.support.specs import make_profiled_spec
from tests.support.traffic import generate_irregular_entries
from tests.support.waiting import wait_until, wait_until_archived

DECISIONS = {
    "lists": ["stolen"],
    "rules": [
        {"name": "stolen", "when": "card in lists.stolen", "then": "block"},
        {"name": "large", "when": "a > 7 and risk > 0.1", "then": "review"},
    ],
    "costs": {"false_negative": "a + 2", "false_positive": 1},
    "review": 0.1,
    "holdout": 0.2,
    "unlabelled": "negative",
}


@pytest.mark.parametrize("traffic", ["arrival_time", "event_time", "jumping"])
def test_replay_gives_served_predictions(traffic, client, redis_client, archived_service):
    if traffic == "jumping":
        document, entries = (
            make_profiled_spec(label_window="10d", settle="3d"),
            generate_jumping_entries(1, 1000),
        )
    else:
        document = make_profiled_spec(label_window="60ms", settle="20ms")
        entries = generate_irregular_entries(1, 1000, with_times=traffic == "event_time", with_cards=True)
    client.put_spec("s", document := document | DECISIONS)
    for index, group in enumerate(itertools.batched(entries, len(entries) // 8, strict=False)):
        for entry in group:
            redis_client.xadd(StreamKeys("s").input, {"data": entry.data})
        client.update_list("s", "stolen", add=[index], remove=[index - 2], ttl="100ms" if index % 2 else None)
        if traffic == "arrival_time" and index % 3 == 0:  # ticks settle the pending events
            wait_until(lambda: not client.metrics("s")["pending"])
    wait_until_archived(client, "s")
    served, predictions = read_outputs(client, "s")["predictions"], []
    with open_stream_archive(archived_service.archive_url, client, "s") as stream:
        result = replay_archive(
            "s", load_spec(document), stream, {}, lambda changes: predictions.extend(changes.predictions)
        )
    assert msgspec.to_builtins(predictions) == served
    assert not result.notes and len(served) > 900
    assert result.metrics["rules"]["stolen"]["fired"] > 0


def test_command_replays_archive_with_another_spec(client, send_events, archived_service, tmp_path):
    send_events(range(10))
    wait_until_archived(client, "s")
    (spec_file := tmp_path / "spec.toml").write_text(
        """
        unlabelled = "drop"
        rules = [{name = "listed", when = "card == 'c3' or a > 8", then = "block"}]
        learners = [{name = "false", kind = "weighted_majority", rules = ["False"]}]
        """
    )
    arguments = ["replay", "--stream", "s", "--redis-url", archived_service.redis_url]
    arguments += ["--archive-url", archived_service.archive_url]
    assert json.loads(run_cli(*arguments, "--json"))["events"] == 10
    run_cli(*arguments, "--spec", spec_file, "--predictions", output := tmp_path / "predictions.csv")
    rows = csv.DictReader(output.read_text().splitlines())
    assert [row["id"] for row in rows if row["decision"] == "block"] == ["3", "9"]


@pytest.mark.parametrize("arguments", [[], ["--stream=s", "payments.csv"], ["--stream=s", "--label=fraud"]])
def test_command_needs_either_files_or_stream(arguments):
    assert "--stream" in str(CliRunner().invoke(app, ["replay", *arguments]).exception)
