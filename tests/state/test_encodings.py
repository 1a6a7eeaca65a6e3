"""Pins the stored encodings of format 3.

After renaming an identifier, update only its uses here. Changing an expected literal needs a new format and a
migration, unless it adds a field that has a default.
"""

import struct
from compression import zstd

import msgspec
import numpy as np
import pytest

from stream_learner.engine.journal import encode_journal_chunk
from stream_learner.engine.snapshots import LearnerSnapshot
from stream_learner.features.rows import FeatureRows
from stream_learner.messages import message
from stream_learner.pipeline.fingerprints import compute_fingerprints
from stream_learner.pipeline.label_gate import BLOCK
from stream_learner.pipeline.prediction import EARLIER_BATCH, LearnerInputs
from stream_learner.pipeline.review_selection import TOP_RISK
from stream_learner.state.bit_window import SlidingBitWindow
from stream_learner.state.decision_state import DecisionState, RuleStats
from stream_learner.state.history import HistoryPoint, LearnerPoint
from stream_learner.state.join_state import (
    EnforcementState,
    EventCounters,
    JoinState,
    LabelGateState,
    QueueOffset,
    TimerOffsets,
    Watermark,
)
from stream_learner.state.monitoring_state import MissingFeature, MonitoringState
from stream_learner.state.records import (
    HEADER,
    RECORD_MARK,
    Decision,
    DecisionDetails,
    FeatureRetention,
    RecordStatus,
    encode_records,
)
from stream_learner.state.score_state import (
    SERVED_UID,
    BoundSnapshot,
    LearnerComparison,
    LearnerCounters,
    ScoreState,
    StreamCosts,
    WeightedOutcomes,
)
from stream_learner.state.spec_versions import SpecVersionState
from stream_learner.state.store import Table
from stream_learner.state.stream_state import STATE_FIELDS, AppliedSpec, InputPosition, SpecState, StreamState
from stream_learner.state.timers import encode_timers
from tests.support.engine import EngineHarness
from tests.support.specs import ALWAYS_FALSE, make_spec

