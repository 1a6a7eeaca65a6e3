"""Alembic's entry point. It migrates the connection that `upgrade_schema` gives it."""

from alembic import context

if __name__ == "env_py":  # the name under which Alembic runs this file
    context.configure(**context.config.attributes)
    context.run_migrations()
