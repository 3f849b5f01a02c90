"""Recognizing a store, and migrating its schema to the latest revision."""

import re
from pathlib import Path

from sqlalchemy import Connection, inspect

from randsat_ray.errors import InputError
from randsat_ray.store.url import DatabaseUrl

VERSION_TABLE = "randsat_version"
PUBLIC_VIEWS = ("results", "thresholds", "agreement", "stored_results", "histograms", "progress", "failures")
MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")

# Read from the file names, because importing Alembic would slow every command.
REVISIONS = sorted(path.name.partition("_")[0] for path in MIGRATIONS_DIRECTORY.glob("versions/[0-9]*.py"))

# Administrators install extensions such as pg_stat_statements into every new database.
_EXTENSION_RELATIONS = """
    SELECT relname FROM pg_class JOIN pg_depend ON objid = pg_class.oid
    WHERE classid = 'pg_class'::regclass AND deptype = 'e'
"""
_SQLITE_VIEWS_AND_TRIGGERS = """
    SELECT type, name, sql FROM sqlite_master WHERE type IN ('view', 'trigger') ORDER BY type DESC, rowid
"""


def read_revision(connection: Connection, url: DatabaseUrl) -> str | None:
    """Return the schema revision of a store, or None for an empty database.

    Raises:
        InputError: The database belongs to another program, or to a newer version of randsat.
    """
    inspector = inspect(connection)
    names = inspector.get_table_names() + inspector.get_view_names()
    if VERSION_TABLE not in names and connection.dialect.name == "postgresql":
        extension_names = set(connection.exec_driver_sql(_EXTENSION_RELATIONS).scalars())
        names = [name for name in names if name not in extension_names]
    if not names:
        return None
    if VERSION_TABLE not in names:
        raise InputError(
            f"{url} is another program's database (it has '{names[0]}'), and was not modified. "
            "Give --db a new file or an empty database."
        )
    revision: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if revision not in REVISIONS:
        raise InputError(f"{url} was written by a newer randsat (schema {revision}). Upgrade to open it.")
    return revision


def upgrade_schema(connection: Connection, url: DatabaseUrl) -> None:
    """Apply pending migrations and rebuild the views, keeping users' own. Raises as `read_revision` does."""
    if read_revision(connection, url) == REVISIONS[-1]:
        return
    views = read_view_definitions()
    if connection.dialect.name == "postgresql":
        # Grants and users' views survive only if a view is replaced, which may only append columns.
        statements = [statement.replace("CREATE", "CREATE OR REPLACE", 1) for statement in views.values()]
    else:
        # SQLite refuses to rename a column while any view or trigger refers to a view that is missing.
        dependents = connection.exec_driver_sql(_SQLITE_VIEWS_AND_TRIGGERS).all()
        for dependent in reversed(dependents):
            quoted_name = connection.dialect.identifier_preparer.quote_identifier(dependent.name)
            connection.exec_driver_sql(f"DROP {dependent.type} {quoted_name}")
        statements = [*views.values(), *(row.sql for row in dependents if row.name not in views)]
    run_migrations(connection, REVISIONS[-1])
    for statement in statements:
        connection.exec_driver_sql(statement)


def run_migrations(connection: Connection, revision: str) -> None:
    """Migrate the tables, but not the views, up to `revision`."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(config, revision)


def read_view_definitions() -> dict[str, str]:
    """Return the CREATE VIEW statement of each view in views.sql, by name and in order of dependency."""
    text = Path(__file__).with_name("views.sql").read_text(encoding="utf-8")
    return {match[1]: match[0] for match in re.finditer(r"CREATE VIEW (\w+) AS[^;]*", text)}
