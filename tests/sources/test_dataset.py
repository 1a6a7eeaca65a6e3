"""Label files, the arrival order of messages, and the inference of the default spec."""

import random
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest

from stream_learner.errors import FileError
from stream_learner.messages.message import NO_LABEL, NO_TIME
from stream_learner.sources.dataset import ReadOptions, open_dataset
from stream_learner.sources.options import DataOptions

PAYMENTS = "id,at,amount\np1,10,5\np2,20,6\np3,30,7\n"


def read_dataset(data, read_options=None, **flags):
    """Return the dataset, and each message as (id, is_event, label, seconds, revision)."""
    with open_dataset(data, DataOptions(**flags), read_options or ReadOptions()) as dataset:
        return dataset, [
            (id, is_event, None if y == NO_LABEL else y, None if t == NO_TIME else t / 1000, revision)
            for batch in dataset.iter_batches()
            for id, is_event, y, t, revision in zip(
                batch.ids, batch.is_event, batch.labels, batch.times, batch.revisions, strict=True
            )
        ]


def schedule_reference(times, labels, label_times, delay_rows):
    """Schedule one row at a time, with a list of pending labels."""
    messages, pending = [], []

    def release_labels(until, now):
        for due, row_number, y in sorted(label for label in pending if label[0] <= until):
            pending.remove((due, row_number, y))
            messages.append((str(row_number), False, y, now if delay_rows else due, 0))

    for row_number, (now, y, label_time) in enumerate(zip(times, labels, label_times, strict=True), 1):
        release_labels(-1 if delay_rows else now, now)
        is_delayed = y is not None and (delay_rows or label_time > now)
        if is_delayed:
            pending.append((row_number + delay_rows if delay_rows else label_time, row_number, y))
        messages.append((str(row_number), True, None if is_delayed else y, now, 0))
        release_labels(row_number if delay_rows else -1, now)
    release_labels(float("inf"), times[-1])
    return messages


@pytest.mark.parametrize("delay", ["0", "1", "7", "500", "4s", "per label"])
def test_arrival_order_matches_reference_loop(monkeypatch, delay):
    monkeypatch.setattr("stream_learner.sources.blocks.MAX_BLOCK_ROWS", 7)
    rng = random.Random(delay)
    times = sorted(rng.choices(range(40), k=100))
    labels = rng.choices([0, 1, None], [3, 3, 1], k=100)
    arrivals = [
        t + (rng.choice([0, 0, 1, 5, 60]) if delay == "per label" else 4 * (delay == "4s")) for t in times
    ]
    frame = pl.DataFrame(
        {"a": [index % 7 for index in range(100)], "t": times, "y": labels, "seen": arrivals}
    )
    flags = {"label_time": "seen"} if delay == "per label" else {"ignore": "seen"}
    _, messages = read_dataset(
        frame, ReadOptions(delay=0 if delay == "per label" else delay), label="y", time="t", **flags
    )
    assert messages == schedule_reference(times, labels, arrivals, int(delay) if delay.isdigit() else 0)


def test_simulated_label_time_is_capped_at_current_time(monkeypatch):
    now = 1_700_000_000
    fake_time = SimpleNamespace(time_ns=lambda: now * 10**9)
    monkeypatch.setattr("stream_learner.sources.label_schedule.time", fake_time)
    frame = pl.DataFrame({"a": [1, 2], "t": [now - 60] * 2, "y": [0, 1]})
    _, messages = read_dataset(frame, ReadOptions(delay="7d"), label="y", time="t")
    assert [message[3] for message in messages] == [now - 60, now - 60, now, now]


def test_label_file_without_label_column_contains_positives(write_file):
    chargebacks = write_file("ID,reported,reason\np9,35,$1\np1,25,lost\np1,26,\n", "chargebacks.csv")
    dataset, messages = read_dataset(
        write_file(PAYMENTS), labels=chargebacks, id="id", time="at", label_time="reported"
    )
    assert [(id, y, t) for id, _, y, t, _ in messages] == [
        *[("p1", None, 10), ("p2", None, 20), ("p1", 1, 25), ("p1", 1, 26), ("p3", None, 30), ("p9", 1, 35)]
    ]
    assert dataset.spec["unlabelled"] == "negative"
    assert list(dataset.spec["features"]) == ["amount", "time.hour", "time.weekday"]
    assert "1 of 3 labels match no event in the data: 'p9'." in dataset.notes
    assert dataset.spec["settle"] == "15s"
    for settle, expected in (None, "30d"), ("2d", "2d"):
        dataset, _ = read_dataset(write_file(PAYMENTS), labels=chargebacks, id="id", settle=settle)
        assert dataset.spec["settle"] == expected


