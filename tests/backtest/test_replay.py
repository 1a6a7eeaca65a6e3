import datetime

import pandas as pd
import polars as pl
import pytest
from river import datasets

from stream_learner import replay
from stream_learner.engine import driver
from stream_learner.engine.batch_sizing import split_at_refits
from stream_learner.errors import InvalidInput
from stream_learner.sources.dataset import ReadOptions, open_dataset
from stream_learner.sources.options import DataOptions
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import load_spec
from tests.support.engine import EngineHarness
from tests.support.example_rows import EXAMPLES, ROWS
from tests.support.specs import make_spec


def test_pairs_and_frames_give_same_metrics_as_messages():
    messages = [{"id": index, "x": x} for index, (x, _) in enumerate(EXAMPLES)]
    for index, (_, y) in enumerate(EXAMPLES):
        messages.insert(2 * index + 8, {"id": index, "y": y})
    expected = EngineHarness(make_spec()).send(*messages).metrics["learners"]
    frame = pd.DataFrame(ROWS)
    for arguments in (
        [iter(EXAMPLES)],
        [frame, "fraud"],
        [pl.DataFrame(ROWS), "fraud"],
        [frame[["a", "b", "c"]], frame.fraud],
    ):
        assert replay(*arguments, spec=make_spec(), delay=7).metrics["learners"] == expected


def test_default_spec_learns_river_dataset():
    result = replay(datasets.Phishing(), delay=20)
    assert result.metrics["served"]["mistakes"] < min(200, result.metrics["served"]["bound"])
    assert result.plot().data[-1].y[-1] == result.metrics["served"]["mistakes"]


def test_label_windows_expire_in_event_time():
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(index) for index in range(100)]
    examples = [({"day": day, "a": index % 10}, index % 10 == 0 or None) for index, day in enumerate(days)]
    spec = make_spec(unlabelled="negative", label_window="10d")
    metrics = replay(examples, spec=spec, time="day", delay="3d").metrics
    assert (metrics["labelled"], metrics["positives"], metrics["pending"]) == (90, 9, 10)


def test_missing_labels_are_negative_with_only_positives_and_no_times():
    def run_replay(negative_label):
        examples = [({"a": index % 7}, index % 7 == 3 or negative_label) for index in range(300)]
        return replay(examples, delay=5, rules_only=True)

    result = run_replay(negative_label=None)
    assert result.metrics["learners"] == run_replay(negative_label=False).metrics["learners"]
    assert "learnt as a negative" in result.notes[-1]


@pytest.mark.parametrize(
    ("data", "options", "expected_message"),
    [
        ([], {}, "no data rows"),
        ([({"a": 1}, "spam")], {}, "positive"),
        ([({"a": 1}, y) for y in "abc"], {"positive": "a"}, "row 3"),
        ([({"a": 1, "t": 20_240_301}, True)], {"time": "t"}, "--time-format %Y%m%d"),
        ([({"a": 1, "t": 5, "seen": 4}, True)], {"time": "t", "label_time": "seen"}, "earlier"),
        (EXAMPLES, {"delay": "7d"}, "--time"),
        (EXAMPLES, {"delay": -1}, "number of rows"),
        (pd.DataFrame(ROWS), {"label": "frauds"}, "fraud"),
    ],
)
def test_invalid_input_error_names_cause(data, options, expected_message):
    with pytest.raises(InvalidInput, match=expected_message):
        replay(data, **options)


@pytest.mark.parametrize("duplicate_ids", [[], [3]])
def test_finished_ids_are_stored_only_if_data_has_duplicates(duplicate_ids):
    events = pl.DataFrame([x for x, _ in EXAMPLES]).with_row_index("ref")
    labels = pl.DataFrame(
        [{"ref": index, "fraud": EXAMPLES[index][1]} for index in [*range(400), *duplicate_ids]]
    )
    options = DataOptions("fraud", id="ref", labels=labels)
    with open_dataset(events, options, ReadOptions(make_spec())) as dataset:
        assert dataset.has_duplicate_ids() == bool(duplicate_ids)
    metrics = replay(events, "fraud", id="ref", labels=labels, spec=make_spec(), delay=7).metrics
    assert metrics["duplicates"] == len(duplicate_ids)
    assert metrics["learners"] == replay(EXAMPLES, spec=make_spec(), delay=7).metrics["learners"]


def test_batches_end_during_refits_without_changing_result(monkeypatch):
    is_fitting_after_batch = []

    def split_and_record(batches, get_learner_set):
        for batch in split_at_refits(batches, get_learner_set):
            yield batch
            schedule = get_learner_set().learners["boosted"].dump_state()["schedule"]
            is_fitting_after_batch.append(schedule["switch_at"] is not None)

    monkeypatch.setattr(driver, "split_at_refits", split_and_record)
    split_result = replay(EXAMPLES, delay=7)
    assert len(is_fitting_after_batch) > 10 and all(is_fitting_after_batch[:-1])
    monkeypatch.setattr(driver, "split_at_refits", lambda batches, _: batches)
    assert replay(EXAMPLES, delay=7) == split_result


def test_batches_grow_while_no_label_is_learnt():
    frame = pl.DataFrame({"a": [1, 2] * 25_000, "fraud": [False, True] * 25_000})
    with open_dataset(frame, DataOptions("fraud"), ReadOptions()) as dataset:
        learner_set = LearnerSet(load_spec(dataset.spec))
        batch_sizes = list(map(len, split_at_refits(dataset.iter_batches(), lambda: learner_set)))
    assert sum(batch_sizes) == 50_000
    assert len(batch_sizes) < 200


def test_block_larger_than_entry_limit_is_replayed():
    long_text = "n" * 40_000
    examples = (({"a": index % 7, "note": long_text}, index % 2) for index in range(2000))
    metrics = replay(examples, spec=make_spec()).metrics
    assert (metrics["labelled"], metrics["rejected"]) == (2000, 0)
