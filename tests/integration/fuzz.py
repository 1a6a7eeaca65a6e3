"""Sends seeded edge-case specs and messages through a worker. Fails if a stream stops or a learner fails.

python -m tests.integration.fuzz FIRST_SEED STREAM_COUNT
"""

import contextlib
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

from stream_learner import Client
from stream_learner.errors import Conflict, InvalidInput
from stream_learner.features.rows import build_rows
from stream_learner.messages.batch import MessageBatch, serialize_batch
from stream_learner.messages.message import NO_TIME
from stream_learner.redis_store.keys import StreamKeys
from tests.support.redis_servers import RedisServer
from tests.support.services import run_worker
from tests.support.waiting import wait_until_drained

NUMBERS = [0, 1, -1, 2.5, -0.0, 5e-324, 1e200, -1.7e308, 2**53 + 1, 2**63, 2**64, 10**309]
TEXTS = ["", " ", "a", "b", "1", "1.0", "true", "nan", "-inf", "9" * 309, "é\n\0"]
TEXTS += ["\ud800", "'\\", "k" * 5000]
VALUES = [*NUMBERS, *TEXTS, None, True, False, float("nan"), float("inf"), [], [1], {}, {"b": {"c": 1}}]
FEATURE_NAMES = ["a", "b", "c", "key", "", "a.b", "p.count_1h", "time.hour", "\n", "\ud800"]
TIMES = [0, 1, -1, 1e9, 1e9 + 0.5, -6e10, 1e18, float("nan"), "2020-01-01", "0001-01-01T00:00+14:00", "soon"]
RULES = ["True", "False", "a > 1", "a / b < 0", "c == 'a'", "not b <= 1e308", "c in ['1', 'b']", "a == b"]
RULES += ["time.hour > 3", "a * a * a > b - 1"]
RIVER_CLASSES = ["linear_model.LogisticRegression", "tree.HoeffdingTreeClassifier", "naive_bayes.GaussianNB"]
KINDS = ["river", "linear", "boosted", "find_s", "halving", "winnow", "fixed_share", "weighted_majority"]


def generate_learner(rng, kind, earlier_learners):
    pool = {
        "rules": rng.sample(RULES, rng.randint(1, 4)),
        "advisers": rng.sample(earlier_learners, rng.randint(0, min(2, len(earlier_learners)))),
        "conjunctions": rng.choice([None, 0, 1, 3]),
    }
    beta = {"beta": rng.choice([0.5, 1e-9, 0.999])}
    costs = rng.choice([None, {"false_negative": 1000}, {"false_positive": 2, "false_negative": "a"}])
    parameters_by_kind = {
        "river": {"steps": [{"class": rng.choice(RIVER_CLASSES)}]},
        "linear": {"C": rng.choice([0.01, 1e9])},
        "boosted": {"same": rng.choice([[], [["c", "key"]]])},
        "find_s": {"restart": rng.random() < 0.5},
        "halving": pool | {"restart": rng.random() < 0.5, "advisers": []},
        "winnow": pool,
        "fixed_share": pool | beta | {"alpha": rng.choice([1e-9, 0.4])},
        "weighted_majority": pool | beta | {"costs": costs},
    }
    return {"name": kind, "kind": kind} | parameters_by_kind[kind]


def generate_rule(rng, name):
    action, mode = rng.choice(["allow", "block", "review"]), rng.choice(["on", "shadow", "earned"])
    return {"name": name, "when": rng.choice(RULES), "then": action, "mode": mode}


def generate_spec(rng):
    kinds = rng.sample(KINDS, len(KINDS)) if rng.random() < 0.7 else [rng.choice(KINDS)]
    cuts = {name: {"cuts": rng.sample(NUMBERS[:9], rng.randint(0, 3))} for name in "ab"}
    values = {"c": {"values": rng.sample([*TEXTS[2:11], 1, 2.5, True], 3)}}
    profile = {"name": "p", "by": rng.choice([["key"], ["key", "c"]]), "numbers": ["a"]}
    return {
        "unlabelled": rng.choice(["drop", "negative"]),
        "mature": rng.choice([True, False, "auto"]),
        "label_window": rng.choice(["1ms", "30ms", "2s", "36500d"]),
        "features": cuts | values if rng.random() < 0.9 else {},
        "profiles": [profile | {"half_lives": rng.choice([["1h"], ["1ms", "1h"]])}] * rng.randint(0, 1),
        "learners": [generate_learner(rng, kind, kinds[:index]) for index, kind in enumerate(kinds)],
        "serve": rng.choice(kinds),
        "rules": [generate_rule(rng, name) for name in rng.sample("qrst", rng.randint(0, 3))],
        "risk": rng.choice([None, *kinds]),
        "review": rng.choice([0, 1e-6, 0.3, 1]),
        "amount": rng.choice([None, "a"]),
        "enforced": rng.random() < 0.5,
        "holdout": rng.choice([0, 0, 1e-6, 0.5, 1]),
    }


