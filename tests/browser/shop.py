"""A stream with a review queue, for the workbench's tests."""

from tests.browser.locators import HTML_MARKUP
from tests.support.specs import ALWAYS_FALSE, make_spec

REVIEW_RULE = {"name": "large", "when": "amount > 500", "then": "review"}
SPECIAL_ID = f"{HTML_MARKUP} a/b?c=d&e#f%20\n'\"é"
QUEUE_IDS = ["q900", "q800", "q700", SPECIAL_ID]  # most valuable first
START_SECONDS, HOUR_SECONDS = 1_709_510_400, 3600  # Monday 2024-03-04
PAYMENT_COUNT = 336  # one each hour, for two weeks


def make_shop_spec(**settings):
    """The model allows every payment, and gives each a risk of 100%."""
    risk_learner = {"name": "risk", "kind": "weighted_majority", "rules": ["True"]}
    defaults = {
        "features": {"country": {"values": ["US", "BR"]}},
        "profiles": [{"name": "card", "by": ["card_id"], "half_lives": ["1h"]}],
        "amount": "amount",
        "risk": "risk",
        "mature": False,
        "rules": [REVIEW_RULE],
    }
    return make_spec([risk_learner, ALWAYS_FALSE], **defaults | settings)


def make_history():
    """Every eighth payment is a fraud of 200 in BR. The others are legitimate payments of 20 in the US."""
    return [
        {
            "id": f"p{index}",
            "t": START_SECONDS + index * HOUR_SECONDS,
            "x": {"card_id": f"c{index % 12}"}
            | ({"amount": 200, "country": "BR"} if index % 8 == 0 else {"amount": 20, "country": "US"}),
            "y": index % 8 == 0,
        }
        for index in range(PAYMENT_COUNT)
    ]


def make_payment(event_id, amount, **features):
    x = {"card_id": "c1", "amount": amount, "country": "US"} | features
    return {"id": event_id, "t": START_SECONDS + PAYMENT_COUNT * HOUR_SECONDS, "x": x}


def make_queue():
    return [
        make_payment("q700", 700),
        make_payment("q900", 900.125, account=12345678901234567891),
        make_payment(SPECIAL_ID, 600, card_id=f"{HTML_MARKUP}'\"", **{HTML_MARKUP: HTML_MARKUP}),
        make_payment("q800", 800),
    ]
