"""The Alembic migrations of the SQL archive."""
