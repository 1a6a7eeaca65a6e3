"""Filters the options of a Redis URL, which is often shared with other programs."""

from urllib.parse import parse_qsl, urlencode

from stream_learner.errors import InvalidInput

_FORWARDED_OPTIONS = (
    *("db", "username", "password", "client_name"),
    *("health_check_interval", "socket_connect_timeout", "socket_keepalive"),
)
# This package depends on its own settings for the reply format, the read timeout and retries.
_IGNORED_OPTIONS = (
    *("protocol", "decode_responses", "legacy_responses", "encoding", "encoding_errors"),
    *("socket_timeout", "retry_on_timeout", "retry_on_error", "max_connections"),
)


def filter_url_options(url: str) -> str:
    """Return `url` without the ignored options. Raise InvalidInput if an option is unknown."""
    address, _, query = url.partition("?")
    options = [(name, value) for name, value in parse_qsl(query) if name not in _IGNORED_OPTIONS]
    if not all(name in _FORWARDED_OPTIONS or name.startswith("ssl_") for name, _ in options):
        raise make_url_error()
    return f"{address}?{urlencode(options)}"


def make_url_error() -> InvalidInput:
    """The message omits the URL, because any part of a malformed URL can be a password."""
    return InvalidInput(
        "the Redis URL must look like redis://[:password@]host:port, rediss://... or unix://..., with "
        "special characters in the password percent-encoded. Its options may be "
        f"{', '.join(_FORWARDED_OPTIONS)} and, for rediss://, redis-py's ssl_*"
    )
