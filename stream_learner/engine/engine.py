"""The whole decision system in one process, with no Redis."""

import collections
import itertools
import os
import secrets
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec

from stream_learner.engine.driver import StreamDriver, create_local_store
from stream_learner.engine.quarantine import QuarantinedLearner
from stream_learner.errors import Conflict, MessageError, NotFound, StateError
from stream_learner.messages.builder import find_invalid_times
from stream_learner.messages.commands import Command, Erasure, build_list_changes, encode_command
from stream_learner.messages.encoder import EncodedEntries, build_message, encode_batch, encode_messages
from stream_learner.messages.entry import InputEntry
from stream_learner.messages.message import validate_message
from stream_learner.messages.outputs import Document, Prediction, Rejection, Reply
from stream_learner.metrics.builder import build_event_status, build_metrics
from stream_learner.metrics.history import build_history
from stream_learner.privacy.erased_value import ErasedValue, build_erasure
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import RiverSpec, SpecSource, load_spec, read_document
from stream_learner.spec.plan import require_confirmation
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.list_commands import run_list_changes, run_list_deletion
from stream_learner.state.list_reader import ListReader, validate_list_references
from stream_learner.state.loading import load_event
from stream_learner.state.local_store import LocalStore
from stream_learner.state.store import Table
from stream_learner.state.stream_file import read_stream_file, write_stream_file
from stream_learner.state.stream_state import STATE_FIELDS, StreamState
from stream_learner.state.submitted_spec import decode_spec
from stream_learner.state.upgrade import open_store
from stream_learner.state.window_counts import plan_stream_change
lazy from stream_learner.sources.frames import convert_frame_to_batch

MAX_REJECTIONS = 100
_SIGNING_KEY_VARIABLE = "STREAM_LEARNER_SIGNING_KEY"
_PROCESS_KEY = secrets.token_bytes()  # signs River models that never leave this process


