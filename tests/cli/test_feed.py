import json
import time
import tomllib

import pytest

from stream_learner.errors import Conflict, InvalidInput
from tests.support.example_rows import EXAMPLES, write_csv
from tests.support.programs import run_cli
from tests.support.waiting import wait_until, wait_until_drained

HOUR_SECONDS = 3600
pytestmark = pytest.mark.usefixtures("worker")


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.mark.parametrize(
    "flags", [["--delay", "9"], ["--id", "ref", "--time", "at", "--delay", "5m"]], ids=str
)
def test_feed_matches_replay_and_is_idempotent(payments_csv, redis_url, client, flags):
    flags = ["--label", "fraud", *flags]
    expected = json.loads(run_cli("replay", payments_csv, *flags, "--json"))
    feed_flags = ["--stream", "s", "--redis-url", redis_url, *flags]
    for _ in range(2):
        run_cli("feed", payments_csv, *feed_flags, "--rate", "2000")
        metrics = wait_until_drained(client, "s")
        assert all(metrics[field] == expected[field] for field in ("events", "pending", "served", "learners"))

    new_row = {"ref": "new", "at": 1_700_000_000, "a": 1, "b": 1, "c": "x", "fraud": True}
    run_cli("feed", write_csv(payments_csv, [new_row]), *feed_flags)
    assert wait_until_drained(client, "s")["events"] == 401
    with pytest.raises(InvalidInput, match="row 9001"):
        run_cli("feed", write_csv(payments_csv, [new_row] * 9000 + [new_row | {"a": "abc"}]), *feed_flags)
    assert wait_until_drained(client, "s")["duplicates"] == metrics["duplicates"] > 0

    assert "always-negative baseline" in run_cli("status", "s", "--redis-url", redis_url)
    assert "Working" in run_cli("status", "--redis-url", redis_url)
    assert "winnow" in run_cli("theory", "plan", "--stream", "s", "--redis-url", redis_url)


def test_feed_with_times_matches_replay_and_accepts_later_labels(tmp_path, redis_url, client):
    start_time = int(time.time()) - 30 * 24 * HOUR_SECONDS
    rows = [
        {"ref": f"t{index}", "at": start_time + HOUR_SECONDS * index, "card_id": index % 37} | x
        for index, (x, _) in enumerate(EXAMPLES)
    ]
    fraud_indices = [index for index, (_, y) in enumerate(EXAMPLES) if y and index % 3 == 0]
    chargebacks = [
        {"ref": f"t{index}", "seen": start_time + HOUR_SECONDS * (index + index % 50)}
        for index in [*fraud_indices, 401]
    ]
    events_path = write_csv(tmp_path / "payments.csv", rows)
    labels_path = write_csv(tmp_path / "chargebacks.csv", chargebacks)
    file_flags = ["--id", "ref", "--time", "at", "--labels", labels_path]
    arguments = [events_path, *file_flags, "--label-time", "seen"]
    expected = json.loads(run_cli("replay", *arguments, "--json"))
    assert (expected["early_labels"], expected["events"]) == (1, 400)
    assert tomllib.loads(run_cli("init", *arguments))["profiles"][0]["by"] == ["card_id"]

    stream_flags = ["--stream", "s", "--redis-url", redis_url]
    for _ in range(2):
        run_cli("feed", *arguments, *stream_flags)
    fields = ("labelled", "pending", "corrected", "rejected", "early_labels", "served", "learners")
    # The last labels are far apart, so the clock follows them only once the stream is idle.
    wait_until(lambda: all(wait_until_drained(client, "s")[field] == expected[field] for field in fields))
    metrics = client.metrics("s")

    corrections = [{"ref": ref, "fraud": 0, "revision": 1} for ref in (f"t{fraud_indices[0]}", "unknown")]
    label_flags = ["--id", "ref", "--label", "fraud", *stream_flags]
    output = run_cli("feed", write_csv(tmp_path / "corrections.csv", corrections), *label_flags)
    assert "Sent 2 labels to s. 1 matched no event, and 0 more were rejected" in output
    assert wait_until_drained(client, "s")["corrected"] == metrics["corrected"] + 1
    output = run_cli("feed", write_csv(tmp_path / "duplicate.csv", corrections[:1]), *label_flags)
    assert "Sent 1 label to s." in output

    with pytest.raises(InvalidInput, match="in the future"):
        run_cli("feed", write_csv(events_path, [rows[0] | {"at": 9e9}]), *file_flags, *stream_flags)