def test_each_label_change_is_a_revision(write_file):
    labels = pd.DataFrame({"id": ["p1"] * 4, "fraud": [1, 0, 1, 0], "seen": [60, 50, 10, 55]})
    flags = {"id": "id", "time": "at", "label": "fraud", "label_time": "seen"}
    _, messages = read_dataset(write_file(PAYMENTS), labels=labels, **flags)
    revisions = [message[1:] for message in messages if message[0] == "p1"]
    assert revisions == [(True, 1, 10, 0), (False, 0, 50, 1), (False, 0, 55, 1), (False, 1, 60, 2)]
    with pytest.raises(FileError, match="'p1' is earlier than its event"):
        read_dataset(write_file(PAYMENTS), labels=labels.assign(seen=9), **flags)


def test_label_column_in_both_files_is_not_a_feature(write_file):
    payments = write_file("id,amount,fraud\n1,5,1\n2,6,0\n")
    dataset, _ = read_dataset(
        payments, labels=pl.DataFrame({"id": [1.0], "fraud": [True]}), id="id", label="fraud"
    )
    assert (list(dataset.spec["features"]), list(dataset.left_out)) == (["amount"], ["fraud"])


def test_labels_only_file_can_be_fed(write_file):
    spec = read_dataset(write_file("amount,y\n1,0\n2,1\n"), label="y")[0].spec
    feed_options = ReadOptions(spec, for_feed=True)
    _, messages = read_dataset(
        write_file("id,y,revision\np1,0,1\np2,,\np3,1,\n"), feed_options, id="id", label="y"
    )
    assert messages == [("p1", False, 0, None, 1), ("p3", False, 1, None, 0)]
    _, messages = read_dataset(write_file("id,seen\np1,9\np2,8\n"), feed_options, id="id", label_time="seen")
    assert messages == [("p2", False, 1, 8, 0), ("p1", False, 1, 9, 0)]
    _, messages = read_dataset(write_file(PAYMENTS), feed_options, id="id")
    assert [message[1:3] for message in messages] == [(True, None)] * 3
    with pytest.raises(FileError, match="may retract a positive"):
        read_dataset(write_file("id,revision\np1,1\n"), feed_options, id="id")
    with pytest.raises(FileError, match="needs a stream"):
        read_dataset(write_file("id\np1\n"), ReadOptions(for_feed=True), id="id")


@pytest.mark.parametrize(
    ("labels", "expected_unlabelled"),
    [
        ([0] + [1, None, None] * 3000, "negative"),
        ([1, 1, None], "negative"),
        ([1, None] * 3000 + [0] * 6000, "drop"),
        ([1, 0, 0, None, None, None, None], None),
    ],
)
def test_unlabelled_setting_is_inferred_from_all_rows_and_reported(labels, expected_unlabelled):
    frame = pl.DataFrame({"a": [index % 7 for index in range(len(labels))], "y": labels})
    assert read_dataset(frame, label="y", unlabelled="drop")[0].spec["unlabelled"] == "drop"
    if expected_unlabelled is None:
        with pytest.raises(FileError, match="--unlabelled"):
            read_dataset(frame, label="y")
    else:
        dataset, _ = read_dataset(frame, label="y")
        assert dataset.spec["unlabelled"] == expected_unlabelled
        assert f'unlabelled = "{expected_unlabelled}"' in dataset.notes[0]


def test_sample_spans_data_and_matches_between_frame_and_file(write_file, small_chunks):
    rng = random.Random(0)
    values = [rng.random() * (1 if index > 6000 else 0.01) for index in range(12_000)]
    frame = pl.DataFrame({"a": values, "phase": [index % 12 for index in range(12_000)], "y": [0, 1] * 6000})
    spec = read_dataset(frame, label="y")[0].spec
    assert max(spec["features"]["a"]["cuts"]) > 0.5
    assert len(spec["features"]["phase"]["cuts"]) > 5
    assert read_dataset(write_file(frame.write_csv()), label="y")[0].spec == spec


def test_categories_reach_events_as_text():
    frame = pl.DataFrame(
        {"mcc": [5411, 5812] * 20, "ref": [f"r{index}" for index in range(40)], "y": [0, 1] * 20}
    )
    with open_dataset(frame, DataOptions("y", category="mcc"), ReadOptions()) as dataset:
        assert next(dataset.iter_batches()).features.non_numeric[1] == {"mcc": "5812", "ref": "r1"}


