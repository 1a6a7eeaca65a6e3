"""The exceptions that stream-learner raises.

StreamLearnerError
├── InvalidInput        also a ValueError
│   ├── RuleError
│   ├── FeatureError
│   ├── SpecError
│   ├── MessageError
│   ├── FileError
│   └── LimitExceeded
├── NotFound
├── Conflict
│   └── VersionConflict
├── Backlogged
├── PredictionTimeout
├── StateError
├── ArchiveNotConfigured
└── StoreError
    └── Unavailable
        └── ArchiveUnavailable
"""

from collections.abc import Sequence

lazy from stream_learner.card_data.redaction import redact_text


class StreamLearnerError(Exception):
    """The base class of all stream-learner exceptions. Card data in a message is redacted."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact_text(arg) if isinstance(arg, str) else arg for arg in args))


class InvalidInput(StreamLearnerError, ValueError):
    """An invalid argument. No state was changed."""

    position: tuple[int, int] | None = None  # the start and end offsets of the error in a rule's text


class RuleError(InvalidInput):
    """A rule that is invalid in the rule language, or a pool that exceeds its size limit."""


class FeatureError(InvalidInput):
    """A value that does not match its feature's type."""


class SpecError(InvalidInput):
    """An invalid spec."""


class MessageError(InvalidInput):
    """A malformed event or label."""

    message_ids: Sequence[str] = ()  # of the rejected request, so that a lookup of each can give the reason


class FileError(InvalidInput):
    """A data file that is unreadable or ambiguous."""


class LimitExceeded(InvalidInput):
    """A request that exceeds a stated limit on its size or duration."""


class NotFound(StreamLearnerError):
    """The stream or event does not exist."""


class Conflict(StreamLearnerError):
    """A request that conflicts with the stored state."""


class VersionConflict(Conflict):
    """The spec has changed since the version that the caller expected. No state was changed."""


class Backlogged(StreamLearnerError):
    """The stream has too much unprocessed input. Nothing was stored; retry later."""


class PredictionTimeout(StreamLearnerError):
    """No prediction arrived before the timeout. The event is stored and will still be processed."""


class StateError(StreamLearnerError):
    """Stored state that this release cannot load. The state is left unchanged."""


class ArchiveNotConfigured(StreamLearnerError):
    """The operation needs the SQL archive, and no archive URL is set."""


class StoreError(StreamLearnerError):
    """Redis rejected a command, or its version or configuration is unsuitable."""


class Unavailable(StoreError):
    """Redis is temporarily unavailable. A retry with the same event ids is safe."""


class ArchiveUnavailable(Unavailable):
    """The archive's database is unreachable, locked or full. A retry is safe."""
