import itertools
import random
import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_learner_api.routes.prometheus import StreamCollector
from tests.support.engine import EngineHarness
from tests.support.programs import require_program
from tests.support.specs import make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until_drained

ALERT_RULES = Path(__file__).parents[2] / "examples" / "alerts.yml"


@pytest.fixture
def worker(archived_service):
    """The metrics of the archive exist only if the worker has one."""


def test_metrics_are_valid_and_cover_example_alerts(http_client, client):
    costs = {"false_negative": 2.5, "false_positive": 2.5}
    client.put_spec("s", client.spec("s") | {"enforced": False, "costs": costs}, restart=True)
    client.send("s", generate_delayed_labels(0, 50))
    mistake_count = wait_until_drained(client, "s")["served"]["mistakes"]
    text = http_client.get("/metrics").text
    families = text_string_to_metric_families(text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["stream_learner_served_mistakes"] == mistake_count
    assert values["stream_learner_served_mistakes_total"] == mistake_count
    assert (
        values["stream_learner_served_bound"] >= values["stream_learner_served_cost"] == 2.5 * mistake_count
    )
    assert values["stream_learner_prediction_latency_seconds_count"] == 1
    alert_metric_names = set(re.findall(r"stream_learner_\w+", ALERT_RULES.read_text()))
    assert alert_metric_names and alert_metric_names <= set(values)
    subprocess.run([require_program("promtool"), "check", "metrics"], input=text, text=True, check=True)
    subprocess.run(["promtool", "check", "rules", ALERT_RULES], check=True)


def test_example_alerts_fire_as_expected():
    test_cases = Path(__file__).with_name("alerts.yml")
    subprocess.run([require_program("promtool"), "test", "rules", test_cases], check=True)


def collect_samples(harness, *family_types):
    status = {"name": "s", "owner": "w", "error": None, "latency": {"counts": [], "seconds": 0}}
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in StreamCollector([status | {"metrics": harness.metrics}]).collect()
        if family.type in family_types
        for sample in family.samples
    }


@pytest.mark.parametrize("unlabelled", ["drop", "negative"])
def test_no_counter_decreases_through_corrections_and_spec_changes(unlabelled):
    def build_spec(version):
        rules = [{"name": "large", "when": "a > 5", "then": ["block", "review"][version % 2]}]
        learner = {"name": f"pool{version % 2}", "kind": "weighted_majority", "rules": ["False", "a > 3"]}
        return make_spec(
            [learner], unlabelled=unlabelled, settle="5ms", label_window="40ms", rules=rules, review=0.2
        )

    rng, harness, snapshots, gauges = random.Random(0), EngineHarness(build_spec(0)), [], []
    for index in range(150):
        message = rng.choice([{"action": "blocked"}, {"y": None}, {"y": True}, {"y": False}])
        if "y" in message:
            message |= rng.choice([{"revision": index}, {"source": "review"}])
        event = {"id": index, "x": {"a": rng.randrange(10)}} | rng.choice([{}, {"y": True}, {"y": False}])
        harness.send(event).send(message | {"id": index - rng.randrange(8)})
        if index % 40 == 39:
            harness.change_spec(build_spec(index // 40 + 1))
        snapshots.append(collect_samples(harness, "counter", "histogram"))
        gauges.append(collect_samples(harness, "gauge")["stream_learner_positives", "s"])
    assert gauges != sorted(gauges)
    for old, new in itertools.pairwise(snapshots):
        assert [series for series in old if new[series] < old[series]] == []


def test_event_lateness_histogram_is_cumulative():
    harness = EngineHarness(make_spec()).send({"id": "newest", "x": {}, "t": 100}, after=200_000)
    harness.send({"id": "a", "x": {}, "t": 99}, {"id": "b", "x": {}, "t": 40})
    samples = collect_samples(harness, "counter", "histogram")
    assert samples["stream_learner_late_events_total", "s"] == 2
    limits = ("0.512", "1.024", "32.768", "65.536", "+Inf")
    assert [samples["stream_learner_event_lateness_seconds_bucket", "s", limit] for limit in limits] == [
        0,
        1,
        1,
        2,
        2,
    ]