def make_card_payments(day_count, row_count=400):
    rng = random.Random(0)
    return pl.DataFrame(
        {
            "t": [10**9 + index * day_count * 86_400 / (row_count - 1) for index in range(row_count)],
            "card_id": [f"c{rng.randrange(30)}" for _ in range(row_count)],
            "amount": [round(rng.uniform(1, 99), 2) for _ in range(row_count)],
            "y": [index % 10 == 0 for index in range(row_count)],
        }
    )


@pytest.mark.parametrize(("day_count", "expected_delay"), [(60, "7d"), (8, "2d")])
def test_labels_without_times_are_delayed_if_spec_has_profiles(day_count, expected_delay):
    frame, flags = make_card_payments(day_count), {"label": "y", "time": "t"}
    dataset, messages = read_dataset(frame, **flags)
    assert messages == read_dataset(frame, ReadOptions(delay=expected_delay), **flags)[1]
    assert f"delayed by {expected_delay}" in dataset.notes[-1]
    for dataset, messages in [
        read_dataset(frame, ReadOptions(delay=0), **flags),
        read_dataset(frame.drop("card_id"), **flags),
        read_dataset(frame.with_columns(seen="t"), label_time="seen", **flags),
    ]:
        assert (len(messages), dataset.delay_note) == (len(frame), "")


@pytest.mark.parametrize(
    ("name", "positive_value", "negative_value", "is_leak"),
    [
        ("case", "opened", None, True),
        ("case", "opened", "NULL", True),
        ("lost", 12.5, None, True),
        ("chargeback_amount", 12.5, 0.0, True),
        ("dispute_status", "lost", "no case", True),
        ("state", "charged_back", "settled", True),
        ("paid_out", None, 3.5, True),
        ("category", "travel", "grocery", False),
        ("is_foreign", 1, 0, False),
        ("prior_chargebacks", 2, 0, False),
    ],
)
def test_column_that_is_set_after_outcome_is_left_out(name, positive_value, negative_value, is_leak):
    value = pl.when("y").then(pl.lit(positive_value)).otherwise(pl.lit(negative_value))
    frame = make_card_payments(30).with_columns(value.alias(name), ref=pl.int_range(pl.len()))
    for dataset, _ in [
        read_dataset(frame, label="y"),
        read_dataset(frame.drop("y"), id="ref", labels=frame.filter("y").select("ref")),
    ]:
        assert (name not in dataset.spec["features"]) == is_leak
        assert ("after the outcome" in dataset.left_out.get(name, "")) == is_leak
    assert name in read_dataset(frame, label="y", category=name)[0].spec["features"]


def test_sparse_column_that_is_merely_predictive_is_kept():
    coupon = pl.when(pl.col("y") | (pl.int_range(pl.len()) % 7 == 0)).then(pl.lit("used"))
    dataset, _ = read_dataset(make_card_payments(30).with_columns(coupon=coupon), label="y")
    assert "coupon" in dataset.spec["features"]


def test_one_unlabelled_row_gives_spec_with_profiles(write_file):
    path = write_file('{"card_id": 17, "amount": 12.5, "country": "FR"}')
    dataset, messages = read_dataset(path)
    assert dataset.spec["profiles"][0]["by"] == ["card_id"]
    assert (dataset.spec["unlabelled"], messages) == ("drop", [("1", True, None, None, 0)])
    with pytest.raises(FileError, match="--label"):
        read_dataset(path, ReadOptions(for_replay=True))
    with pytest.raises(FileError, match="'isFraud' looks like the label"):
        read_dataset(write_file("amount,isFraud\n5,0\n"))


def test_label_file_that_matches_no_event_is_rejected(write_file):
    with pytest.raises(FileError, match="no id matches an event's; compare '1' with 'p1'"):
        read_dataset(write_file(PAYMENTS), labels=write_file("id\n1\n", "chargebacks.csv"), id="id")


def test_date_column_is_source_of_age_in_default_and_given_spec(write_file):
    signup = pl.from_epoch((pl.col("t") - 86_400 * (1 + pl.int_range(pl.len()) % 40)).cast(pl.Int64))
    frame = make_card_payments(30).with_columns(signup=signup.dt.strftime("%d/%m/%Y %H:%M"))
    path, options = write_file(frame.write_csv()), DataOptions("y", time="t")
    spec = read_dataset(path, label="y", time="t")[0].spec
    assert "signup.age" in spec["features"]
    with open_dataset(path, options, ReadOptions(spec)) as dataset:
        assert next(dataset.iter_batches()).features[0]["signup"] == "2001-09-08 01:46:00.000"
    with pytest.raises(FileError, match=r"the spec names 'signup\.age'"):
        read_dataset(frame.drop("signup"), ReadOptions(spec), label="y", time="t")