# The values within a struct are distinct, so that exchanging two stored names fails the test.
LEARNER_COUNTERS = LearnerCounters(
    uid=1,
    kind="winnow",
    expert_count=2,
    has_costs=True,
    bounds=BoundSnapshot(
        bound=1.5,
        restarts=2,
        best_expert="a > 0",
        best_expert_loss=3,
        classical_bound=4.5,
        tight_bound=5.5,
        dissent=6.5,
        comparator_loss=7,
    ),
    labelled=3,
    positives=4,
    false_positives=5,
    false_negatives=6,
    cost=7,
    always_negative=8,
    late_flips=9,
    learnt=10,
    error_count=11,
    last_error="error",
    quarantine_reason="reason",
    recent_mistakes=SlidingBitWindow(bits=b"\x01", item_count=12),
    served_excess=13,
    bounds_stream_costs=True,
    mistake_costs={1: [14.5]},
    positive_costs=[15.5],
    flip_costs=[16.5],
    served_with_costs=17,
)
STATE = StreamState(
    position=InputPosition(entry_count=1, message_offset=2),
    spec=SpecState(
        served_learner="main",
        advisers=["adviser"],
        has_amount=True,
        enforced=False,
        version=1,
        next_uid=2,
        feature_types={"a": "number", "c": "category"},
        applied_specs=[AppliedSpec(entry_id="1-0", watermark=1, event_count=2, labelled_count=3)],
        retired_rules=b"retired",
    ),
    max_record_bytes=100,
    join=JoinState(
        watermark=Watermark(
            time_ms=1,
            uses_arrival_time=True,
            timer_offset_ms=2,
            timer_debt=3,
            has_target=True,
            target_ms=4,
            jump_votes=5,
            jump_time_ms=6,
            jump_uses_arrival_time=True,
            jump_arrival_time=7,
            last_vote_ms=8,
            last_vote_uses_arrival_time=True,
            jump_origin_ms=9,
            support=10,
            rewind_votes=11,
        ),
        timers=TimerOffsets(
            chunk_count=1,
            expiry=QueueOffset(chunk=2, item=3),
            settle=QueueOffset(chunk=4, item=5),
            is_flushing=True,
        ),
        gate=LabelGateState(last_expired_event=1, first_block=2, first_page=3, consecutive_delays=4),
        counters=EventCounters(
            events=1,
            duplicates=2,
            corrected=3,
            dropped=4,
            expired=5,
            unlearnt=6,
            early_labels=7,
            maturing=8,
            delayed=9,
            maturing_positives=10,
            flagged_maturing_positives=11,
            latest_event_ms=12,
            verdicts=13,
            overturned=14,
            late_positives=15,
        ),
        enforcement=EnforcementState(
            open_block_risk=1,
            open_block_positives=2,
            is_enforced=True,
            next_check_ms=3,
        ),
        event_lateness=[5, 6],
        migrated_events=1,
        erased_pending=2,
        label_delays=[[1, 2], [3, 4]],
    ),
    decisions=DecisionState(
        flagged=1,
        reviewed=2,
        held_out=3,
        last_prediction_time=4,
        serving_uids=[5],
        review_credit=6.5,
        top_risks=b"\x07",
        risk_source="model",
        cost_means=[[8.5, 9.0]],
    ),
    rules={
        "ban": RuleStats(
            uid=1,
            action="block",
            mode="earned",
            version=9,
            fired=2,
            correct=3,
            incorrect=4,
            changed=5,
            changed_correct=6,
            changed_incorrect=7,
            positive_cents=8,
            fired_positive_cents=9,
            fired_negative_cents=10,
            disagreements=[True, False],
        )
    },
    scores=ScoreState(
        labelled=1,
        positives=2,
        learnt=3,
        last_learn_time=4,
        served_mistakes=5,
        served_false_negatives=6,
        overrides=7,
        reviewed_labelled=8,
        reviewed_positives=9,
        mistake_lines=10,
        retired_bound=11.5,
        history_stride=12,
        learners={"main": LEARNER_COUNTERS},
        comparisons={1: {2: LearnerComparison(labelled=3, loss=4, baseline_loss=5)}},
        outcomes={
            SERVED_UID: WeightedOutcomes(
                true_positives=1,
                false_negatives=2,
                false_positives=3,
                missed_cents=4,
                blocked_cents=5,
                reviewed_positive_cents=6,
                reviewed_negative_cents=7,
            )
        },
        negative_risks=[13],
        positive_risks=[14],
        costs=StreamCosts(
            served_uid=1,
            served=[2.5],
            always_negative=[3.5],
            overrides=[4.5],
            retired_flips=[5.5],
            retired_bound=6.5,
            positive_bins={7: [8.5]},
            negative_bins={9: [10.5]},
        ),
    ),
    monitoring=MonitoringState(
        messages=1,
        last_message_time=2,
        rejected=3,
        unmatched=4,
        too_late=5,
        lost_positives=6,
        last_lost_label_time=7,
        history_stride=8,
        recent_flags=SlidingBitWindow(bits=b"\x02", item_count=9),
        recent_rejections=SlidingBitWindow(bits=b"\x03", item_count=10),
        missing_features={"a": MissingFeature(first_event=11, was_seen=True)},
    ),
)
STORED_LEARNER_COUNTERS = {
    "uid": 1,
    "kind": "winnow",
    "experts": 2,
    "has_costs": True,
    "bounds": {
        "bound": 1.5,
        "restarts": 2,
        "best_expert": "a > 0",
        "best_expert_loss": 3,
        "classical_bound": 4.5,
        "tight_bound": 5.5,
        "dissent": 6.5,
        "comparator_loss": 7,
    },
    "labelled": 3,
    "positives": 4,
    "false_positives": 5,
    "false_negatives": 6,
    "cost": 7,
    "always_negative": 8,
    "late_flips": 9,
    "learnt": 10,
    "errors": 11,
    "last_error": "error",
    "quarantine_reason": "reason",
    "recent_mistakes": {"bits": b"\x01", "items": 12},
    "served_excess": 13,
    "bounds_stream_costs": True,
    "mistake_costs": {1: [14.5]},
    "positive_costs": [15.5],
    "flip_costs": [16.5],
    "served_with_costs": 17,
}
STORED_STATE = {
    "input_position": {"entries": 1, "message_offset": 2},
    "spec_state": {
        "served_learner": "main",
        "advisers": ["adviser"],
        "has_amount": True,
        "enforced": False,
        "version": 1,
        "next_uid": 2,
        "feature_types": {"a": "number", "c": "category"},
        "applied_specs": [{"entry_id": "1-0", "watermark": 1, "events": 2, "labelled": 3}],
        "retired_rules": b"retired",
    },
    "max_record_bytes": 100,
    "join_state": {
        "watermark": {
            "time": 1,
            "uses_arrival_time": True,
            "timer_offset": 2,
            "timer_debt": 3,
            "has_target": True,
            "target": 4,
            "jump_votes": 5,
            "jump_time": 6,
            "jump_uses_arrival_time": True,
            "jump_arrival_time": 7,
            "last_vote": 8,
            "last_vote_uses_arrival_time": True,
            "jump_origin": 9,
            "support": 10,
            "rewind_votes": 11,
        },
        "timers": {
            "chunks": 1,
            "expiry": {"chunk": 2, "item": 3},
            "settle": {"chunk": 4, "item": 5},
            "flushing": True,
        },
        "gate": {"last_expired_event": 1, "first_block": 2, "first_page": 3, "consecutive_delays": 4},
        "counters": {
            "events": 1,
            "duplicates": 2,
            "corrected": 3,
            "dropped": 4,
            "expired": 5,
            "unlearnt": 6,
            "early_labels": 7,
            "maturing": 8,
            "delayed": 9,
            "maturing_positives": 10,
            "flagged_maturing_positives": 11,
            "latest_event": 12,
            "verdicts": 13,
            "overturned": 14,
            "late_positives": 15,
        },
        "enforcement": {
            "open_block_risk": 1,
            "open_block_positives": 2,
            "enforced": True,
            "next_check": 3,
        },
        "event_lateness": [5, 6],
        "migrated_events": 1,
        "erased_pending": 2,
        "label_delays": [[1, 2], [3, 4]],
    },
    "decision_state": {
        "flagged": 1,
        "reviewed": 2,
        "held_out": 3,
        "last_prediction_time": 4,
        "serving_uids": [5],
        "review_credit": 6.5,
        "top_risks": b"\x07",
        "risk_source": "model",
        "cost_means": [[8.5, 9.0]],
    },
    "rule_stats": {
        "ban": {
            "uid": 1,
            "action": "block",
            "mode": "earned",
            "version": 9,
            "fired": 2,
            "correct": 3,
            "incorrect": 4,
            "changed": 5,
            "changed_correct": 6,
            "changed_incorrect": 7,
            "positive_cents": 8,
            "fired_positive_cents": 9,
            "fired_negative_cents": 10,
            "disagreements": [True, False],
        }
    },
    "score_state": {
        "labelled": 1,
        "positives": 2,
        "learnt": 3,
        "last_learn_time": 4,
        "served_mistakes": 5,
        "served_false_negatives": 6,
        "overrides": 7,
        "reviewed_labelled": 8,
        "reviewed_positives": 9,
        "mistake_lines": 10,
        "retired_bound": 11.5,
        "history_stride": 12,
        "learners": {"main": STORED_LEARNER_COUNTERS},
        "comparisons": {1: {2: {"labelled": 3, "loss": 4, "baseline_loss": 5}}},
        "outcomes": {
            -1: {
                "true_positives": 1,
                "false_negatives": 2,
                "false_positives": 3,
                "missed_cents": 4,
                "blocked_cents": 5,
                "reviewed_positive_cents": 6,
                "reviewed_negative_cents": 7,
            }
        },
        "negative_risks": [13],
        "positive_risks": [14],
        "costs": {
            "served_uid": 1,
            "served": [2.5],
            "always_negative": [3.5],
            "overrides": [4.5],
            "retired_flips": [5.5],
            "retired_bound": 6.5,
            "positive_bins": {7: [8.5]},
            "negative_bins": {9: [10.5]},
        },
    },
    "monitoring_state": {
        "messages": 1,
        "last_message_time": 2,
        "rejected": 3,
        "unmatched": 4,
        "too_late": 5,
        "lost_positives": 6,
        "last_lost_label_time": 7,
        "history_stride": 8,
        "recent_flags": {"bits": b"\x02", "items": 9},
        "recent_rejections": {"bits": b"\x03", "items": 10},
        "missing_features": {"a": {"first_event": 11, "was_seen": True}},
    },
}


