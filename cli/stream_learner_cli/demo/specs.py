"""The demo's specs."""

from typing import Any

from stream_learner_cli.demo.payments import CHANNELS, COUNTRIES, MERCHANTS

_GRID = {
    "amount": {"cuts": [10, 20, 50, 100, 200, 500]},
    "km_from_home": {"cuts": [5, 20, 50, 200]},
    "card_age_days": {"cuts": [30, 90, 365, 1000]},
    "country": {"values": list(COUNTRIES)},
    "merchant": {"values": list(MERCHANTS)},
    "channel": {"values": list(CHANNELS)},
}
_CLASSIC_LEARNERS: list[dict[str, Any]] = [
    {"name": "find_s", "kind": "find_s"},
    {"name": "halving", "kind": "halving", "conjunctions": 2},
    {"name": "weighted_majority", "kind": "weighted_majority", "conjunctions": 2},
]
_CHALLENGERS: list[dict[str, Any]] = [
    {"name": "winnow", "kind": "winnow", "conjunctions": 2},
    {"name": "linear", "kind": "linear"},
    {"name": "boosted", "kind": "boosted"},
    {
        "name": "fixed_share",
        "kind": "fixed_share",
        "conjunctions": 2,
        "alpha": 1e-4,
        "advisers": ["winnow", "linear", "boosted"],
    },
    {
        "name": "overall",
        "kind": "weighted_majority",
        "advisers": ["winnow", "linear", "boosted", "fixed_share"],
    },
]
_CARD_TESTING = "card.count_1s > 3 and amount < 20"
_BASE_SPEC: dict[str, Any] = {"unlabelled": "drop", "label_window": "10m", "features": _GRID}

NOISE_FREE = _BASE_SPEC | {"serve": "halving", "learners": _CLASSIC_LEARNERS}
REALISTIC = _BASE_SPEC | {
    # The demo simulates a day of payments in a few seconds, so the half-lives are equally short.
    "profiles": [
        {"name": "card", "by": ["card_id"], "numbers": ["amount"], "half_lives": ["1s", "1m"]},
        {"name": "merchant", "by": ["merchant_id"], "half_lives": ["2s", "1m"]},
    ],
    "features": _GRID | {"card.count_1s": {"cuts": [1.5, 3]}, "merchant.streak": {"cuts": [1]}},
    "learners": _CLASSIC_LEARNERS + _CHALLENGERS,
    "risk": "boosted",
    "review": 0.01,
    "amount": "amount",
    "costs": {"false_negative": "amount + 15", "false_positive": "max(5, 0.1 * amount)"},
    "rules": [{"name": "card-testing", "when": _CARD_TESTING, "then": "block", "mode": "earned"}],
}
CHARGEBACKS_ONLY = REALISTIC | {"unlabelled": "negative", "label_window": "2m", "settle": "10s"}
CLOSED_LOOP = CHARGEBACKS_ONLY | {"holdout": 0.05}
SHOP = REALISTIC | {
    "unlabelled": "negative",
    "label_window": "120d",
    "settle": "2d",
    "enforced": False,
    "profiles": [
        {"name": "card", "by": ["card_id"], "numbers": ["amount"], "half_lives": ["1h", "7d"]},
        {"name": "device", "by": ["device_id"], "half_lives": ["1d"]},
        {"name": "merchant", "by": ["merchant_id"], "half_lives": ["1d"]},
    ],
    "features": _GRID | {"card.count_1h": {"cuts": [1.5, 3]}, "merchant.streak": {"cuts": [1]}},
    "learners": _CHALLENGERS,
    "lists": ["stolen_cards"],
    "rules": [
        {"name": "large-abroad", "when": "amount > 400 and country != 'US'", "then": "review"},
        {
            "name": "card-testing",
            "when": "card.count_1h > 3 and amount < 20",
            "then": "block",
            "mode": "shadow",
        },
    ],
}
