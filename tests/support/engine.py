"""Runs a StreamDriver on a LocalStore as a worker would, and collects its outputs."""

import json

import msgspec

from stream_learner.engine.driver import StreamDriver
from stream_learner.engine.spec_change import encode_initial_state
from stream_learner.metrics.builder import build_event_status, build_metrics
from stream_learner.metrics.history import build_history
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import load_spec
from stream_learner.state.loading import load_event
from stream_learner.state.local_store import LocalStore
from stream_learner.state.store import Table
from tests.support.traffic import make_entry, make_spec_entry

COUNTER_NAMES = {
    *("events", "labelled", "positives", "pending", "maturing", "held_back", "unlearnt", "corrected"),
    *("dropped", "expired", "duplicates", "early_labels", "rejected"),
}


class EngineHarness:
    def __init__(self, document, signing_key=b"key", stream_name="s"):
        self.store, self.signing_key, self.stream_name = LocalStore(), signing_key, stream_name
        self.store.tables[Table.STATE] = encode_initial_state(LearnerSet(load_spec(document)))
        self.store.tables[Table.STATE] |= dict.fromkeys(["spec", "given"], json.dumps(document).encode())
        self.arrival_time, self.predictions, self.mistakes, self.rejected = 0, [], [], []
        self.reload()

    def reload(self):
        self.engine = StreamDriver(self.stream_name, self.store, self.signing_key)

    def process_entries(self, entries, crash=lambda: False):
        """Reload whenever `crash()` is true after a commit, which can be in the middle of an entry."""
        while entries:
            for change_set in self.engine.process_entries(entries):
                self.store.commit(change_set)
                self.predictions += msgspec.to_builtins(list(change_set.predictions))
                self.mistakes += msgspec.to_builtins(change_set.mistakes)
                self.rejected += msgspec.to_builtins(change_set.rejections)
                entries = entries[len(change_set.entries) :]
                if crash():
                    self.reload()
                    break
        return self

    def send(self, *messages, after=1):
        self.arrival_time += after
        return self.process_entries([make_entry(self.arrival_time, *messages)])

    def fire_timers(self, after=0):
        """Send the ticks that an idle worker would, `after` milliseconds later."""
        self.send(after=after)
        while self.engine.get_next_tick_time() <= self.arrival_time:
            self.send(after=0)
        return self

    def change_spec(self, document):
        self.arrival_time += 1
        return self.process_entries([make_spec_entry(self.arrival_time, document)])

    @property
    def metrics(self):
        return msgspec.to_builtins(build_metrics(self.stream_name, self.engine.state))

    @property
    def history(self):
        points = (self.store.tables[table].values() for table in (Table.HISTORY, Table.DECISION_HISTORY))
        return msgspec.to_builtins(build_history(self.engine.state, *points))

    def get_event_status(self, event_id):
        """Raise KeyError if the id is unknown."""
        if not (event := load_event(self.store, str(event_id))):
            raise KeyError(event_id)
        return msgspec.to_builtins(build_event_status(event))

    def get_nonzero_counts(self):
        return {name: value for name, value in self.metrics.items() if name in COUNTER_NAMES and value}

    def get_outputs(self):
        names = ("predictions", "mistakes", "rejected", "metrics", "history")
        return {name: getattr(self, name) for name in names}
