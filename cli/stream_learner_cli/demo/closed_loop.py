"""A seeded simulator of a checkout whose chargebacks depend on the stream's decisions."""

import itertools
import random
from collections.abc import Iterable
from typing import Any

from stream_learner_cli.demo.payments import LabelQueue, Messages, draw_chargeback_delay, generate_examples


class ClosedLoopSimulator:
    """A caller that obeys each decision. Only a fraud that was not blocked gets a chargeback.

    Send the result of `generate_messages`, pass the predictions to `apply_predictions`, and repeat. The
    payments and the chargeback delays depend only on `seed`, so runs with different specs are comparable.

    Parameters
    ----------
    seed
        The seed of the random number generator.
    enforces_blocks
        If False, the stream is in shadow mode: every fraud gets a chargeback, whatever its decision.

    Examples
    --------
    >>> simulator = ClosedLoopSimulator(seed=1)
    >>> events = simulator.generate_messages(1000)
    >>> simulator.apply_predictions({"id": event["id"], "decision": "block"} for event in events)
    >>> simulator.missed_fraud_count, simulator.fraud_count + simulator.false_block_count
    (0, 1000)
    """

    def __init__(self, seed: int, enforces_blocks: bool = True) -> None:
        self.fraud_count = self.missed_fraud_count = self.false_block_count = 0  # of the decided payments
        self._rng, self._enforces_blocks = random.Random(seed), enforces_blocks
        self._examples = enumerate(generate_examples(self._rng), 1)
        self._chargebacks = LabelQueue()
        self._due_indices: dict[str, float | None] = {}  # by undecided payment; None if it is legitimate

    def generate_messages(self, payment_count: int) -> Messages:
        """Return the next `payment_count` payments, and the chargebacks that become due among them."""
        messages: Messages = []
        for index, (x, is_fraud) in itertools.islice(self._examples, payment_count):
            event_id = f"payment-{index}"
            self._due_indices[event_id] = index + draw_chargeback_delay(self._rng) if is_fraud else None
            messages += [{"id": event_id, "x": x}, *self._chargebacks.pop_due_labels(index)]
        return messages

    def apply_predictions(self, predictions: Iterable[dict[str, Any]]) -> None:
        """Act on each `decision`. Predictions for other ids, and repeated ones, are ignored."""
        for prediction in predictions:
            if (event_id := prediction["id"]) not in self._due_indices:
                continue
            due_index, is_blocked = self._due_indices.pop(event_id), prediction["decision"] == "block"
            if due_index is None:
                self.false_block_count += is_blocked
                continue
            self.fraud_count += 1
            self.missed_fraud_count += not is_blocked
            if not (is_blocked and self._enforces_blocks):
                self._chargebacks.push_label(due_index, {"id": event_id, "y": True})
