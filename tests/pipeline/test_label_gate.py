"""Class-dependent label delays under `mature = "auto"`."""

import numpy as np
import pytest

from stream_learner.spec.default import build_default_spec
from stream_learner.state.store import Table
from tests.pipeline.scenarios import SMALL_POOLS, generate_class_dependent_delays
from tests.reference.learners import generate_examples
from tests.support.engine import EngineHarness
from tests.support.specs import make_spec


@pytest.mark.parametrize("delay", [0, 150, 1500])
def test_labels_in_event_order_are_never_delayed(delay):
    messages = generate_class_dependent_delays(2500, delay, delay)
    gated = EngineHarness(make_spec(SMALL_POOLS, mature="auto")).send(*messages)
    ungated = EngineHarness(make_spec(SMALL_POOLS, mature=False)).send(*messages)
    assert gated.get_outputs() == ungated.get_outputs()


def test_early_positives_add_few_mistakes_by_default():
    def count_mistakes(positive_delay, **settings):
        messages = generate_class_dependent_delays(24_000, positive_delay, 8000)
        return EngineHarness(make_spec(**settings)).send(*messages).metrics["served"]["mistakes"]

    assert count_mistakes(200) <= 1.2 * count_mistakes(8000) < count_mistakes(200, mature=False) / 2


@pytest.mark.parametrize(
    ("new_settings", "labelled_count"), [({"mature": False}, None), ({"unlabelled": "negative"}, 9000)]
)
def test_positive_only_labels_are_delayed_until_the_spec_changes(new_settings, labelled_count):
    document, examples = make_spec(label_window="1h"), generate_examples(1, 3000, 0.02)
    harness = EngineHarness(document)
    harness.send(*({"id": f"old-{index}", "x": x, "y": y} for index, (x, y) in enumerate(examples)))
    flag_rate = harness.metrics["recent_flag_rate"]
    metrics = harness.send(*generate_class_dependent_delays(6000, 5, None)).metrics
    assert metrics["recent_flag_rate"] == pytest.approx(flag_rate, rel=0.25)
    assert metrics["out_of_step"] and metrics["held_back"] == metrics["reported"]["positives"] > 1000

    harness.change_spec(document | new_settings | {"settle": "1m"}).fire_timers(after=60_000).reload()
    assert harness.metrics["labelled"] == (labelled_count or metrics["labelled"] + metrics["held_back"])
    assert (harness.metrics["held_back"], harness.metrics["out_of_step"]) == (0, False)
    assert harness.store.tables[Table.DELAYED_LABELS] == harness.store.tables[Table.GATE_BLOCKS] == {}


def test_delayed_labels_expire_unlearnt_if_their_blocks_never_open():
    harness = EngineHarness(make_spec(SMALL_POOLS, label_window="1s"))
    delayed_count = harness.send(*generate_class_dependent_delays(2000, 300, None)).metrics["held_back"]
    assert harness.fire_timers(after=2000).metrics["unlearnt"] == delayed_count > 400
    harness.fire_timers(after=1000)
    assert harness.store.tables[Table.DELAYED_LABELS] == harness.store.tables[Table.RECORDS] == {}


@pytest.mark.parametrize("positive_rate", [0.1, 0.3])
def test_default_spec_keeps_its_flag_rate_when_negative_labels_stop(positive_rate):
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=(6000, 3)).round(3)
    risks = matrix[:, 0] + matrix[:, 1] * matrix[:, 2] / 2 + rng.normal(size=6000) / 2
    events = [dict(zip("abc", row, strict=True)) for row in matrix.tolist()]
    labels = (risks > np.quantile(risks, 1 - positive_rate)).tolist()
    messages = [
        {"id": index, "x": x} | ({"y": labels[index]} if index < 3000 or labels[index] else {})
        for index, x in enumerate(events)
    ]
    document, _ = build_default_spec(events[:3000], unlabelled="drop")
    flags = np.array([line["prediction"] for line in EngineHarness(document).send(*messages).predictions])
    assert flags[3000:].mean() == pytest.approx(flags[1500:3000].mean(), rel=0.3)
