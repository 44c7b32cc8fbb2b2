"""Alembic runs this file for `upgrade`."""

from alembic import context

from kueue_gc.history.store.tables import FORMAT_TABLE

if hasattr(context, "config"):  # The context has no config when this file is merely imported.
    context.configure(connection=context.config.attributes["connection"], version_table=FORMAT_TABLE)
    context.run_migrations()
