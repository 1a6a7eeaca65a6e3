"""Specs that several privacy tests share."""

from tests.support.card_data import MASTERCARD

CARD_SPEC = {
    "unlabelled": "drop",
    "profiles": [{"name": "card", "by": ["card_number"]}],
    "lists": ["stolen"],
    "rules": [
        {
            "name": "listed",
            "when": "card_number in lists.stolen or order_id in lists.stolen",
            "then": "block",
        },
        {"name": "velocity", "when": "card.count_1h > 1.5", "then": "block"},
        {"name": "literal", "when": f"card_number == {MASTERCARD}", "then": "review"},
    ],
    "learners": [{"name": "vote", "kind": "weighted_majority", "rules": ["amount > 500", "False"]}],
}


EMAIL, OTHER_EMAIL, ID_PREFIX = "erased.person@example.com", "kept.person@example.com", "erased-event-"
ERASURE_SPEC = {
    "unlabelled": "drop",
    "lists": ["watched"],
    "features": {"amount": {"cuts": [50, 80]}, "email": {"values": [OTHER_EMAIL, EMAIL]}},
    "profiles": [
        {"name": "person", "by": ["email"]},
        {"name": "pair", "by": ["shop", "email"]},
        {"name": "shop", "by": ["shop"], "distinct": ["email"]},
    ],
    "rules": [
        {"name": "named", "when": f"email in ['{EMAIL}', '{OTHER_EMAIL}'] and amount > 95", "then": "block"}
    ],
    "learners": [
        {"name": "trees", "kind": "boosted"},
        {"name": "linear", "kind": "linear"},
        {"name": "river", "kind": "river", "steps": [{"class": "linear_model.Perceptron"}]},
        {"name": "find_s", "kind": "find_s"},
        {"name": "halving", "kind": "halving", "conjunctions": 2},
        {"name": "winnow", "kind": "winnow", "conjunctions": 1},
        {"name": "vote", "kind": "weighted_majority", "conjunctions": 2, "advisers": ["trees", "linear"]},
    ],
}


def generate_payments(start, stop):
    """Every fifth payment is by EMAIL. Two in three have a label, and one label in seven is wrong."""
    messages = []
    for index in range(start, stop):
        email = [EMAIL, OTHER_EMAIL, f"user{index}@example.com"][min(index % 5, 2)]
        x = {"email": email, "shop": f"shop{index % 3}", "amount": index * 37 % 100}
        message = {"id": f"{ID_PREFIX if email == EMAIL else 'kept-'}{index}", "x": x}
        messages.append(message | ({"y": (x["amount"] > 80) != (index % 7 == 0)} if index % 3 else {}))
    return messages
