"""The demo's stream for analysts: four weeks of simulated history, a list and rules, then live payments."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator

from stream_learner.client.sync_client import Client
from stream_learner_cli.demo import specs
from stream_learner_cli.demo.payments import LabelQueue, Messages, draw_chargeback_delay, simulate_chargebacks

STREAM_NAME = "shop"
AUTHOR = "demo"
HISTORY_PAYMENT_COUNT, HISTORY_SECONDS = 21_000, 28 * 86_400
PAYMENTS_PER_BATCH = 2000
SHARED_DEVICE_COUNT, SHARED_DEVICE_PROBABILITY = 300, 0.15
EMAIL_DOMAINS = {"mail.example": 70, "work.example": 29, "disposable.example": 1}  # relative frequencies
MIN_CHARGEBACK_COUNT = 4  # of a card that is put on the list
LIST_RULE = {"name": "stolen-card", "when": "card_id in lists.stolen_cards", "then": "block", "mode": "on"}


def simulate_shop(seed: int) -> Iterator[Messages]:
    """Like `simulate_chargebacks`, with devices, and with frauds that only an email domain reveals.

    The spec's learners do not read `email_domain`, so those frauds are missed until a rule blocks them.
    """
    rng, label_queue = random.Random(f"shop {seed}"), LabelQueue()
    for index, messages in enumerate(simulate_chargebacks(seed), 1):
        event_id, x = messages[0]["id"], messages[0]["x"]
        is_shared = rng.random() < SHARED_DEVICE_PROBABILITY
        own_device_id = x["card_id"].replace("card", "device")
        x["device_id"] = f"kiosk-{rng.randrange(SHARED_DEVICE_COUNT)}" if is_shared else own_device_id
        (x["email_domain"],) = rng.choices(list(EMAIL_DOMAINS), list(EMAIL_DOMAINS.values()))
        if x["email_domain"] == "disposable.example" and rng.random() < 0.8:
            label_queue.push_label(index + draw_chargeback_delay(rng), {"id": event_id, "y": True})
        yield [*messages, *label_queue.pop_due_labels(index)]


def create_shop(client: Client, simulator: Iterator[Messages], end_time: float) -> None:
    """Create the stream with a history that ends at `end_time`, in seconds since 1970. It needs a worker."""
    messages: Messages = []
    for index, payment_messages in enumerate(itertools.islice(simulator, HISTORY_PAYMENT_COUNT)):
        timestamp = end_time - HISTORY_SECONDS * (1 - index / HISTORY_PAYMENT_COUNT)
        messages += (message | {"t": timestamp} for message in payment_messages)
    card_ids = {message["id"]: message["x"]["card_id"] for message in messages if "x" in message}
    chargeback_counts = Counter(card_ids[message["id"]] for message in messages if message.get("y"))
    stolen_card_ids = [
        card_id for card_id, count in chargeback_counts.items() if count >= MIN_CHARGEBACK_COUNT
    ]
    client.apply(STREAM_NAME, specs.SHOP, author=AUTHOR)
    client.update_list(STREAM_NAME, "stolen_cards", add=stolen_card_ids, ttl="90d", author=AUTHOR)
    for batch in itertools.batched(messages, PAYMENTS_PER_BATCH, strict=False):
        client.send(STREAM_NAME, batch)
    client.add_rule(STREAM_NAME, LIST_RULE, author=AUTHOR)
