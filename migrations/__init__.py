"""Alembic migrations. They declare their own tables and never import the current schema."""
