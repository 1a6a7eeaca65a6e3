"""Seeded simulators of card payments. Each yields one list of messages for each payment."""

import heapq
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

type Payment = dict[str, Any]
type Messages = list[dict[str, Any]]

# The relative frequency of each value.
COUNTRIES = {"US": 55, "GB": 15, "FR": 12, "DE": 10, "BR": 8}
MERCHANTS = {"grocery": 34, "restaurant": 24, "fuel": 14, "travel": 12, "electronics": 10, "gift_cards": 6}
CHANNELS = {"chip": 50, "online": 38, "swipe": 12}
CARD_COUNT, MERCHANT_COUNT = 5000, 100

PAYMENTS_PER_BREACH = 8000  # during a breach, the payments at one merchant are fraudulent
CARD_THEFT_PROBABILITY, PAYMENTS_PER_THEFT = 0.002, 10
PAYMENTS_PER_PATTERN = 12_000
FRAUD_PATTERNS: list[Callable[[Payment], bool]] = [
    lambda x: x["amount"] > 200 and x["channel"] == "online",
    lambda x: x["merchant"] == "gift_cards" and x["card_age_days"] <= 365,
    lambda x: x["channel"] == "swipe" and x["km_from_home"] > 50,
]


def simulate_noise_free(seed: int) -> Iterator[Messages]:
    """Fraud follows exactly one rule, and each label arrives with its payment."""
    rng = random.Random(seed)
    for index in itertools.count(1):
        x = _generate_payment(rng)
        yield [{"id": f"payment-{index}", "x": x, "y": x["amount"] > 50 and x["channel"] == "online"}]


def simulate_delayed_labels(seed: int) -> Iterator[Messages]:
    """Every payment gets a label, late and out of order."""
    rng, label_queue = random.Random(seed), LabelQueue()
    for index, (x, is_fraud) in enumerate(generate_examples(rng), 1):
        label_queue.push_label(index + rng.randint(50, 500), {"id": f"payment-{index}", "y": is_fraud})
        yield [{"id": f"payment-{index}", "x": x}, *label_queue.pop_due_labels(index)]


def simulate_chargebacks(seed: int) -> Iterator[Messages]:
    """Only frauds are reported, some very late. A few legitimate payments are reported and then corrected."""
    rng, label_queue = random.Random(seed), LabelQueue()
    for index, (x, is_fraud) in enumerate(generate_examples(rng), 1):
        event_id, due_index = f"payment-{index}", index + draw_chargeback_delay(rng)
        if is_fraud or rng.random() < 0.001:
            label_queue.push_label(due_index, {"id": event_id, "y": True})
            if not is_fraud:
                correction = {"id": event_id, "y": False, "revision": 1}
                label_queue.push_label(due_index + rng.randint(500, 2000), correction)
        yield [{"id": event_id, "x": x}, *label_queue.pop_due_labels(index)]


def draw_chargeback_delay(rng: random.Random) -> float:
    """Return a delay, measured in payments. Its median is about 400."""
    return min(rng.lognormvariate(6, 0.8), 5000)


def _generate_payment(rng: random.Random) -> Payment:
    def choose_value(frequencies: dict[str, int]) -> str:
        return rng.choices(list(frequencies), list(frequencies.values()))[0]

    return {
        "card_id": f"card-{rng.randrange(CARD_COUNT)}",
        "merchant_id": f"merchant-{rng.randrange(MERCHANT_COUNT)}",
        "amount": round(rng.lognormvariate(3.6, 1.15), 2),
        "country": choose_value(COUNTRIES),
        "merchant": choose_value(MERCHANTS),
        "channel": choose_value(CHANNELS),
        "km_from_home": round(rng.lognormvariate(2.4, 1.5), 1),
        "card_age_days": int(rng.expovariate(1 / 800)),
    }


def generate_examples(rng: random.Random) -> Iterator[tuple[Payment, bool]]:
    """Some frauds match a changing pattern. Those of a stolen card or a breached merchant look ordinary."""
    stolen_card_ids: list[str] = []  # one item for each payment still to be made
    for index in itertools.count():
        if index % PAYMENTS_PER_BREACH == 0:
            breached_merchant_id = _generate_payment(rng)["merchant_id"]
        if rng.random() < CARD_THEFT_PROBABILITY:
            stolen_card_ids += [_generate_payment(rng)["card_id"]] * PAYMENTS_PER_THEFT
        x, is_stolen = _generate_payment(rng), bool(stolen_card_ids) and rng.random() < 0.3
        if is_stolen:
            x["card_id"] = stolen_card_ids.pop(0)
        matches_pattern = FRAUD_PATTERNS[index // PAYMENTS_PER_PATTERN % len(FRAUD_PATTERNS)](x)
        is_high_risk = matches_pattern or is_stolen or x["merchant_id"] == breached_merchant_id
        yield x, rng.random() < (0.93 if is_high_risk else 0.001)


class LabelQueue:
    """Labels, ordered by the index of the payment after which each is due."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, dict[str, Any]]] = []
        self._sequence_numbers = itertools.count()

    def push_label(self, due_index: float, label: dict[str, Any]) -> None:
        heapq.heappush(self._heap, (due_index, next(self._sequence_numbers), label))

    def pop_due_labels(self, index: int) -> Iterator[dict[str, Any]]:
        while self._heap and self._heap[0][0] <= index:
            yield heapq.heappop(self._heap)[-1]
