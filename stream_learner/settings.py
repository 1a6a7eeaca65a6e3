"""The service's settings. Each is also an environment variable, such as STREAM_LEARNER_LEASE_SECONDS."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, SettingsConfigDict

from stream_learner.archive.urls import validate_archive_url
from stream_learner.client.archive_location import get_default_data_dir, make_local_archive_url
from stream_learner.client.base import DEFAULT_MAX_BACKLOG
from stream_learner.durations import parse_duration_ms
from stream_learner.errors import InvalidInput

ENV_PREFIX = "STREAM_LEARNER_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    redis_url: str | None = Field(None, repr=False)
    archive_url: str | None = Field(None, repr=False)
    data_dir: Path = Field(default_factory=get_default_data_dir)
    redis_maxmemory: str | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    health_port: int | None = Field(None, ge=0, le=65535)
    token: SecretStr | None = None
    read_token: SecretStr | None = None
    review_token: SecretStr | None = None
    hash_key: SecretStr | None = None
    signing_key: SecretStr | None = None
    notice: str | None = None
    lease_seconds: float = Field(10, ge=0.5, le=3600)
    predict_timeout: float = Field(1, gt=0, le=600)
    max_backlog: int = Field(DEFAULT_MAX_BACKLOG, gt=0)
    max_outbox_bytes: int = Field(256_000_000, gt=0)
    keep_archive: str = "400d"
    keep_predictions: str = "24h"
    keep_mistakes: int = Field(1_000_000, gt=0)
    keep_rejected: int = Field(1_000_000, gt=0)
    keep_rejected_bytes: int = Field(32_000_000, gt=0)

    @field_validator("port", "health_port", mode="before")
    @classmethod
    def _ignore_service_link(cls, value: object) -> object:
        """Kubernetes sets STREAM_LEARNER_PORT to tcp://... if a Service is named stream-learner."""
        if str(value).startswith("tcp://"):
            raise PydanticUseDefault
        return value

    @field_validator("keep_predictions", "keep_archive")
    @classmethod
    def _validate_duration(cls, text: str) -> str:
        parse_duration_ms(text)
        return text

    @field_validator("archive_url")
    @classmethod
    def _validate_archive_url(cls, url: str | None) -> str | None:
        if url is not None:
            validate_archive_url(url)
        return url

    @field_validator("redis_maxmemory")
    @classmethod
    def _validate_memory_size(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"[0-9]+[kmg]?b?", text, re.IGNORECASE):
            raise ValueError(f"expected an integer size such as 512mb or 4gb, or 0 for none, got {text!r}")
        return text

    def get_local_archive_url(self) -> str:
        """Return the URL of the SQLite archive that `serve` keeps in the data directory."""
        return make_local_archive_url(self.data_dir)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Read the environment. Each of `flags` that is not None overrides its variable."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            detail = error.errors()[0]
            raise InvalidInput(f"{ENV_PREFIX}{str(detail['loc'][0]).upper()}: {detail['msg']}") from None