class Engine:
    """One stream, with the predictions and metrics that the service gives on the same messages.

    Threads may share an engine: its calls run one at a time. Pending events and profiles spill to a temporary
    file, so its memory is bounded.

    Parameters
    ----------
    spec
        A mapping, or the path of a TOML file.
    name
        The stream's name in its metrics.
    signing_key
        The secret that signs River models in a saved file. The default is STREAM_LEARNER_SIGNING_KEY.

    Examples
    --------
    >>> learner = {"name": "vote", "kind": "weighted_majority", "rules": ["amount > 500", "False"]}
    >>> engine = Engine({"unlabelled": "drop", "learners": [learner]})
    >>> engine.predict({"amount": 812.5}, id="t1")["decision"]
    'allow'
    >>> engine.label("t1", True)
    >>> engine.predict({"amount": 640.0}, id="t2")["decision"]
    'block'
    """

    def __init__(self, spec: SpecSource, *, name: str = "engine", signing_key: str | None = None) -> None:
        self._open_store(name, create_local_store(spec := load_spec(spec)), signing_key)
        validate_list_references(spec, None, self._store)
        self._get_driver()

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, signing_key: str | None = None) -> Self:
        """Open a file from `save` or `stream-learner snapshot`. Only signed River models can run code."""
        engine = cls.__new__(cls)
        engine._open_store(*read_stream_file(path), signing_key)
        for learner in engine._get_driver().learner_set.learners.values():
            if isinstance(learner, QuarantinedLearner) and not learner.error.is_permanent:
                raise StateError(str(learner.error))
        return engine

    @classmethod
    def from_driver(cls, driver: StreamDriver, store: LocalStore) -> Self:
        """Continue the stream of a finished replay."""
        engine = cls.__new__(cls)
        engine._open_store(driver.stream_name, store, None)
        driver.expect_repeated_ids()
        engine._driver = driver
        return engine

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream's whole state to a file, which later releases can also load."""
        with self._lock:
            learners = self._get_driver().learner_set.spec.learners
            if self._signing_key == _PROCESS_KEY and any(isinstance(spec, RiverSpec) for spec in learners):
                raise StateError(
                    f"saving a River model needs a signing key: set {_SIGNING_KEY_VARIABLE}, or pass "
                    "`signing_key`, before creating the engine"
                )
            self._store.commit(self._get_driver().publish())
            write_stream_file(path, self._name, ((table, self._store.scan_table(table)) for table in Table))

    def predict(
        self, x: Mapping[str, Any], id: str | int | None = None, *, t: float | str | None = None
    ) -> Document:
        """Return one event's prediction, as `/predict` does. A repeated event gets the same prediction."""
        (prediction,) = self._send_message({"id": id, "x": dict(x), "t": t})
        return _convert_to_document(prediction)

    def label(self, id: str | int, y: Any, **fields: Any) -> None:
        """Send an event's label. `fields` are other message fields, such as `t`, `revision` and `source`."""
        self._send_message({"id": id, "y": y, **fields})

    def send(self, batch: Any, **columns: str) -> list[str]:
        """Process a message, an iterable of them or a frame, as `Client.send` does. Return their ids."""
        with self._lock:
            ids, (field, payloads) = self._encode_input(batch, columns)
            self._fire_timers()
            self._process_entries([self._make_entry(**{field: payload}) for payload, _ in payloads])
            return ids

    def apply(
        self, spec: SpecSource, *, restart: bool = False, force: bool = False, dry_run: bool = False
    ) -> Document:
        """Change the spec and return the plan, as `Client.apply` does."""
        with self._lock:
            # The driver is not used here, because only a new spec can load it after the served learner fails.
            stored_spec, *values = self._store.get_values(Table.STATE, ["spec", *STATE_FIELDS])
            old_spec = decode_spec(stored_spec or b"")
            load_spec(document := self._store.masker.mask_spec(read_document(spec)))
            new_spec = load_spec(document := old_spec.inherit_mature_setting(document))
            LearnerSet(new_spec, StreamState.decode(values).spec.feature_types)  # validates it
            validate_list_references(new_spec, old_spec, self._store)
            plan = plan_stream_change(self._store, old_spec, new_spec, int(self._store.get_time_ms()))
            if not dry_run and new_spec != old_spec:
                require_confirmation(old_spec, new_spec, plan, restart=restart, force=force)
                encoded = msgspec.json.encode(document)
                self._store.commit(ChangeSet({Table.STATE: {"given": encoded}}))
                self._process_entries([self._make_entry(spec=encoded)])
            return _convert_to_document(plan)

    def update_list(
        self,
        name: str,
        add: Iterable[Any] = (),
        remove: Iterable[Any] = (),
        ttl: str | None = None,
        *,
        author: str | None = None,
    ) -> Document:
        """Create or change a list that rules read as `lists.NAME`. The values in `add` expire after `ttl`."""
        changes = build_list_changes(name, add, remove, ttl, author)
        with self._lock:
            return run_list_changes(changes, self._run_command, self._store, int(self._store.get_time_ms()))

    def delete_list(self, name: str) -> None:
        with self._lock:
            run_list_deletion(name, self._run_command, self._store, self._get_driver().learner_set.spec)

    def get_lists(self) -> Document:
        with self._lock:
            spec, now_ms = self._get_driver().learner_set.spec, int(self._store.get_time_ms())
            return ListReader(self._store).describe_lists(spec, now_ms)

    def get_list(
        self, name: str, *, search: str | None = None, before: int | None = None, limit: int = 100
    ) -> Document:
        """Return a page of a list, newest first. Pass its `next` as `before`, until that is None."""
        with self._lock:
            spec, now_ms = self._get_driver().learner_set.spec, int(self._store.get_time_ms())
            return ListReader(self._store).read_page(name, spec, now_ms, search, before, limit)

    def erase_value(self, feature: str, value: Any) -> Document:
        """Erase the events whose `feature` is `value`, as `Client.erase_value` does. Saved files keep it."""
        erasure = build_erasure(feature, value, self._store.masker.mask_value)
        with self._erasure_lock:  # other calls run between the steps, but the store allows only one scan
            while isinstance((change_set := self._run_erasure_step(erasure)).next_command, Erasure):
                erasure = change_set.next_command
        with self._lock:
            erased, erased_ids = ErasedValue(feature, erasure.value), dict(erasure.events)
            kept = [line for line in self._rejections if not erased.is_in_rejection(line, erased_ids)]
            self._rejections.clear()
            self._rejections.extend(kept)
        return (change_set.replies[0][1].result or {}) | {"applied": True}

    def event(self, id: str | int) -> Document:
        """Return one id's status, with its prediction and label."""
        with self._lock:
            if not (event := load_event(self._store, str(id))):
                raise NotFound(f"id {str(id)[:300]!r} is unknown, or was deleted after its label window")
            return _convert_to_document(build_event_status(event))

    def metrics(self) -> Document:
        with self._lock:
            self._fire_timers()
            return _convert_to_document(build_metrics(self._name, self._get_driver().state))

    def history(self) -> Document:
        """Return each learner's curves over the stream's lifetime."""
        with self._lock:
            points = (self._store.tables[table].values() for table in (Table.HISTORY, Table.DECISION_HISTORY))
            return _convert_to_document(build_history(self._get_driver().state, *points))

    def experts(self) -> Document:
        """Return what each learner has learnt."""
        with self._lock:
            return _convert_to_document(self._get_driver().learner_set.explain_learners())

    def rejected(self) -> list[Document]:
        """Return the latest rejected messages since this object was created, newest first."""
        with self._lock:
            return list(map(_convert_to_document, reversed(self._rejections)))

    def _open_store(self, name: str, store: LocalStore, signing_key: str | None) -> None:
        self._name, self._store, self._signing_key = name, store, get_signing_key(signing_key)
        self._lock, self._entry_numbers = threading.RLock(), itertools.count()
        self._rejections = collections.deque[Rejection](maxlen=MAX_REJECTIONS)
        self._driver: StreamDriver | None = None
        self._erasure_lock: threading.Lock = threading.Lock()

    def _run_erasure_step(self, erasure: Erasure) -> ChangeSet:
        with self._lock:
            entry = self._make_entry(command=encode_command(erasure), reply_address=b"caller")
            driver, self._driver = self._get_driver(), None  # as in `_process_entries`
            for change_set in driver.process_entries([entry]):
                self._store.commit(change_set)
            self._driver = driver
            return change_set

    def _get_driver(self) -> StreamDriver:
        if not self._driver:
            driver = StreamDriver(self._name, open_store(self._store), self._signing_key)
            for change_set in driver.migrate_card_data():
                self._store.commit(change_set)
            self._driver = driver
        return self._driver

    def _make_entry(self, **fields: Any) -> InputEntry:
        now_ms = int(self._store.get_time_ms())
        return InputEntry(b"%d-%d" % (now_ms, next(self._entry_numbers)), now_ms, **fields)

    def _send_message(self, fields: dict[str, Any]) -> list[Prediction | None]:
        """Process one message, and return its prediction if it is an event. Raise if it is rejected."""
        validate_message(message := build_message(fields))
        with self._lock:
            entries = [self._make_entry(data=msgspec.json.encode(message), reply_address=b"caller")]
            if self._get_driver().get_next_tick_time() <= entries[0].arrival_time:
                entries.insert(0, self._make_entry())  # only one tick, which bounds the caller's wait
            replies = self._process_entries(entries)
        for reply in replies:
            _raise_if_rejected(reply)
        return [reply.prediction for reply in replies]

    def _run_command(self, command: Command) -> Document:
        with self._lock:
            entry = self._make_entry(command=encode_command(command), reply_address=b"caller")
            (reply,) = self._process_entries([entry])
        _raise_if_rejected(reply)
        return reply.result or {}

    def _encode_input(self, batch: Any, columns: dict[str, str]) -> tuple[list[str], EncodedEntries]:
        def validate_times(times: Any) -> dict[int, str]:
            return find_invalid_times(times, int(self._store.get_time_ms()))

        schema = self._get_driver().learner_set.schema
        if hasattr(batch, "columns"):
            frame_batch = convert_frame_to_batch(batch, **columns)
            return frame_batch.ids, encode_batch(frame_batch, schema, validate_times)
        if columns:
            raise MessageError(f"`{min(columns)}` names a column, so `batch` must be a frame")
        messages = list(map(build_message, [batch] if isinstance(batch, Mapping) else batch))
        return [str(message.id) for message in messages], encode_messages(messages, schema, validate_times)

    def _fire_timers(self) -> None:
        """Send the ticks that an idle worker would have sent by now."""
        now_ms = self._store.get_time_ms()
        while self._get_driver().get_next_tick_time() <= now_ms:
            self._process_entries([self._make_entry()])

    def _process_entries(self, entries: list[InputEntry]) -> list[Reply]:
        driver, replies = self._get_driver(), list[Reply]()
        self._driver = None  # so that the next call reloads the last commit, if this one is interrupted
        driver.discard_partial_entry()
        for change_set in driver.process_entries(entries):
            self._store.commit(change_set)
            self._rejections += change_set.rejections
            replies += [reply for _, reply in change_set.replies]
        self._driver = driver
        return replies


def get_signing_key(secret: str | None = None) -> bytes:
    secret = secret or os.environ.get(_SIGNING_KEY_VARIABLE)
    return secret.encode() if secret else _PROCESS_KEY


def _raise_if_rejected(reply: Reply) -> None:
    if reply.conflict or reply.rejection:
        raise Conflict(reply.conflict) if reply.conflict else MessageError(reply.rejection)


def _convert_to_document(value: Any) -> Document:
    document: Document = msgspec.to_builtins(value)
    return document
