"""Create the archive's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# For each table: the integer columns of its primary key, its other integer columns, and its blobs.
_SUMMARY = ["stream_id", "block", "row_count", "first_time", "last_time", "first_received_at"]
_FEATURE_PARTS = [f"features_{index}" for index in range(8)]
_TABLES: dict[str, tuple[list[str], list[str], list[str]]] = {
    "archive_spec_versions": (["stream_id", "version"], [], ["record"]),
    "archive_events": ([], _SUMMARY, ["headers", "details", "feature_types", *_FEATURE_PARTS]),
    "archive_messages": ([], _SUMMARY, ["headers", "details", "commands"]),
    "archive_block_keys": (["stream_id", "kind", "block"], [], ["secret"]),
    "archive_label_states": (["stream_id", "block"], [], ["states"]),
    "archive_postings": ([], ["stream_id", "kind", "node", "posting_count"], ["run"]),
}


def upgrade() -> None:
    op.create_table(
        "archive_streams",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("uid", sa.Text, nullable=False, unique=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("progress", sa.LargeBinary),
    )
    for table, (key_names, integer_names, blob_names) in _TABLES.items():
        op.create_table(
            table,
            *(sa.Column(name, sa.BigInteger, primary_key=True) for name in key_names),
            *(sa.Column(name, sa.BigInteger, nullable=False) for name in integer_names),
            *(sa.Column(name, sa.LargeBinary, nullable=False) for name in blob_names),
        )
        if op.get_bind().dialect.name == "postgresql":
            for name in blob_names:  # do not compress a blob again, or copy samples of it to pg_statistic
                op.execute(
                    f"ALTER TABLE {table} ALTER {name} SET STORAGE EXTERNAL, ALTER {name} SET STATISTICS 0"
                )
    op.create_table(
        "archive_reviews",
        sa.Column("stream_id", sa.BigInteger, primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("received_at", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
    )
    op.create_table(
        "archive_erasures",
        sa.Column("stream_id", sa.BigInteger, primary_key=True),
        sa.Column("token", sa.Text, primary_key=True),
        sa.Column("event_count", sa.BigInteger, nullable=False),
        sa.Column("is_purged", sa.Boolean, nullable=False),
    )
    op.create_index("archive_events_by_block", "archive_events", _SUMMARY)
    op.create_index("archive_messages_by_block", "archive_messages", _SUMMARY)
    op.create_index("archive_postings_by_node", "archive_postings", _TABLES["archive_postings"][1])
    op.create_index("archive_reviews_by_value", "archive_reviews", ["stream_id", "value", "position"])
