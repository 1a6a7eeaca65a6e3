"""Reads the latest submitted spec, which can be ahead of the one in force."""

import json

import msgspec

from stream_learner.messages.outputs import Document
from stream_learner.migrations.streams import upgrade_submitted_spec
from stream_learner.spec.model import Spec, load_spec
from stream_learner.state.store import Table, TableReader


def decode_submitted_spec(stored_spec: bytes, stored_format: bytes | None) -> Document:
    return upgrade_submitted_spec(msgspec.json.decode(stored_spec, type=Document), stored_format)


def read_latest_spec(store: TableReader) -> Spec:
    submitted, submitted_format = store.get_values(Table.STATE, ["given", "given_format"])
    if submitted:
        return load_spec(decode_submitted_spec(submitted, submitted_format))
    return decode_spec(store.get_values(Table.STATE, ["spec"])[0] or b"")


def decode_spec(data: bytes | str) -> Spec:
    """Decode a spec as the state stores it. The standard library's JSON reads its infinite parameters."""
    return msgspec.convert(json.loads(data), Spec)
