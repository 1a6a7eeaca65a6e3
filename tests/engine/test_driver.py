import math
import random

import pytest

from stream_learner import replay
from stream_learner.pipeline import join
from tests.reference.learners import generate_examples
from tests.support.engine import EngineHarness
from tests.support.specs import LOGISTIC, make_changed_spec, make_profiled_spec, make_spec
from tests.support.traffic import generate_irregular_entries, make_spec_entry

LABEL_SETTINGS = [
    *({"mature": mature} for mature in ("auto", False, True)),
    {"mature": True, "settle": "20ms"},
    {"unlabelled": "negative"},
    {"unlabelled": "negative", "settle": "20ms"},
]


@pytest.mark.parametrize("settings", LABEL_SETTINGS, ids=str)
@pytest.mark.parametrize(("seed", "with_times"), [(0, False), (1, True)])
def test_outputs_do_not_depend_on_batching_or_restarts(seed, with_times, settings, monkeypatch):
    document, rng = make_profiled_spec(label_window="60ms", **settings), random.Random(seed)
    entries = generate_irregular_entries(seed, 400, with_times=with_times, with_cards=True)
    middle = len(entries) // 2
    entries.insert(middle, make_spec_entry(entries[middle].arrival_time, make_changed_spec(document)))
    baseline = EngineHarness(document).process_entries(entries)
    assert {"labelled", "expired", "duplicates", "rejected", "corrected"} <= set(
        baseline.get_nonzero_counts()
    )

    monkeypatch.setattr(join, "MAX_BATCH_VALUES", 100)  # so a batch loads few timers
    rebatched = EngineHarness(document)
    while entries:
        entry_count = rng.choice([1, 2, 20])
        rebatched.process_entries(entries[:entry_count], crash=lambda: rng.random() < 0.2)
        entries = entries[entry_count:]
    assert rebatched.get_outputs() == baseline.get_outputs()


def test_replay_accepts_a_spec_that_json_cannot_represent():
    steps = [{"class": "linear_model.LogisticRegression", "params": {"clip_gradient": math.inf}}]
    result = replay(generate_examples(0, 50), spec=make_spec([LOGISTIC | {"steps": steps}]))
    assert result.metrics["learners"]["logistic"]["labelled"] == 50
