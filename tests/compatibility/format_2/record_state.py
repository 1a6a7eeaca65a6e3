"""Records pickles and Redis dumps in format 2, with release 2d76cef on Python 3.11.

python -m tests.compatibility.format_2.record_state
"""

import contextlib
import datetime
import io
import pickle
from unittest import mock

import polars as pl
from stream_learner.ledger.archive import TABLES
from stream_learner.ledger.records import Stage
from stream_learner_workers.runner import Runner

from stream_learner import (
    Boosted,
    FindS,
    FixedShare,
    Grid,
    Halving,
    Linear,
    Profiles,
    WeightedMajority,
    Winnow,
)
from tests.compatibility import traffic
from tests.compatibility.format_1.record_outputs import STREAMS as FORMAT_1_STREAMS
from tests.compatibility.format_1.record_outputs import build_backlog
from tests.compatibility.recording_tools import (
    count_stages,
    describe_environment,
    dump_stream,
    open_server,
    set_past_clock,
)
from tests.compatibility.recordings import save_recording
from tests.compatibility.streams import append_lines, get_key, replace_backlog, restore_stream, start_worker
from tests.compatibility.support import wait_until, wait_until_drained

TRAINING_COUNT = 200  # `Boosted` has trees by then, and its next fit is in progress
BACKLOG_COUNT = 200
RULES = ["False", "amount > 80 and country != 'US'", "card_id == 'c7'", "email.endswith('.test')"]


def train_model(model, examples):
    for x, y in examples:
        model.learn_one(x, y)
    return model


def record_estimators():
    examples = [
        (row["x"] | {"t": row["t"]}, row["y"]) for row in traffic.generate_rows(0, TRAINING_COUNT + 100)
    ]
    training, grid = examples[:TRAINING_COUNT], Grid(traffic.CUTS, traffic.VALUES)
    pool = grid.conjunctions(2)
    models = {
        "find_s": FindS(),
        "find_s_grid": FindS(grid),
        "find_s_no_restart": FindS(grid, restart=False),
        "halving": Halving(pool),
        "weighted_majority": WeightedMajority(RULES, beta=0.8),
        "weighted_majority_costs": WeightedMajority(RULES, costs={"false_negative": 5, "false_positive": 2}),
        "weighted_majority_amount": WeightedMajority(RULES, costs={"false_negative": "amount", "max": 100}),
        "weighted_majority_head_start": WeightedMajority(RULES, head_start={RULES[2]: 0.7}),
        "weighted_majority_conjunctions": WeightedMajority(pool),
        "weighted_majority_chain": WeightedMajority(pool + RULES[2:]),
        "weighted_majority_classifiers": WeightedMajority([Winnow(pool), Linear(grid), "False"]),
        "fixed_share": FixedShare(pool, alpha=0.01),
        "fixed_share_head_start": FixedShare(RULES, head_start={RULES[1]: 0.5}),
        "winnow": Winnow(pool),
        "linear": Linear(),
        "linear_grid": Linear(grid, same=[("country", "shipping")], C=0.05),
        "boosted": Boosted(),
        "boosted_grid": Boosted(grid, same=[("country", "shipping")]),
        "profiles": Profiles(traffic.PROFILES, time="t"),
        "pipeline_boosted": Profiles(traffic.PROFILES, time="t") | Boosted(),
        "pipeline_rules": Profiles(traffic.PROFILES, time="t")
        | FixedShare(["False", *traffic.PROFILE_RULES]),
    }
    instances = {name: train_model(model, training) for name, model in models.items()}
    for name, learner_class in {"weighted_majority": WeightedMajority, "fixed_share": FixedShare}.items():
        model = train_model(learner_class(RULES), training[:100])
        for experts, part in [
            ([*RULES[:2], "amount > 200"], training[100:150]),
            (pool + RULES[2:], training[150:]),
        ]:
            previous, model = model, learner_class(experts)
            model.inherit(previous)
            train_model(model, part)
        instances[f"{name}_edited"] = model
    instances |= {
        "weighted_majority_untrained": WeightedMajority(pool),
        "grid": grid,
        "grid_from_sample": Grid.from_sample([x for x, _ in training], rules=300),
        "conjunctions": pool,
        "chain": pool + RULES[2:],
    }
    pickles = {name: pickle.dumps(instance) for name, instance in instances.items()}
    return {"pickles": pickles, "examples": examples[TRAINING_COUNT:]}


def build_frame(prefix, seconds, row_count=30):
    """Return a frame of events without labels, and a frame of their labels."""
    rows = [row | {"id": prefix + row["id"], "t": seconds} for row in traffic.generate_rows(9, row_count)]
    frame = pl.DataFrame(traffic.flatten_rows(rows))
    if seconds is None:
        frame = frame.drop("t")
    return frame.drop("y"), frame.select(name for name in ("id", "y", "t") if name in frame.columns)


