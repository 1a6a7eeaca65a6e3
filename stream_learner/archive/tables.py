"""The SQL tables. A change here needs a migration in `migrations/sql/versions`."""

from typing import Any

import sqlalchemy as sa

FEATURE_PARTS = tuple(f"features_{index}" for index in range(8))
EVENT_PARTS = ("headers", "details", "feature_types", *FEATURE_PARTS)
MESSAGE_PARTS = ("headers", "details", "commands")

metadata = sa.MetaData()


def _make_integers(*names: str, primary_key: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.BigInteger, nullable=False, primary_key=primary_key) for name in names]


def _make_blobs(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.LargeBinary, nullable=False) for name in names]


def _make_fragment_table(name: str, parts: tuple[str, ...]) -> sa.Table:
    """A row holds some or all of one block's rows, as an encrypted blob for each of `parts`."""
    summary = ("row_count", "first_time", "last_time", "first_received_at")
    return sa.Table(
        name,
        metadata,
        *_make_integers("stream_id", "block", *summary),
        *_make_blobs(*parts),
        sa.Index(f"{name}_by_block", "stream_id", "block", *summary),
    )


streams = sa.Table(
    "archive_streams",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("uid", sa.Text, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("progress", sa.LargeBinary),  # NULL once the stream is deleted
)
spec_versions = sa.Table(
    "archive_spec_versions",
    metadata,
    *_make_integers("stream_id", "version", primary_key=True),
    *_make_blobs("record"),
)
events = _make_fragment_table("archive_events", EVENT_PARTS)
messages = _make_fragment_table("archive_messages", MESSAGE_PARTS)
block_keys = sa.Table(
    "archive_block_keys",
    metadata,
    *_make_integers("stream_id", "kind", "block", primary_key=True),
    *_make_blobs("secret"),
)
label_states = sa.Table(
    "archive_label_states",
    metadata,
    *_make_integers("stream_id", "block", primary_key=True),
    *_make_blobs("states"),
)
postings = sa.Table(
    "archive_postings",
    metadata,
    *_make_integers("stream_id", "kind", "node", "posting_count"),
    *_make_blobs("run"),
    sa.Index("archive_postings_by_node", "stream_id", "kind", "node", "posting_count"),
)
reviews = sa.Table(
    "archive_reviews",
    metadata,
    *_make_integers("stream_id", "position", primary_key=True),
    *_make_integers("received_at"),
    sa.Column("value", sa.Double, nullable=False),
    sa.Index("archive_reviews_by_value", "stream_id", "value", "position"),
)
erasures = sa.Table(
    "archive_erasures",
    metadata,
    *_make_integers("stream_id", primary_key=True),
    sa.Column("token", sa.Text, primary_key=True),
    *_make_integers("event_count"),
    sa.Column("is_purged", sa.Boolean, nullable=False, default=False),
)
