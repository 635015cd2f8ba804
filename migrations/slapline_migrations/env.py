"""Alembic's entry point. `slapline.store.schema` passes the connection."""

from alembic import context

from slapline.store.tables.base import Base

context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
with context.begin_transaction():
    context.run_migrations()