def encode_frame(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def dump_inside_entry(url, redis_connection, name):
    """Dump the stream after the first commit that covers only a part of an input entry."""
    dumps, commit = [], Runner._commit

    def commit_and_dump(runner, changes, *, hold=False):
        commit(runner, changes)
        if not dumps and runner._checkpoint.ledger.books.counts.skip:
            dumps.append(dump_stream(redis_connection, name))

    with mock.patch.object(Runner, "_commit", commit_and_dump), start_worker(url):
        return wait_until(lambda: dumps)[0]


def record_stream(name, spec, messages, *, stop_inside=None, failing_class=None):
    """Run a stream through a spec change, and dump it with a backlog that holds another.

    `stop_inside` is "data" or "columns": the type of the entry that is partly processed.
    Learners of `failing_class` raise an error before the spec change, and are quarantined.
    """
    processed, backlog = messages[:-BACKLOG_COUNT], messages[-BACKLOG_COUNT:]
    middle, seconds = len(processed) * 3 // 4, processed[-1].get("t")
    second_spec = traffic.edit_spec(spec, "second")
    flat_frame, _ = build_frame("flat-", seconds, 5)
    nested_frame = build_frame("nested-", seconds, 5)[0].with_columns(
        basket=pl.lit(["book", "pen"]),
        browser=pl.struct(name=pl.lit("firefox"), version=pl.lit(120)),
        signup=pl.lit(datetime.datetime(2023, 5, 1, 12, 30)),
    )
    failure = contextlib.nullcontext()
    if failing_class:
        failure = mock.patch.object(failing_class, "process_votes", side_effect=OverflowError("simulated"))
    with open_server() as (url, client, redis_connection):

        def process_messages(part, batch_size):
            for start in range(0, len(part), batch_size):
                append_lines(
                    redis_connection, name, traffic.encode_lines(part[start : start + batch_size]), 25
                )
                wait_until_drained(client, name)

        client.put_spec(name, spec)
        with start_worker(url):
            process_messages(processed[:100], 100)
            with failure:
                process_messages(processed[100:middle], 100)
            client.put_spec(name, second_spec)
            process_messages(processed[middle:], 15)
            client.send(name, flat_frame)
            client.send(name, nested_frame)
            wait_until_drained(client, name)
        retries = [m for m in processed if "basket" in m.get("x", ()) and m["id"].startswith("p")][-12:]
        if stop_inside != "columns":
            append_lines(redis_connection, name, [*traffic.encode_lines(backlog[:60]), b"{oops"], 61)
            seconds, backlog = backlog[59].get("t"), backlog[60:]
        for frame in build_frame("backlog-", seconds):
            client.send(name, frame)
        append_lines(redis_connection, name, traffic.encode_lines(backlog[:40]), 1)
        client.put_spec(name, traffic.edit_spec(second_spec, "third"))
        append_lines(redis_connection, name, traffic.encode_lines(backlog[40:]), 30)
        dump = (
            dump_inside_entry(url, redis_connection, name)
            if stop_inside
            else dump_stream(redis_connection, name)
        )
    if stop_inside:
        assert stop_inside.encode() in dump["streams"][get_key(name, "in")][0][1]
    frames = {"flat": encode_frame(flat_frame), "nested": encode_frame(nested_frame)}
    return {"dump": dump, "retries": retries, "retry_frames": frames}


def record_migrated_stream(name):
    """Migrate a format 1 stream, and stop while it still holds format 1 records and deadline chunks."""
    backlog = build_backlog(name)
    with open_server() as (url, client, redis_connection):
        restore_stream(
            redis_connection, name, replace_backlog(FORMAT_1_STREAMS[name]["keys"], name, backlog[:5])
        )
        with start_worker(url):
            wait_until_drained(client, name)
        dump = replace_backlog(dump_stream(redis_connection, name), name, backlog[5:])
    assert count_stages(dump, name)["format 1"]
    original_chunks = FORMAT_1_STREAMS[name]["keys"]["hashes"][get_key(name, "deadlines").encode()]
    assert original_chunks.items() & dump["hashes"][get_key(name, "deadlines")].items()
    return {"dump": dump}


def record_streams():
    decisions = {"rules": traffic.DECISION_RULES, "review": 0.05, "amount": "amount"}
    every_kind = [*traffic.POOL_LEARNERS, traffic.RIVER, *traffic.COLUMN_MODELS]
    chargebacks = traffic.make_spec(
        every_kind,
        traffic.PROFILE_RULES,
        profiles=traffic.PROFILES,
        unlabelled="negative",
        settle="1h",
        enforced=True,
        holdout=0.2,
        risk="boosted",
        **decisions,
    )
    gated = traffic.make_spec([*traffic.POOL_LEARNERS, traffic.RIVER], mature="auto", **decisions)
    maturing = traffic.make_spec(
        traffic.POOL_LEARNERS, traffic.PROFILE_RULES, profiles=traffic.PROFILES, mature=True, settle="30m"
    )
    # No window expires, so the worker appends no tick.
    untimed = traffic.make_spec(traffic.POOL_LEARNERS, label_window="99999d", **decisions)
    untimed_messages = [
        {key: value for key, value in message.items() if key != "t"}
        for message in [*traffic.generate_messages(4, 250), {"id": "last", "x": {"amount": 5}}]
    ]
    chargeback_messages = traffic.generate_messages(1, 550, negative_rate=0.2)
    gated_messages = traffic.generate_messages(2, 750, ordered_count=220, sparse_from=500)
    streams = {
        "chargebacks": record_stream("chargebacks", chargebacks, chargeback_messages, stop_inside="data"),
        "label_gate": record_stream("label_gate", gated, gated_messages, stop_inside="columns"),
        "quarantine": record_stream(
            "quarantine", maturing, traffic.generate_messages(3, 300), failing_class=Winnow
        ),
        "arrival_time": record_stream("arrival_time", untimed, untimed_messages),
        "negative": record_migrated_stream("negative"),
    }
    stages = {stage for name, stream in streams.items() for stage in count_stages(stream["dump"], name)}
    assert not (missing := {stage.name for stage in Stage} - {"ABSENT"} - stages), missing
    tables = {key.rpartition(":")[2] for stream in streams.values() for key in stream["dump"]["hashes"]}
    assert tables == set(TABLES), tables
    return streams


def main():
    estimators = record_estimators()
    with set_past_clock():
        streams = record_streams()
    save_recording("format_2/estimators.msgpack.gz", {"environment": describe_environment()} | estimators)
    save_recording("format_2/streams.msgpack.gz", {"environment": describe_environment(), "streams": streams})


if __name__ == "__main__":
    main()