def decode_table(values):
    return {key: msgspec.msgpack.decode(value) for key, value in values.items()}


def encode_struct(dtype, **fields):
    item = np.zeros(1, dtype)
    assert fields.keys() == set(dtype.names)
    for name, value in fields.items():
        item[name] = value
    return item.tobytes()


def find_default_fields(value):
    """Yield the name of each field within `value` that has its default."""
    if isinstance(value, msgspec.Struct):
        for field in msgspec.structs.fields(value):
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            if getattr(value, field.name) == default:
                yield f"{type(value).__name__}.{field.name}"
            yield from find_default_fields(getattr(value, field.name))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_default_fields(item)


def test_example_state_sets_every_field():
    assert list(find_default_fields(STATE)) == []


def test_stream_state_encoding():
    assert decode_table(STATE.encode()) == STORED_STATE
    assert StreamState.decode([msgspec.msgpack.encode(STORED_STATE[name]) for name in STATE_FIELDS]) == STATE


def test_omitted_fields_decode_to_fixed_defaults():
    """A field that has its default is not stored, so the defaults are part of the format."""
    stored = {name: {} for name in STATE_FIELDS} | {
        "max_record_bytes": 0,
        "rule_stats": {"ban": {"uid": 1, "action": "block"}},
    }
    state = StreamState.decode([msgspec.msgpack.encode(stored[name]) for name in STATE_FIELDS])
    assert state.join.watermark.time_ms == -(2**63)
    assert state.join.label_delays == [[], []]
    assert state.rules["ban"].mode == "on"
    assert (state.scores.retired_bound, state.scores.history_stride) == (0, 1)
    assert state.monitoring.history_stride == 50


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            DecisionDetails(reasons=["ban"], fired_rules=[1, 2], changing_rules=[2], learner_flagged=True),
            [["ban"], [1, 2], [2], True, False, False],
        ),
        (DecisionDetails(reasons=[], is_override=True), [[], [], [], False, True, False]),
        (DecisionDetails(reasons=[], is_decided_by_rule=True), [[], [], [], False, False, True]),
        (
            SpecVersionState(
                learner_uids={"model": 1, "main": 2},
                served_learner="main",
                record_count=3,
                rule_uids=[4],
                risk_learner="model",
                amount_feature="amount",
                holdout=0.25,
                has_costs=True,
            ),
            [{"model": 1, "main": 2}, "main", 3, [4], "model", "amount", 0.25, True],
        ),
        (
            HistoryPoint(
                labelled=1,
                time=2,
                learners={
                    3: LearnerPoint(
                        loss=4,
                        classical_bound=5.5,
                        bound=6.5,
                        best_expert=7,
                        always_negative=8,
                        restarts=9,
                        mistakes=10,
                        best_loss=11,
                        late_flips=12,
                        cost=12.5,
                    )
                },
                learnt=13,
                served_mistakes=14,
                overrides=15,
                served_cost=16.5,
                served_cost_bound=17.5,
                always_negative_cost=18.5,
                override_cost=19.5,
            ),
            [1, 2, {3: [4, 5.5, 6.5, 7, 8, 9, 10, 11, 12, 12.5]}, 13, 14, 15, 16.5, 17.5, 18.5, 19.5],
        ),
        (
            LearnerSnapshot(state=b"state", signature=b"signature", failure="reason"),
            [b"state", b"signature", "reason"],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_array_encoding(value, expected):
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(value)) == expected
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(expected), type=type(value)) == value


