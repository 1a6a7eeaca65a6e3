"""Brings an archive's database to this release's schema."""

import logging
import threading
from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config
lazy from alembic.script import ScriptDirectory

from stream_learner.errors import StateError

SCHEMA_REVISION = "0001"
VERSION_TABLE = "archive_schema_version"
_alembic_lock = threading.Lock()  # Alembic keeps its context in module variables


def read_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))


def upgrade_schema(connection: sa.Connection) -> None:
    """Apply the missing migrations. The transaction of `connection` must exclude other upgrades.

    Raises StateError, and changes nothing, if a later release has migrated the database.
    """
    logging.getLogger("alembic").setLevel(logging.WARNING)
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _alembic_lock:
        known_revisions = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        if (revision := read_revision(connection)) not in (None, *known_revisions):
            raise StateError(
                f"the archive has schema {revision}, and this release supports up to {SCHEMA_REVISION}: "
                "upgrade stream-learner"
            )
        command.upgrade(config, "head")
