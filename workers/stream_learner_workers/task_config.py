"""The settings that a worker passes to each of its streams."""

import dataclasses
from typing import Self

from stream_learner.durations import parse_duration_ms
from stream_learner.redis_store.retention import Retention
from stream_learner.settings import Settings

REDIS_TIMEOUT_SECONDS = 5


@dataclasses.dataclass(frozen=True)
class TaskConfig:
    redis_url: str = dataclasses.field(repr=False)
    retention: Retention
    signing_key: bytes | None = dataclasses.field(repr=False)
    has_archive: bool
    max_outbox_bytes: int

    @classmethod
    def from_settings(cls, redis_url: str, settings: Settings) -> Self:
        retention = Retention(
            parse_duration_ms(settings.keep_predictions),
            settings.keep_mistakes,
            settings.keep_rejected,
            settings.keep_rejected_bytes,
        )
        signing_key = settings.signing_key.get_secret_value().encode() if settings.signing_key else None
        return cls(redis_url, retention, signing_key, bool(settings.archive_url), settings.max_outbox_bytes)
