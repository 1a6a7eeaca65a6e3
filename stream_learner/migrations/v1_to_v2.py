"""Converts format 1 data to format 2. The keys, codes and layouts here are those of the two formats."""

import struct
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

STATE_FIELDS = ["books", "metrics"]
_RECORD_MARK = 0x9A  # MessagePack's array of ten items, with which no later header begins
_EARLY_LABEL, _PENDING, _MATURING = range(3)
_V2_STATUSES = [1, 2, 3, 6, 7, 8, 9]  # by format 1 status
_V2_HEADER = struct.Struct("<BBBiqqqqQI?B?dIIH")
_NO_TIME = -(2**63)


class _Record(msgspec.Struct, array_like=True, gc=False):
    status: int
    window_start: int
    predicted_at: int
    checksum: int
    features: bytes
    spec_version: int
    votes: int  # bit 0 is the served prediction, and the learners' votes follow
    score: float
    label: bool | None
    labelled_at: int | None


_decode_record = msgspec.msgpack.Decoder(_Record).decode


def convert_record(stored: bytes, max_time: int) -> bytes:
    """Convert `stored` if it is in format 1. Its features all stay in the non-numeric part."""
    if stored[0] != _RECORD_MARK:
        return stored
    old = _decode_record(stored)
    header = _V2_HEADER.pack(
        _V2_STATUSES[old.status],
        int(bool(old.label)) if old.features else 2,  # retention: while open, permanent or discarded
        2 if old.labelled_at is None else 3 if old.label is None else old.label,  # 2 is no label; 3 is null
        0,  # revision
        min(old.window_start, max_time),
        min(old.predicted_at, max_time),
        _NO_TIME if old.labelled_at is None else old.labelled_at,
        -1,  # sequence number
        old.checksum,
        old.spec_version,
        old.votes & 1,
        2 * (old.votes & 1),  # decision: allow or block
        False,  # has details
        old.score,
        round(old.score * 10**9),  # risk
        old.votes >> 1,
        0,  # numeric count
    )
    return header + old.features


def matches_checksum(checksum: int, x: dict[str, Any]) -> bool:
    """Whether `x` is the event of a format 1 record, which has a CRC of its features as they were written."""
    x = {name: str(value) if type(value) is int and abs(value) >> 63 else value for name, value in x.items()}
    floats = {name: float(value) for name, value in x.items() if type(value) is int and abs(value) < 2**53}
    integers = {
        name: int(value)
        for name, value in x.items()
        if type(value) is float and value.is_integer() and abs(value) < 2**63
    }
    present = {name: value for name, value in x.items() if value not in (None, "")}
    variants = (x, x | floats, x | integers, present)
    return any(
        zlib.crc32(msgspec.msgpack.encode(variant, order="sorted")) == checksum for variant in variants
    )


def convert_spec(document: dict[str, Any]) -> dict[str, Any]:
    return document | {"mature": document.get("mature", False)}


def convert_state(fields: Mapping[str, bytes | None]) -> tuple[dict[str, Any], list[list[Any]]]:
    """Return the state as `v2_to_v3.decode_state` would, and the spec versions as arrays.

    A stream that no worker has loaded has only the field "metrics".
    """
    old = msgspec.msgpack.decode(fields["books"]) if fields["books"] else {}
    metrics = msgspec.json.decode(fields["metrics"] or b"")
    versions: list[list[Any]] = [
        [version["learners"], version["serve"], 0] for version in old.pop("epochs", ())
    ]
    versions = versions or [
        [{name: uid for uid, name in enumerate(metrics["learners"])}, metrics["serve"], 0]
    ]
    learners = {
        name: {"uid": versions[-1][0][name]}
        | old.get("tallies", {}).get(name, {})
        | _convert_learner(learner)
        for name, learner in metrics["learners"].items()
    }
    counts = old | {
        "serve": metrics["serve"],
        "learnt": old.get("labelled", 0),
        "epoch": len(versions) - 1,
        "next_uid": 1 + max(uid for version in versions for uid in version[0].values()),
        "chunks": old.get("next_deadlines", 0),
        "ending": [old.get("first_deadlines", 0), 0],
        "served_missed": min(
            learners[metrics["serve"]].get("false_negatives", 0), old.get("served_mistakes", 0)
        ),
    }
    recent = {name: [learner.get("recent", b""), learner["steps"]] for name, learner in learners.items()}
    state = {"counts": counts, "tallies": learners, "recent_errors": recent}
    if old:
        state["lateness"] = [old["lateness"]["negative"], old["lateness"]["positive"]]
    return state, versions