def test_record_encoding():
    header = encode_struct(
        HEADER,
        status=RecordStatus.LABELLED,
        retention=FeatureRetention.DISCARDED,
        label=message.NULL_LABEL,
        revision=0x10,
        window_start=0x11,
        mark=RECORD_MARK,
        flags=message.VERDICT | message.BLOCKED,
        event_time=0x17,
        received_at=0x12,
        labelled_at=0x13,
        sequence_number=-1,
        fingerprint=0x0102030405060708,
        spec_version=0x14,
        prediction=True,
        decision=Decision.HELD_OUT,
        has_details=False,
        score=0.5,
        risk=0x15,
        votes=0x16,
        numeric_count=0,  # `encode_records` sets it
    )
    rows = FeatureRows(["a", "b"], np.array([[1.0, -2.0]]), [{"c": "x"}])
    expected_parts = [
        "83 03 1700000000000000",  # mark, flags, event time
        "06 02 03",  # status, retention, label
        "10000000",  # revision
        "1100000000000000 1200000000000000 1300000000000000",  # window start, receipt, label time
        "ffffffffffffffff",  # sequence number
        "0807060504030201",  # fingerprint
        "14000000",  # spec version
        "01 04 00",  # prediction, decision, whether it has details
        "000000000000e03f",  # score
        "15000000 16000000",  # risk, votes
        "0200",  # number of numeric features
        "000000000000f03f 00000000000000c0",  # numeric features
        "81 a163 a178",  # other features, as a MessagePack map
    ]
    assert encode_records(np.frombuffer(header, HEADER), rows) == [bytes.fromhex("".join(expected_parts))]