def write_history(path, start_day, day_count):
    """Write ten payments a day. Each chargeback is reported 40 days later."""
    rows = []
    for index in range(10 * start_day, 10 * (start_day + day_count)):
        paid_at, is_fraud = 1_600_000_000 + index * 8640, index % 9 == 0
        rows.append({"ref": f"t{index}", "at": paid_at, "card_id": f"c{index % 23}", "amount": index % 97})
        rows[-1] |= {"fraud": int(is_fraud), "seen": paid_at + is_fraud * 40 * 24 * HOUR_SECONDS}
    return write_csv(path, rows)


@pytest.fixture
def feed_history(tmp_path, redis_url, client):
    """A function that feeds some days of payments to the stream `s`, and returns its metrics."""

    def feed_days(start_day, day_count, *flags):
        path = write_history(tmp_path / "history.csv", start_day, day_count)
        flags = flags if "--label-time" in flags else ("--ignore", "seen", *flags)
        file_flags = ["--id", "ref", "--time", "at", "--label", "fraud", "--rules-only"]
        run_cli("feed", path, *file_flags, *flags, "--stream", "s", "--redis-url", redis_url)
        return wait_until_drained(client, "s")

    return feed_days


@pytest.mark.parametrize("flags", [[], ["--label-time", "seen"]], ids=str)
def test_feed_accepts_later_and_repeated_files_but_not_earlier_ones(feed_history, client, flags):
    assert feed_history(100, 150, *flags)["events"] == 1500
    assert feed_history(100, 170, *flags)["events"] == 1700  # the first rows' label windows have ended
    assert feed_history(270, 30, *flags)["events"] == 2000
    with pytest.raises(Conflict, match=r"older than the traffic of stream 's'.*feed a new stream"):
        feed_history(0, 30, *flags)
    assert wait_until_drained(client, "s")["events"] == 2000
    assert feed_history(0, 30, "--force", *flags)["events"] == 2300


def test_feed_accepts_history_after_few_live_events_but_not_after_many(feed_history, client):
    learners = [{"name": "rules", "kind": "halving", "rules": ["amount > 5"]}]
    client.put_spec("s", {"unlabelled": "drop", "learners": learners})
    client.send("s", [{"x": {"amount": 1}}] * 3)
    wait_until_drained(client, "s")
    assert feed_history(0, 30)["events"] == 303
    client.send("s", [{"x": {"amount": 1}}] * 500)
    wait_until_drained(client, "s")
    with pytest.raises(Conflict, match="cannot return"):
        feed_history(30, 30)


def test_feed_spec_needs_force_to_remove_rules_or_end_windows(feed_history, client, tmp_path):
    learners = "learners = [{name = 'vote', kind = 'weighted_majority', rules = ['amount > 5']}]"
    (spec_path := tmp_path / "spec.toml").write_text(
        f"unlabelled = 'drop'\nlabel_window = '120d'\n{learners}"
    )
    feed_history(0, 5, "--spec", spec_path)
    live_spec = client.spec("s") | {"rules": [{"name": "stolen", "when": "amount > 90", "then": "block"}]}
    live_spec["learners"][0]["rules"].append("amount > 50")
    client.put_spec("s", live_spec)
    with pytest.raises(Conflict, match="remove the stream's rules 'stolen', 'amount > 50'"):
        feed_history(5, 5, "--spec", spec_path)
    assert (client.spec("s"), wait_until_drained(client, "s")["events"]) == (live_spec, 50)
    feed_history(5, 5, "--spec", spec_path, "--force")
    assert "rules" not in client.spec("s")

    client.send("s", {"id": "pending", "t": 1_600_000_000 + 99 * 8640, "x": {"amount": 1}})
    feed_history(10, 5)
    spec_path.write_text(spec_path.read_text().replace("120d", "120s"))
    with pytest.raises(Conflict, match="1 pending event"):
        feed_history(15, 5, "--spec", spec_path)