def _convert_learner(metrics: dict[str, Any]) -> dict[str, Any]:
    best, bound = metrics["best_expert"] or {}, metrics["classical_bound"]
    return {
        "kind": metrics["kind"],
        "experts": metrics["experts"],
        "costed": metrics["bound_on"] == "cost",
        "reading": [
            bound,
            metrics["restarts"],
            best.get("name"),
            best.get("cost", best.get("mistakes")),
            bound,
        ],
        "steps": metrics["labelled"],
    }


def set_watermark(state: dict[str, Any], cursor: bytes | None, now_ms: int) -> None:
    """Format 1 had no event time, so the watermark is the arrival time of the last processed entry."""
    counts = state["counts"]
    if counts.get("events") or counts.get("early_labels"):
        counts |= {"clock": min(int((cursor or b"0").partition(b"-")[0]), now_ms), "follows_arrivals": True}


def count_records(
    state: dict[str, Any], versions: list[list[Any]], records: Iterable[tuple[bytes, bytes]]
) -> None:
    """Add the counters that format 1 lacked. A record that is scanned twice only keeps its version longer."""
    served = state["tallies"][state["counts"]["serve"]]
    flagged = served.get("positives", 0) - served.get("false_negatives", 0) + served.get("false_positives", 0)
    maturing_positives, max_bytes = {}, 0
    for key, stored in records:
        record, max_bytes = _decode_record(stored), max(max_bytes, len(stored))
        versions[record.spec_version][2] += record.status != _EARLY_LABEL
        if record.status in (_PENDING, _MATURING):
            flagged += record.votes & 1
            if record.label:
                maturing_positives[key] = record.votes & 1
    state["counts"] |= {"flagged": flagged, "widest_record": max_bytes}
    state["counts"] |= {"reported": len(maturing_positives), "caught": sum(maturing_positives.values())}


def encode_versions(versions: list[list[Any]], *, keep_unused: bool = True) -> dict[str, bytes]:
    return {
        str(number): msgspec.msgpack.encode(version)
        for number, version in enumerate(versions)
        if keep_unused or version[2] or version is versions[-1]
    }


def convert_timers(stored: bytes, max_time: int) -> bytes:
    runs = msgspec.msgpack.decode(stored)
    start_times, run_lengths = [min(start, max_time) for start, _ in runs], [len(ids) for _, ids in runs]
    return msgspec.msgpack.encode(
        [start_times, run_lengths, [event_id for _, ids in runs for event_id in ids]]
    )


def convert_journal(stored: bytes, learner_count: int) -> bytes:
    ids, features, labels, *bit_fields = zip(*msgspec.msgpack.decode(stored), strict=True)
    rows = [len(ids), [], b"", list(map(msgspec.msgpack.decode, features))]
    shifts = np.arange(1, learner_count + 1)[:, None]
    votes, participation = ((np.array(bits) >> shifts & 1).astype(bool).tobytes() for bits in bit_fields)
    sequence_numbers, weights = np.full(len(ids), -1).tobytes(), np.ones(len(ids)).tobytes()
    return msgspec.msgpack.encode([ids, rows, bytes(labels), votes, participation, sequence_numbers, weights])
