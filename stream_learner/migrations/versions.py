"""The version number of stored data: Redis keys and pickled estimators."""

from stream_learner.errors import StateError

FORMAT_VERSION = 3


def check_format_version(stored: bytes | None) -> None:
    """Raise StateError if a stream's `format` field is from a newer release."""
    if stored is not None and not (stored.isdigit() and int(stored) <= FORMAT_VERSION):
        raise StateError(
            f"this stream is stored in format {stored[:20].decode(errors='replace')}, and this release reads "
            f"formats up to {FORMAT_VERSION}: upgrade stream-learner"
        )


def accepts_binary_entries(stored: bytes | None) -> bool:
    """Whether the worker that wrote a stream's `format` field can read binary input entries."""
    return stored != b"1"


def make_corruption_error(cause: Exception) -> StateError:
    return StateError(f"the stored state is corrupt ({cause}): restore Redis from a backup")
