"""The state of the monitoring step. Nothing else writes it, except a spec change."""

from collections.abc import Collection

from msgspec import Struct, field

from stream_learner.features.values import FeatureName
from stream_learner.state.bit_window import SlidingBitWindow


class MissingFeature(Struct, omit_defaults=True):
    """A feature that the spec reads, and that no event has had from `first_event` on."""

    first_event: int = field(name="first_event")  # a sequence number
    was_seen: bool = field(name="was_seen")


class MonitoringState(Struct, omit_defaults=True):
    messages: int = field(default=0, name="messages")  # includes rejected messages, but not ticks or specs
    last_message_time: int | None = field(default=None, name="last_message_time")  # by arrival
    rejected: int = field(default=0, name="rejected")
    unmatched: int = field(default=0, name="unmatched")
    too_late: int = field(default=0, name="too_late")
    lost_positives: int = field(default=0, name="lost_positives")  # unmatched or too late
    last_lost_label_time: int | None = field(default=None, name="last_lost_label_time")
    history_stride: int = field(default=50, name="history_stride")
    recent_flags: SlidingBitWindow = field(default_factory=SlidingBitWindow, name="recent_flags")
    recent_rejections: SlidingBitWindow = field(default_factory=SlidingBitWindow, name="recent_rejections")
    missing_features: dict[FeatureName, MissingFeature] = field(default_factory=dict, name="missing_features")

    def replace_features(
        self, old_names: Collection[FeatureName], new_names: Collection[FeatureName], events: int
    ) -> None:
        """Monitor `new_names`. A new feature is missing until one of the next events has it."""
        kept = {name: missing for name, missing in self.missing_features.items() if name in new_names}
        added = {name: MissingFeature(events, was_seen=False) for name in new_names if name not in old_names}
        self.missing_features = kept | added
