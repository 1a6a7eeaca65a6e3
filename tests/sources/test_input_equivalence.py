"""A file, a frame and the same rows as messages give the same predictions."""

import csv
import datetime
import json
import random

import msgspec
import pandas as pd
import polars as pl
import pytest

from stream_learner.backtest.replay import replay_dataset
from stream_learner.messages.batch import serialize_batch
from stream_learner.messages.entry import InputEntry
from stream_learner.sources.dataset import ReadOptions, open_dataset
from stream_learner.sources.frames import convert_frame_to_batch
from stream_learner.sources.options import DataOptions
from stream_learner.spec.model import load_spec
from tests.support.engine import EngineHarness

ARRIVAL_TIME_MS = 1_800_000_000_000
CONDITIONS = [
    "country == 'FR'",
    "country is None",
    "mcc == 5411",
    "version == '1.0'",
    "is_online",
    "amount > 50",
    "amount is None",
    "card.count_30d is None",
    "card.count_30d == 0",
    "card.since_last < 3600",
    "time.hour < 6",
]
SPEC = {
    "unlabelled": "drop",
    "mature": False,
    "features": {"country": {"values": ["FR", "US", "NA"]}, "mcc": {"values": [5411, 5812]}},
    "profiles": [{"name": "card", "by": ["card_id"], "numbers": ["amount"]}],
    "serve": "vote",
    "learners": [
        {"name": "vote", "kind": "weighted_majority", "rules": CONDITIONS, "conjunctions": 1},
        *(
            {"name": f"test{index}", "kind": "weighted_majority", "rules": [condition]}
            for index, condition in enumerate(CONDITIONS)
        ),
    ],
}
VALUES = {
    "card_id": [
        2,
        "2",
        "2.0",
        2.0,
        3,
        " 3",
        "k7",
        "K7",
        "007",
        2**60 + 1,
        "NULL",
        "\\N",
        -1,
        "0000",
        "",
        None,
    ],
    "country": ["FR", "fr", " FR ", "US", "NA", "?", "", None],
    "mcc": [5411, "5411", "5411.0", 5411.0, 5812, None],
    "version": ["1.0", "1", "1.10", "1.1"],
    "is_online": [True, False, "true", "FALSE", 1, None],
    "amount": [12.5, 80, "80.25", -3, "", None],
}


def generate_rows(seed):
    rng, time, rows = random.Random(seed), datetime.datetime(2024, 3, 1), []
    for index in range(150):
        time += datetime.timedelta(seconds=rng.uniform(0, 4000))
        features = {name: rng.choice(values) for name, values in VALUES.items()}
        rows.append({"id": index - 50, "t": time.isoformat(), "y": rng.random() < 0.3} | features)
    return rows


def summarize_predictions(predictions):
    return [(row["id"], row["score"], row["learners"]) for row in predictions]


def predict_messages(rows):
    messages = [
        {"id": row["id"], "t": row["t"], "y": row["y"], "x": {name: row[name] for name in VALUES}}
        for row in rows
    ]
    return summarize_predictions(EngineHarness(SPEC).send(*messages, after=ARRIVAL_TIME_MS).predictions)


def predict_replay(data):
    predictions = []
    with open_dataset(data, DataOptions("y", id="id", time="t"), ReadOptions(SPEC, delay=0)) as dataset:
        replay_dataset("s", load_spec(SPEC), dataset, lambda changes: predictions.extend(changes.predictions))
    return summarize_predictions(msgspec.to_builtins(predictions))


@pytest.mark.parametrize("seed", range(3))
def test_files_frames_and_messages_give_same_predictions(seed, tmp_path):
    rows = generate_rows(seed)
    expected = predict_messages(rows)
    assert len(expected) == len(rows)
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    frames = [pd.DataFrame(rows, dtype=object), pl.read_csv(tmp_path / "rows.csv", infer_schema=False)]
    frames[1].write_parquet(tmp_path / "rows.parquet")
    for data in [*sorted(tmp_path.glob("rows.*")), *frames]:
        assert predict_replay(data) == expected
    for frame in frames:
        entry = InputEntry(b"1-0", ARRIVAL_TIME_MS, columns=serialize_batch(convert_frame_to_batch(frame)))
        assert summarize_predictions(EngineHarness(SPEC).process_entries([entry]).predictions) == expected


@pytest.mark.parametrize(
    ("name", "text", "clean_value"),
    [
        *(("card_id", text, None) for text in ("NULL", "\\N", "nan", "unknown", "-1", "0000", "3.5E+14")),
        ("card_id", "2.0", 2),
        ("mcc", "5411.0", 5411),
        ("country", " FR ", "FR"),
        ("country", "?", None),
    ],
)
def test_exported_form_of_value_means_same_as_value_in_message(name, text, clean_value):
    rows = generate_rows(0)[:40]
    exported_rows, clean_rows = (
        [row | {name: value} if index % 2 else row for index, row in enumerate(rows)]
        for value in (text, clean_value)
    )
    assert predict_messages(exported_rows) == predict_messages(clean_rows)
