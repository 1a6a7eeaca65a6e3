"""The pipeline's rules for labels and time, one message at a time. It shares no code with the product."""

import dataclasses
import heapq
import itertools
from collections import Counter

NO_LABEL = object()  # None is the null label
BLOCK_SIZE, PRECEDING_BLOCKS, MIN_BLOCK_LABELS = 50, 20, 22


@dataclasses.dataclass
class ReferenceRecord:
    id: str
    status: str = "early_label"
    x: dict | None = None
    label: object = NO_LABEL
    revision: int = 0
    learnt_label: bool | None = None
    window_start: int | None = None
    predicted_at: int | None = None
    sequence_number: int | None = None
    votes: dict | None = None
    retains_features: bool = False
    features_discarded: bool = False
    is_verdict: bool = False
    action: str | None = None


class ReferencePipeline:
    """`models` are reference learners by name. Times are in milliseconds."""

    def __init__(self, models, window_ms, settle_ms=None, mature="auto", assumes_negative=False):
        self.models, self.window_ms, self.settle_ms = models, window_ms, settle_ms or window_ms
        self.assumes_negative = assumes_negative
        self.waits_to_settle = mature is True or assumes_negative
        self.uses_gate = mature == "auto" and not self.waits_to_settle
        self.watermark, self.timers, self.timer_numbers = None, [], itertools.count()
        self.records, self.events, self.labelled_numbers = {}, [], set()
        self.predictions, self.mistake_log, self.counters, self.late_flips = [], [], Counter(), Counter()

    def process_message(self, message, time):
        """`time` must not decrease, and must not jump past many timers."""
        event_id = str(message["id"])
        if self.has_effect(self.records.get(event_id) or ReferenceRecord(event_id), message, time):
            self.advance_watermark(time)
        record, is_retry = self.records.get(event_id) or ReferenceRecord(event_id), False
        if "x" in message and record.x is None:
            self.predict_event(record, message["x"])
        elif "x" in message:
            if message["x"] != record.x:
                self.counters["rejected"] += 1
                return
            is_retry = True
        counter_name = (
            self.classify_update(record, message, time) if message.keys() & {"y", "action"} else None
        )
        if not counter_name and "y" in message:
            self.apply_label(
                record, message["y"], message.get("revision", 0), message.get("source") == "review"
            )
        elif not counter_name and "action" in message:
            self.apply_action(record, message["action"])
        if counter_name or is_retry:
            self.counters[counter_name or "duplicates"] += 1

    def has_effect(self, record, message, time):
        if "x" in message and message["x"] != record.x:
            return record.x is None
        return message.keys() & {"y", "action"} and not self.classify_update(record, message, time)

    def classify_update(self, record, message, time):
        """Return None if a label or an action applies, or else the name of the counter to increment."""
        if "y" not in message and message["action"] == record.action:
            return "duplicates"
        if "y" in message and record.label is not NO_LABEL:
            rank = message.get("source") != "review", message.get("revision", 0)
            stored_rank = not record.is_verdict, record.revision
            if rank < stored_rank or (rank == stored_rank and message["y"] is record.label):
                return "duplicates"
            if rank == stored_rank and (record.label, message["y"]) != (False, True):
                return "rejected"
        return "rejected" if record.x is not None and time >= record.predicted_at + self.window_ms else None

    def apply_action(self, record, action):
        record.action = action
        if record.id not in self.records:
            self.start_window(record, "early_label")
        if action == "blocked" and record.status == "settled":
            record.status = "pending"
            self.retract_label(record)

    def advance_watermark(self, time):
        while self.timers and self.timers[0][0] <= time:
            self.watermark, is_expiry, _, event_id, window_start = heapq.heappop(self.timers)
            if event_id in self.records and self.records[event_id].window_start == window_start:
                self.fire_timer(self.records[event_id], is_expiry)
        self.watermark = time if self.watermark is None else max(self.watermark, time)

    def start_window(self, record, status):
        record.status, self.records[record.id] = status, record
        if record.window_start != self.watermark:
            record.window_start = self.watermark
            self.add_timer(record, self.window_ms, is_expiry=True)
            if self.waits_to_settle and self.settle_ms < self.window_ms:
                self.add_timer(record, self.settle_ms, is_expiry=False)

    def add_timer(self, record, length_ms, is_expiry):
        timer = self.watermark + length_ms, is_expiry, next(self.timer_numbers), record.id, self.watermark
        heapq.heappush(self.timers, timer)

    def fire_timer(self, record, is_expiry):
        if record.status == "maturing":
            self.learn_label(record)
            return
        if record.status == "pending" and self.assumes_negative and record.action != "blocked":
            record.status = "settled"
            self.train_models(record, False)
        if not is_expiry:
            return
        if record.status in ("settled", "pending", "delayed"):
            self.counters["expired"] += 1
            self.counters["unlearnt"] += record.status == "delayed"
            self.start_window(record, "assumed_negative" if record.status == "settled" else "expired")
        else:
            self.counters["rejected"] += record.status == "early_label"
            del self.records[record.id]

    def predict_event(self, record, x):
        record.x, record.predicted_at, record.sequence_number = x, self.watermark, len(self.events)
        record.votes = {name: model.predict_one(x) for name, model in self.models.items()}
        self.events.append(record)
        self.predictions.append((record.id, record.votes))
        self.start_window(record, "pending")
        if record.label is not NO_LABEL:
            self.apply_first_label(record)

    def apply_label(self, record, y, revision, is_verdict):
        self.counters["verdicts"] += is_verdict and not record.is_verdict
        self.counters["overturned"] += (
            record.is_verdict and not is_verdict and {y, record.label} == {False, True}
        )
        record.is_verdict = is_verdict
        if record.label is not NO_LABEL or record.status not in ("early_label", "pending"):
            self.correct_label(record, y, revision)
            return
        record.label, record.revision = y, revision
        if record.x is not None:
            self.apply_first_label(record)
        elif record.id not in self.records:
            self.start_window(record, "early_label")

    def correct_label(self, record, y, revision):
        old_label, has_event = False if record.label is NO_LABEL else record.label, record.x is not None
        record.retains_features |= record.status == "settled" and record.is_verdict
        record.label, record.revision = y, revision
        if y is old_label:
            if record.status == "settled":
                self.start_window(record, "labelled")
            return
        self.counters["corrected"] += 1
        if record.status in ("labelled", "dropped"):
            record.features_discarded |= not (record.retains_features or any(record.votes.values()))
        record.retains_features |= has_event
        if record.status in ("settled", "labelled", "dropped") or (y is None and has_event):
            self.retract_label(record)
            if y is None:
                self.start_window(record, "dropped")
            else:
                self.learn_label(record)

    def apply_first_label(self, record):
        record.retains_features |= record.label is True or record.is_verdict
        if record.label is None:
            self.start_window(record, "dropped")
        elif record.is_verdict:
            self.learn_label(record)
        elif self.waits_to_settle and self.watermark < record.predicted_at + self.settle_ms:
            record.status = "maturing"
        elif not self.uses_gate or self.passes_gate(record):
            self.learn_label(record)
        else:
            record.status = "delayed"
        self.labelled_numbers.add(record.sequence_number)
        block_start = record.sequence_number // BLOCK_SIZE * BLOCK_SIZE
        for other in self.events[block_start : record.sequence_number + (PRECEDING_BLOCKS + 4) * BLOCK_SIZE]:
            if other.status == "delayed" and self.passes_gate(other):
                self.learn_label(other)

    def passes_gate(self, record):
        """Half of the preceding blocks' events need labels, as do enough in this block or the last."""

        def count_labels(first_block, last_block):
            numbers = range(first_block * BLOCK_SIZE, (last_block + 1) * BLOCK_SIZE)
            return len(self.labelled_numbers.intersection(numbers))

        if not (block := record.sequence_number // BLOCK_SIZE):
            return 2 * count_labels(0, 0) >= record.sequence_number
        if max(count_labels(block, block), count_labels(block - 1, block - 1)) < MIN_BLOCK_LABELS:
            return False
        preceding_labels = count_labels(block - PRECEDING_BLOCKS, block - 1)
        return 2 * preceding_labels >= BLOCK_SIZE * min(block, PRECEDING_BLOCKS)

    def learn_label(self, record):
        self.train_models(record, record.label)
        self.start_window(record, "labelled")

    def train_models(self, record, y):
        record.learnt_label = y
        for name, model in self.models.items():
            vote = record.votes[name]
            if vote != y:
                self.mistake_log.append((record.id, name, False))
            self.late_flips[name] += record.features_discarded or model.predict_one(record.x) != vote
            if not record.features_discarded:
                model.learn_one(record.x, y)

    def retract_label(self, record):
        if record.learnt_label is not None:
            self.mistake_log += [
                (record.id, name, True) for name, vote in record.votes.items() if vote != record.learnt_label
            ]
            record.learnt_label = None

    def get_nonzero_counts(self):
        """Recount the metrics from the records' current labels and statuses."""
        statuses = Counter(event.status for event in self.events)
        labels = [event.learnt_label for event in self.events if event.learnt_label is not None]
        return +Counter(
            self.counters,
            events=len(self.events),
            labelled=len(labels),
            positives=sum(labels),
            pending=statuses["pending"] + statuses["maturing"] + statuses["delayed"],
            maturing=statuses["maturing"] + statuses["delayed"],
            held_back=statuses["delayed"],
            dropped=statuses["dropped"] + statuses["expired"],
            early_labels=sum(record.status == "early_label" for record in self.records.values()),
        )

    def count_mistakes(self, learner_name):
        return sum(event.learnt_label not in (None, event.votes[learner_name]) for event in self.events)
