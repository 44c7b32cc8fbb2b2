"""This brings a store up to the current format. A revision's id is the number of the format that it makes."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection


def upgrade(connection: Connection) -> None:
    """Migrates within the caller's transaction, so that a failure or a kill leaves the store as it was."""
    if connection.dialect.name == "postgresql":
        # A role's limits are meant for its everyday statements, and would fail every attempt on a large store.
        connection.exec_driver_sql(
            "SELECT set_config(name, '0', true) FROM pg_settings "
            "WHERE name IN ('statement_timeout', 'transaction_timeout')"
        )
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
