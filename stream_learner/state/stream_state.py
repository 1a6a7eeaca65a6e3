"""A stream's counters. Each part has one writer, and is stored in its own field of Table.STATE."""

from collections.abc import Container, Sequence
from typing import Self

import msgspec
from msgspec import Struct, field

from stream_learner.features.values import FeatureName, FeatureType
from stream_learner.state.decision_state import DecisionState, RuleStats
from stream_learner.state.join_state import JoinState
from stream_learner.state.monitoring_state import MonitoringState
from stream_learner.state.score_state import ScoreState

MAX_SPEC_HISTORY = 20


class InputPosition(Struct):
    entry_count: int = field(default=0, name="entries")  # completely processed
    message_offset: int = field(default=0, name="message_offset")  # within the next entry


class AppliedSpec(Struct):
    """The position in the stream at which a spec took effect."""

    entry_id: str = field(name="entry_id")
    watermark: int | None = field(name="watermark")
    event_count: int = field(name="events")
    labelled_count: int = field(name="labelled")


class SpecState(Struct):
    """What readers of the state need to know about the spec in force."""

    served_learner: str = field(default="", name="served_learner")
    advisers: list[str] = field(default_factory=list, name="advisers")  # of the served learner
    has_amount: bool = field(default=False, name="has_amount")
    enforced: bool | None = field(default=None, name="enforced")  # None for "auto"
    version: int = field(default=0, name="version")
    next_uid: int = field(default=0, name="next_uid")
    feature_types: dict[FeatureName, FeatureType] = field(
        default_factory=dict, name="feature_types"
    )  # only grows
    applied_specs: list[AppliedSpec] = field(default_factory=list, name="applied_specs")
    # RetiredRules, newest first. They stay encoded, because every commit encodes this struct.
    retired_rules: bytes = field(default=b"", name="retired_rules")

    @property
    def numeric_features(self) -> list[FeatureName]:
        return [name for name, feature_type in self.feature_types.items() if feature_type == "number"]

    def allocate_uid(self) -> int:
        self.next_uid += 1
        return self.next_uid - 1


class StreamState(Struct):
    position: InputPosition = field(default_factory=InputPosition, name="input_position")
    spec: SpecState = field(default_factory=SpecState, name="spec_state")
    max_record_bytes: int = field(default=0, name="max_record_bytes")
    join: JoinState = field(default_factory=JoinState, name="join_state")
    decisions: DecisionState = field(default_factory=DecisionState, name="decision_state")
    rules: dict[str, RuleStats] = field(default_factory=dict, name="rule_stats")
    scores: ScoreState = field(default_factory=ScoreState, name="score_state")
    monitoring: MonitoringState = field(default_factory=MonitoringState, name="monitoring_state")

    def encode(self, omitted_fields: Container[str] = ()) -> dict[str, bytes]:
        parts = zip(STATE_FIELDS, msgspec.structs.astuple(self), strict=True)
        return {name: _encode_part(part) for name, part in parts if name not in omitted_fields}

    @classmethod
    def decode(cls, values: Sequence[bytes | None]) -> Self:
        """Decode the values of STATE_FIELDS."""
        return cls(*(decode(value or b"") for decode, value in zip(_DECODERS, values, strict=True)))


STATE_FIELDS = [part.encode_name for part in msgspec.structs.fields(StreamState)]
_DECODERS = [msgspec.msgpack.Decoder(part.type).decode for part in msgspec.structs.fields(StreamState)]
_encode_part = msgspec.msgpack.Encoder().encode
