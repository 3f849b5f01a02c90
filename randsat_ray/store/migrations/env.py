"""Alembic runs this file, inside the transaction that `schema.run_migrations` was given."""

from alembic import context

from randsat_ray.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