def test_record_header_codes():
    assert {status: status.value for status in RecordStatus} == {
        RecordStatus.ABSENT: 0,
        RecordStatus.EARLY_LABEL: 1,
        RecordStatus.PENDING: 2,
        RecordStatus.MATURING: 3,
        RecordStatus.DELAYED: 4,
        RecordStatus.SETTLED: 5,
        RecordStatus.LABELLED: 6,
        RecordStatus.DROPPED: 7,
        RecordStatus.EXPIRED: 8,
        RecordStatus.ASSUMED_NEGATIVE: 9,
    }
    assert {retention: retention.value for retention in FeatureRetention} == {
        FeatureRetention.WHILE_OPEN: 0,
        FeatureRetention.PERMANENT: 1,
        FeatureRetention.DISCARDED: 2,
    }
    assert {decision: decision.value for decision in Decision} == {
        Decision.ALLOW: 0,
        Decision.REVIEW: 1,
        Decision.BLOCK: 2,
        Decision.ENFORCED_BLOCK: 3,
        Decision.HELD_OUT: 4,
    }
    assert (message.NEGATIVE, message.POSITIVE, message.NO_LABEL, message.NULL_LABEL) == (0, 1, 2, 3)


def test_fingerprint_value():
    rows = FeatureRows(["a"], np.array([[1.5]]), [{"c": "x", "flag": True, "count": 3}])
    assert compute_fingerprints(rows).tolist() == [17748971384187101669]


def test_timer_chunk_encoding():
    chunk = encode_timers(["a", "b", "c"], np.array([10, 10, 20]))
    assert msgspec.msgpack.decode(chunk) == [[10, 10, 20], [1, 1, 1], ["a", "b", "c"]]
    full_chunk = encode_timers(["a"] * 64, np.arange(10, 74))
    assert msgspec.msgpack.decode(zstd.decompress(full_chunk)) == [[10] + [1] * 63, ["a"] * 64]


def test_journal_chunk_encoding():
    rows = FeatureRows(["a"], np.array([[1.0], [2.0], [3.0]]), [{"c": "x"}, {"c": "y"}, {}])
    inputs = LearnerInputs(
        ids=["first", "unlabelled", "last"],
        rows=rows,
        matrix=rows.numeric_values,
        labels=np.array([message.POSITIVE, message.NO_LABEL, message.NEGATIVE], np.uint8),
        predicted_at_step=np.full(3, EARLIER_BATCH),
        stored_votes=np.array([[True, True, False], [False, True, False]]),
        participation=np.array([[True, True, True], [False, True, True]]),
        sequence_numbers=np.array([7, 8, 9]),
        weights=np.array([1.0, 1.0, 4.0]),
    )
    assert msgspec.msgpack.decode(encode_journal_chunk(inputs, np.array([0, 2]))) == [
        ["first", "last"],
        [2, ["a"], struct.pack("<2d", 1, 3), [{"c": "x"}, {}]],
        b"\x01\x00",  # labels
        b"\x01\x00\x00\x00",  # votes, by learner and step
        b"\x01\x01\x00\x01",  # participation, by learner and step
        struct.pack("<2q", 7, 9),
        struct.pack("<2d", 1, 4),
    ]


def test_gate_block_and_top_risk_encodings():
    assert encode_struct(BLOCK, preceding_labels=0x0203, own_labels=4, has_recent_labels=True) == b"\3\2\4\1"
    assert encode_struct(TOP_RISK, rank=1, expires_at=2) == struct.pack("<2q", 1, 2)


def test_table_names():
    assert {table: table.value for table in Table} == {
        Table.STATE: "state",
        Table.RECORDS: "events",
        Table.RECORD_PAGES: "records",
        Table.TIMERS: "deadlines",
        Table.HISTORY: "history",
        Table.JOURNAL: "journal",
        Table.SPEC_VERSIONS: "epochs",
        Table.GATE_BLOCKS: "periods",
        Table.DELAYED_LABELS: "held",
        Table.PROFILES: "profiles",
        Table.PROFILE_EXPIRIES: "idle",
        Table.DECISION_DETAILS: "notes",
        Table.DECISION_HISTORY: "traffic",
        Table.SUBMITTED_SPECS: "specs",
        Table.LISTS: "lists",
    }


def test_state_fields_and_decision_history_of_a_running_stream():
    rules = [
        {"name": "ban", "when": "a == 0", "then": "block"},
        {"name": "check", "when": "a < 3", "then": "review"},
    ]
    harness = EngineHarness(make_spec([ALWAYS_FALSE], rules=rules))
    tables = harness.send(*({"id": index, "x": {"a": index}} for index in range(50)), after=7).store.tables
    checkpoint_fields = {"chunks", "snapshot", "snapshot_parts", "snapshot_side"}
    expected_fields = {"format", "spec", "given", "experts", *checkpoint_fields, *STORED_STATE}
    assert tables[Table.STATE].keys() == expected_fields
    assert tables[Table.STATE]["format"] == b"3"
    assert decode_table(tables[Table.DECISION_HISTORY]) == {"50": [50, 7, 1, 2]}
