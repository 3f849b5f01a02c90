"""Common database configurations: a connection pooler, extensions, timeouts, an old SQLite."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import psycopg
import pytest

from postgres import PGBOUNCER
from randsat_ray.errors import RandsatError
from randsat_ray.store.database import Database
from randsat_ray.store.engines import WRITE_LOCK_KEY
from randsat_ray.store.url import DatabaseUrl
from support import ROOT, make_coin_study, read_rows, run_in_process

SWEEP = Path(__file__).with_name("released") / "sweep.toml"
OLD_SQLITE = os.environ.get("OLD_SQLITE_LIBRARY")


def run_as_superuser(postgres, url, statement):
    database = url.rpartition("/")[2]
    postgres.run_psql("-d", database, "-c", statement.format(database=database))


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed (Debian: apt-get install pgbouncer)")
def test_sweep_runs_through_pgbouncer_in_transaction_mode(cli, postgres):
    run_in_process("direct.db", SWEEP)
    with postgres.start_pgbouncer(postgres.create_database()) as url:
        for _ in range(2):
            run_in_process(url, SWEEP)
            assert "released" in cli("sql", "SELECT sweep FROM progress", "--db", url).out
        assert read_rows(url) == read_rows("direct.db")
        assert "multiple commands" in cli("sql", "COMMIT; DELETE FROM runs", "--db", url, expect=2).err


def test_database_with_only_an_extension_becomes_a_store(postgres):
    url = postgres.create_database()
    run_as_superuser(postgres, url, "CREATE EXTENSION pg_stat_statements")
    assert run_in_process(url, make_coin_study(samples=2)).outcome == "done"


def test_statement_timeout_is_reported_unless_it_ends_a_lock_wait(postgres):
    url = postgres.create_database()
    run_in_process(url, make_coin_study(samples=2))
    run_as_superuser(postgres, url, "ALTER DATABASE {database} SET statement_timeout = '300ms'")
    with Database(DatabaseUrl.from_argument(url)) as database, psycopg.connect(url) as other_writer:
        with pytest.raises(RandsatError, match="statement timeout"):
            database.run_transaction(lambda connection: connection.exec_driver_sql("SELECT pg_sleep(5)"))
        other_writer.execute(f"SELECT pg_advisory_xact_lock({WRITE_LOCK_KEY})")
        threading.Timer(1.5, other_writer.commit).start()
        assert database.run_transaction(lambda connection: "written") == "written"


OLD_SQLITE_SCRIPT = """
import sqlite3, sys
from pathlib import Path
import randsat_ray, support
from randsat_ray.cli import app

assert sqlite3.sqlite_version_info < (3, 27)
connect = sqlite3.connect

def connect_with_default_limit(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)  # a build may have raised it
    return connection

sqlite3.connect = connect_with_default_limit
randsat_ray.load(support.TOYS)
for samples in (1, 2):
    support.run_in_process("large.db", support.make_coin_study(d=list(range(1500)), samples=samples))
    app(["merge", "large.db", "--db=merged.db"], standalone_mode=False)
support.run_in_process("old.db", Path(sys.argv[1]))
queries = [["sql", path] for path in sys.argv[2:]]
for command in [["status"], ["thresholds"], ["report", "released"], *queries]:
    app([*command, "--db=old.db"], standalone_mode=False)
app(["merge", "old.db", "--db=merged.db"], standalone_mode=False)
"""


@pytest.mark.skipif(not OLD_SQLITE, reason="set OLD_SQLITE_LIBRARY to a libsqlite3.so of version 3.26")
def test_sweep_and_queries_run_on_sqlite_3_26():
    # The interpreter's own library supplies two symbols that the old one lacks, and that are never called.
    own_libraries = {
        mapping.path for mapping in psutil.Process().memory_maps() if "libsqlite3" in mapping.path
    }
    environment = os.environ | {
        "LD_PRELOAD": " ".join([OLD_SQLITE, *own_libraries]),
        "PYTHONPATH": str(ROOT / "tests"),
    }
    queries = (ROOT / "db/queries").glob("*.sql")
    subprocess.run([sys.executable, "-c", OLD_SQLITE_SCRIPT, SWEEP, *queries], env=environment, check=True)
    run_in_process("new.db", SWEEP)
    assert read_rows("old.db") == read_rows("new.db")
