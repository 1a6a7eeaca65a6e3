"""Validates the URL of an archive. This module does not import SQLAlchemy."""

from stream_learner.errors import InvalidInput

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "postgresql+psycopg": "postgresql+psycopg",
}
_EXPECTED_FORMATS = "postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE"


def validate_archive_url(url: str) -> str:
    """Return `url` with its driver, or raise an InvalidInput whose message omits the password.

    >>> validate_archive_url("postgres://database/archive")
    'postgresql+psycopg://database/archive'
    """
    scheme, separator, location = url.partition("://")
    is_in_memory = scheme == "sqlite" and location in ("", "/", "/:memory:")
    if not separator or scheme not in _DRIVERS or is_in_memory:
        raise make_url_error()
    if scheme != "sqlite" and location.partition(":")[2].partition("?")[0].count("@") > 1:
        # The end of the password would be read as the host, which connection errors quote.
        raise InvalidInput(
            "the archive URL (STREAM_LEARNER_ARCHIVE_URL) must have %40 for each @ in its password"
        )
    return f"{_DRIVERS[scheme]}://{location}"


def make_url_error() -> InvalidInput:
    return InvalidInput(f"the archive URL (STREAM_LEARNER_ARCHIVE_URL) must be {_EXPECTED_FORMATS}")