def generate_message(rng):
    x = {name: rng.choice(NUMBERS) for name in "ab"} | {name: rng.choice(TEXTS) for name in ("c", "key")}
    x |= {name: rng.choice(VALUES) for name in rng.sample(FEATURE_NAMES, rng.choice([0, 0, 1, 3]))}
    fields = {
        "id": (0.95, rng.choice(VALUES) if rng.random() < 0.1 else rng.randrange(300)),
        "x": (0.7, x),
        "y": (0.6, rng.choice(VALUES) if rng.random() < 0.1 else rng.random() < 0.4),
        "t": (0.1, rng.choice(TIMES)),
        "revision": (0.1, rng.choice([1, 2, 2**31 - 1, -1])),
    }
    return {name: value for name, (probability, value) in fields.items() if rng.random() < probability}


def generate_binary_batch(rng, message_count):
    def sample_column(choices):
        return rng.choices(choices, k=message_count)

    numeric_columns = {
        name: np.array(sample_column([*NUMBERS[:9], np.nan, np.inf]), float) for name in rng.sample("abc", 2)
    }
    other_columns = {rng.choice(FEATURE_NAMES[:4]): sample_column([*TEXTS[:11], None, 1, 2**63, True])}
    batch = MessageBatch(
        is_event=np.ones(message_count, bool),
        features=build_rows(message_count, numeric_columns, other_columns),
        times=np.array(sample_column([NO_TIME, NO_TIME, 0, 2**63 - 1, NO_TIME + 1])),
        labels=np.array(sample_column(range(4))),
        ids=list(map(str, sample_column(range(300)))),
        revisions=np.array(sample_column([0, 0, 1])),
        flags=np.array(sample_column([0, 0, 0, 1, 2, 4, 8, 241])),
    )
    return serialize_batch(batch)


def generate_entry(rng):
    """Return the fields of an input entry, which can be corrupted at one byte."""
    messages = [generate_message(rng) for _ in range(rng.choice([1, 3, 40]))]
    field, payload = rng.choice(
        [("data", "\n".join(map(json.dumps, messages)).encode())] * 6
        + [("data", json.dumps(messages).encode()), ("columns", generate_binary_batch(rng, len(messages)))]
        * 2
        + [(rng.choice(["spec", "tick", "other", "data", "columns"]), rng.choice([b"", b"{}", b"[" * 3000]))]
    )
    if payload and rng.random() < 0.15:
        index = rng.randrange(len(payload))
        payload = payload[:index] + rng.randbytes(1) + payload[index + rng.randint(0, 2) :]
    return {field: payload} | ({"reply": rng.randbytes(5), "extra": "x"} if rng.random() < 0.1 else {})


def fuzz_stream(client, redis_client, seed):
    """Return the stream's final metrics. A spec can be rejected, but only with InvalidInput or Conflict."""
    rng, name, document = random.Random(seed), f"fuzz-{seed}", None
    keys = StreamKeys(name)
    while document is None:
        with contextlib.suppress(InvalidInput):
            client.put_spec(name, candidate := generate_spec(rng))
            document = candidate
    for _ in range(4):
        for _ in range(12):
            redis_client.xadd(keys.input, generate_entry(rng))
        other_spec = generate_spec(rng)
        changed_keys = rng.sample(sorted(other_spec), rng.choice([2, len(other_spec)]))
        candidate = document | {key: other_spec[key] for key in changed_keys}
        with contextlib.suppress(InvalidInput, Conflict):
            client.put_spec(name, candidate, restart=True)
            document = candidate
        wait_until_drained(client, name)
        redis_client.hincrby(keys.lease, "turn")  # a new fencing counter makes the worker reload the stream
    client.predict(name, {}, id="last event", timeout=60)
    metrics = wait_until_drained(client, name)
    assert not [learner["set_aside"] for learner in metrics["learners"].values() if learner["set_aside"]]
    client.delete(name)
    return metrics


if __name__ == "__main__":
    first_seed, stream_count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory, RedisServer(Path(directory)) as server:
        with Client(server.url) as client, run_worker(server.url):
            seeds = range(first_seed, first_seed + stream_count)
            event_count = sum(fuzz_stream(client, server.admin, seed)["events"] for seed in seeds)
        print(f"No stream stopped in {event_count:,} events.")
