"""Explains why Redis is unreachable or rejects writes."""

from collections.abc import Callable

from stream_learner.errors import Unavailable

# By Redis URL: returns the cause of an outage, if it is known. The private Redis has one, because it runs on
# this machine. It exits when it cannot write to disk, so its clients see only a closed connection.
outage_diagnostics: dict[str, Callable[[], str | None]] = {}


class DiagnosedOutage(Unavailable):
    """Its message names the cause and the remedy, and is not a raw connection error."""


def make_outage_error(url: str, error: str) -> Unavailable:
    if description := describe_rejected_write(error):
        return DiagnosedOutage(description)
    if (diagnose := outage_diagnostics.get(url)) and (cause := diagnose()):
        return DiagnosedOutage(f"Redis is unavailable: {cause}")
    return Unavailable(f"Redis is unavailable: {error}")


def describe_rejected_write(reply: str) -> str | None:
    """Return None unless the error `reply` reports a lack of memory or a failure to write to disk."""
    if "used memory" in reply:
        return (
            "Redis is full: it has reached `maxmemory`, and rejects new input. No stored data is lost. Raise "
            "`maxmemory` (STREAM_LEARNER_REDIS_MAXMEMORY for the Redis of `serve` or Compose), shorten a "
            "stream's `label_window`, or delete a stream"
        )
    if "MISCONF" in reply:
        detail = reply.partition("MISCONF")[2].partition(" script: ")[0].strip()
        return f"Redis cannot write to its disk, and rejects all writes. Check its disk space ({detail})"
    return None
