"""Simulated payments and specs for the recording scripts. The tests read the recorded copies."""

import collections
import json
import random

START_SECONDS = 1_709_251_200  # 2024-03-01T00:00:00Z
CUTS = {"amount": [20, 80, 200], "device.age": [30]}
VALUES = {"country": ["US", "FR", "BR"]}
FEATURES = {name: {"cuts": cuts} for name, cuts in CUTS.items()} | {"country": {"values": VALUES["country"]}}

POOL_LEARNERS = [
    {"name": "find_s", "kind": "find_s"},
    {"name": "halving", "kind": "halving", "conjunctions": 2},
    {"name": "winnow", "kind": "winnow", "conjunctions": 2},
    {"name": "fixed_share", "kind": "fixed_share", "conjunctions": 2, "alpha": 0.001},
    {
        "name": "costs",
        "kind": "weighted_majority",
        "conjunctions": 1,
        "costs": {"false_negative": "amount", "max": 100},
    },
]
RIVER = {
    "name": "logistic",
    "kind": "river",
    "steps": [{"class": "preprocessing.StandardScaler"}, {"class": "linear_model.LogisticRegression"}],
}
COLUMN_MODELS = [
    {"name": "boosted", "kind": "boosted", "same": [["country", "shipping"]]},
    {"name": "linear", "kind": "linear", "C": 0.05},
]
PROFILES = [
    {"name": "card", "by": ["card_id"], "numbers": ["amount"], "half_lives": ["10m", "1h"]},
    {"name": "route", "by": ["card_id", "country"], "half_lives": ["1m"]},
]
PROFILE_RULES = ["card.streak >= 2", "card.amount_ratio_1h > 2", "route.count_1m > 0.1"]
DECISION_RULES = [
    {"name": "small", "when": "amount < 8", "then": "allow"},
    {"name": "large", "when": "amount > 400", "then": "block"},
    {"name": "email", "when": "email.endswith('.test') and amount > 60", "then": "review"},
    {"name": "abroad", "when": "country != shipping", "then": "block", "mode": "shadow"},
    {"name": "new-device", "when": "device.age <= 30 and amount > 120", "then": "block", "mode": "earned"},
]


def make_spec(learners, experts=(), **settings):
    """Return a spec with a vote of `learners` and `experts`. It sets keys whose defaults may change."""
    advisers = [learner["name"] for learner in learners]
    overall = {
        "name": "overall",
        "kind": "weighted_majority",
        "advisers": advisers,
        "rules": ["False", "amount > 80 and country != 'US'", *experts],
        "head_start": {advisers[-1]: 0.4},
    }
    defaults = {"unlabelled": "drop", "mature": False, "label_window": "3h", "enforced": False}
    return defaults | {"features": FEATURES, "learners": [*learners, overall], "serve": "overall"} | settings


def edit_spec(spec, added_name):
    """Replace the first learner, and edit the served pool, the decision rules and the first profile."""
    removed, *retained, overall = spec["learners"]
    overall = overall | {
        "advisers": [name for name in overall["advisers"] if name != removed["name"]],
        "rules": [*overall["rules"], f"amount > {100 + 10 * len(overall['rules'])}"],
    }
    added = {"name": added_name, "kind": "halving", "conjunctions": 1}
    rule = {"name": added_name, "when": "country == 'BR' and amount > 150", "then": "review"}
    edited = spec | {"learners": [*retained, added, overall], "rules": [*spec.get("rules", []), rule]}
    if "profiles" in spec:
        first, *others = spec["profiles"]
        half_lives = [*first["half_lives"], f"{len(first['half_lives'])}h"]
        edited["profiles"] = [first | {"half_lives": half_lives}, *others]
    return edited


def generate_payment(rng):
    """Return flat features and a label with 4% noise."""
    country = rng.choice(["US", "US", "FR", "BR", "DE"])
    x = {
        "amount": round(rng.lognormvariate(4, 1.1), 2),
        "country": country,
        "shipping": country if rng.random() < 0.85 else "FR",
        "card_id": f"c{rng.randrange(30)}",
        "device.age": rng.randrange(100),
        "email": rng.choice(["zoë@example.com", "a@example.org", "b@example.test"]),
    }
    is_fraud = (x["amount"] > 80 and country != "US") or x["card_id"] == "c7"
    if rng.random() < 0.1:
        del x[rng.choice(["amount", "country", "card_id"])]
    return x, is_fraud != (rng.random() < 0.04)


def generate_rows(seed, row_count):
    """Return payments with `id`, `t` and `y`, about one a minute."""
    rng, rows, seconds = random.Random(seed), [], START_SECONDS
    for index in range(row_count):
        x, y = generate_payment(rng)
        seconds += rng.choice([0, 15, 60, 165])
        rows.append({"id": f"p{index}", "t": seconds, "y": y, "x": x})
    return rows


def generate_messages(seed, event_count, *, ordered_count=0, sparse_from=None, negative_rate=0.9):
    """Return events with late, early, null, missing, repeated, corrected and invalid labels.

    The first `ordered_count` events carry their labels. From index `sparse_from`, most events get none.
    Only a new event advances `t`, and no positive follows another label of the same revision.
    """
    rng, scheduled = random.Random(seed), collections.defaultdict(list)
    rows = generate_rows(seed, event_count)
    for index, row in enumerate(rows):
        x, label = dict(row["x"]), {"id": row["id"], "y": row["y"]}
        x["device"] = {"age": x.pop("device.age"), "os": {"name": rng.choice(["ios", "linux"])}}
        x |= {"basket": rng.choice([[], ["book", 2], [1.5, {"sku": "é"}]]), "postcode": "02134", "3ds": True}
        event = {"id": row["id"], "x": x}
        scheduled[index].insert(0, event | label if index < ordered_count else event)
        is_sparse = sparse_from is not None and index >= sparse_from and rng.random() < 0.8
        if index < ordered_count or is_sparse or not (row["y"] or rng.random() < negative_rate):
            continue
        label_index = index + rng.randint(0, 25)
        follow_ups = [
            label,
            event,
            {"id": row["id"], "x": {"amount": 1}},
            label | {"y": not row["y"], "revision": 1},
            label | {"y": None, "revision": 2},
            label | {"y": False},
            label | {"y": "maybe"},
            {"id": f"unmatched-{index}", "y": True},
            {"id": f"invalid-{index}", "x": {"amount": "abc"}},
        ]
        if (draw := rng.random()) < 0.04:
            scheduled[label_index].append(label | {"y": None})
        elif draw < 0.08:
            scheduled[index + rng.choice([90, 220])].append(label)
        elif draw < 0.11 and index > ordered_count + 10:
            scheduled[index - 1].append(label)
        else:
            scheduled[label_index].append(label)
            if draw > 0.75:
                scheduled[label_index + rng.randint(0, 20)].append(rng.choice(follow_ups))
    return [message | {"t": row["t"]} for index, row in enumerate(rows) for message in scheduled[index]]


def encode_lines(messages):
    return [json.dumps(message).encode() for message in messages]


def flatten_rows(rows):
    """Return the columns of a frame with one row for each payment."""
    names = dict.fromkeys(name for row in rows for name in row["x"])
    reserved = {name: [row[name] for row in rows] for name in ("id", "t", "y") if name in rows[0]}
    return reserved | {name: [row["x"].get(name) for row in rows] for name in names}
