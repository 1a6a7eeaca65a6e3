"""Runs a stream in this process, and writes each of its commits to an archive."""

import itertools
import random

import msgspec

from stream_learner.archive.entries import ArchiveEntry, Command, SpecRecord, build_entry
from stream_learner.messages.commands import ListChange, encode_command
from stream_learner.messages.entry import InputEntry
from tests.support.engine import EngineHarness

DAY_SECONDS = 86_400
START_SECONDS = 1_700_000_000
SPEC = {
    "amount": "amount",
    "label_window": "400d",
    "unlabelled": "drop",
    "mature": False,
    "features": {"amount": {"cuts": [50, 200]}, "country": {"values": ["FR", "BR"]}},
    "profiles": [{"name": "card", "by": ["card_id"], "numbers": ["amount"], "half_lives": ["1d"]}],
    "learners": [{"name": "vote", "kind": "weighted_majority", "conjunctions": 1}],
    "review": 0.1,
}


class ArchivedStream(EngineHarness):
    """`entries` are all the archive entries so far. `flush` writes those that are new."""

    def __init__(self, archive, document=SPEC, uid="uid"):
        super().__init__(document)
        self.archive, self.entries, self._written_count = archive.open_stream(uid, self.store), [], 0
        self._cursors, self._version, self._commit = itertools.count(1), None, self.store.commit
        self.store.commit, self.arrival_time = (
            self._commit_with_entry,
            1000 * (START_SECONDS + 400 * DAY_SECONDS),
        )

    def flush(self):
        self.archive.write_entries("s", self.entries[self._written_count :])
        self._written_count = len(self.entries)
        return self.archive

    def change_list(self, name, add):
        command = encode_command(ListChange(name, add))
        return self.process_entries([InputEntry(b"1-0", self.arrival_time, command=command)])

    def _commit_with_entry(self, change_set):
        self._commit(change_set)
        cursor, processed = (next(self._cursors), 0), change_set.processed
        if change_set.command is not None:
            command = Command(msgspec.to_builtins(change_set.command), self.arrival_time)
            self.entries.append(ArchiveEntry(cursor, command=command))
        elif processed:
            versions, number = [], self.engine.state.spec.version
            if len(processed.new_indices) and number != self._version:
                self._version, spec = number, msgspec.to_builtins(self.engine.learner_set.spec)
                versions = [SpecRecord(number, processed.version, spec, number + 1)]
            self.entries.append(build_entry(cursor, processed, versions))


def generate_payments(seed, count, first_index=0):
    """Return simulated events, with missing and oddly formatted values, and a label for most of them."""
    rng, events, labels = random.Random(seed), [], []
    for index in range(first_index, first_index + count):
        x = {
            "amount": rng.choice([None, 0, -5, 50, *[round(rng.expovariate(0.01), 2)] * 12]),
            "country": rng.choice([None, "", "FR", " FR", "BR", "US", "us", 7, True]),
            "card_id": rng.choice([f"c{rng.randrange(40)}", rng.randrange(5), float(rng.randrange(5)), "3"]),
            "email": rng.choice([None, f"user{index}@example.com", f"User{index}@Example.ORG"]),
            "age": rng.choice([None, 17, 30.5, "41"]),
        }
        x = {name: value for name, value in x.items() if value is not None}
        events.append({"id": f"t{index}", "t": START_SECONDS + 3000 * index, "x": x})
        if rng.random() < 0.8:
            labels.append({"id": f"t{index}", "y": rng.random() < (0.7 if x.get("amount", 0) > 200 else 0.1)})
    return events, labels


def send_payments(stream, seed, count, first_index=0):
    """Send payments in groups of many sizes, each followed by its labels. Return the events and labels."""
    rng, all_events, all_labels = random.Random(seed), [], []
    while len(all_events) < count:
        size = min(rng.choice([1, 1, 3, 40, 300]), count - len(all_events))
        events, labels = generate_payments(rng.random(), size, first_index + len(all_events))
        stream.send(*events, *(label | {"t": events[-1]["t"]} for label in labels))
        if rng.random() < 0.5:
            stream.flush()
        all_events += events
        all_labels += labels
    stream.flush()
    return all_events, {label["id"]: label["y"] for label in all_labels}


def read_all_pages(read_page, key):
    items, before = [], None
    while True:
        page = read_page(before=before)
        items += page[key]
        if not (before := page["next"]):
            return items
