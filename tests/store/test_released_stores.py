"""Every store format that was released opens without loss. Run this file to add the current format."""

import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData, create_engine, insert, select

import randsat_ray
from randsat_ray.store import schema
from randsat_ray.store.engines import create_write_engine
from randsat_ray.store.url import DatabaseUrl
from support import ROOT, TOYS, query_store, run_in_process

RELEASED_DIRECTORY = Path(__file__).with_name("released")


def read_contents(db):
    views = {view: query_store(db, f"SELECT * FROM {view}") for view in schema.PUBLIC_VIEWS}
    points = sorted({row["point_id"] for row in views["stored_results"]})
    samples = {point: randsat_ray.samples(point, db).to_csv(index=False) for point in points}
    return {"views": views, "samples": samples}


def assert_contents_match(actual, expected, views):
    """A later format may add columns, but changes no value."""
    assert actual["samples"] == expected["samples"]
    for view in views:
        expected_rows = expected["views"][view]
        actual_rows = [{name: row[name] for name in expected_rows[0]} for row in actual["views"][view]]
        assert sorted(map(repr, actual_rows)) == sorted(map(repr, expected_rows)), view


@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_released_store_opens_and_is_reused(cli, revision):
    expected = json.loads((RELEASED_DIRECTORY / f"{revision}.json").read_text())
    shutil.copy(RELEASED_DIRECTORY / f"{revision}.sqlite", "randsat.db")
    assert_contents_match(read_contents("randsat.db"), expected, expected["views"])
    assert cli("plot", "released").out
    # A run estimates the intervals again, from the stored samples.
    columns = "point_id, quantity, value, samples, status"
    query = f"SELECT {columns} FROM stored_results WHERE experiment = 'toy.gamma' ORDER BY 1, 2"
    before = query_store("randsat.db", query)
    run_in_process("randsat.db", RELEASED_DIRECTORY / "sweep.toml")
    assert query_store("randsat.db", query) == before


@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_released_store_can_be_merged(cli, db, revision):
    shutil.copy(RELEASED_DIRECTORY / f"{revision}.sqlite", "old.db")
    cli("merge", "old.db", "--db", db)
    expected = json.loads((RELEASED_DIRECTORY / f"{revision}.json").read_text())
    assert_contents_match(read_contents(db), expected, ["results", "thresholds", "histograms"])


def test_store_of_built_in_experiments_opens_and_merges(cli, db):
    expected = json.loads(gzip.decompress((RELEASED_DIRECTORY / "0001-experiments.json.gz").read_bytes()))
    shutil.copy(RELEASED_DIRECTORY / "0001-experiments.sqlite", "old.db")
    assert_contents_match(read_contents("old.db"), expected, expected["views"])
    cli("merge", "old.db", "--db", db)
    assert_contents_match(read_contents(db), expected, ["results", "thresholds", "histograms"])


def test_read_only_store_opens_and_stays_unchanged(monkeypatch):
    shutil.copy(RELEASED_DIRECTORY / "0001.sqlite", "archive.db")
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)  # root ignores file modes
    expected = json.loads((RELEASED_DIRECTORY / "0001.json").read_text())
    assert_contents_match(read_contents("archive.db"), expected, expected["views"])
    assert Path("archive.db").read_bytes() == (RELEASED_DIRECTORY / "0001.sqlite").read_bytes()


def create_postgresql_store_0001(url, sqlite_path=None):
    """Create a store of format 0001 with the rows of `sqlite_path`, if given, and a user's view `mine`."""
    with closing(sqlite3.connect(f"file:{RELEASED_DIRECTORY / '0001.sqlite'}?mode=ro", uri=True)) as released:
        views = [sql for (sql,) in released.execute("SELECT sql FROM sqlite_master WHERE type = 'view'")]
    engine = create_write_engine(DatabaseUrl.from_argument(url))
    with engine.begin() as connection:
        schema.run_migrations(connection, "0001")
        if sqlite_path:
            copy_tables(sqlite_path, connection)
        for statement in [*views, "CREATE VIEW mine AS SELECT value FROM results"]:
            connection.exec_driver_sql(statement)
    engine.dispose()


def copy_tables(sqlite_path, connection):
    source_engine = create_engine(f"sqlite:///file:{sqlite_path}?mode=ro&uri=true")
    source_metadata, metadata = MetaData(), MetaData()
    source_metadata.reflect(source_engine)
    metadata.reflect(connection)
    with source_engine.connect() as source:
        for table in metadata.sorted_tables:
            rows = source.execute(select(source_metadata.tables[table.name])).mappings().all()
            if rows and table.name != schema.VERSION_TABLE:
                connection.execute(insert(table), rows)
            if "id" in table.c:
                connection.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', MAX(id)) FROM {table.name}")
    source_engine.dispose()


def test_migration_on_postgresql_keeps_a_users_view(postgres):
    url = postgres.create_database()
    create_postgresql_store_0001(url)
    run_in_process(url, {"experiment": "xorsat.thresholds", "k": 3})
    assert len(query_store(url, "SELECT * FROM mine")) == 3


def test_migration_on_postgresql_keeps_all_rows_and_the_privileges_of_roles(cli, postgres):
    # The server already has the roles.
    lines = (ROOT / "db/roles.sql").read_text().splitlines()
    script = "\n".join(line for line in lines if not line.startswith("CREATE ROLE"))
    postgres.run_psql("-v", "database=migrated", input=script)
    writer_url, reader_url = (postgres.get_url("migrated", role) for role in ("writer", "reader"))
    create_postgresql_store_0001(writer_url, RELEASED_DIRECTORY / "0001.sqlite")
    assert "write permission" in cli("status", "--db", reader_url, expect=2).err
    cli("status", "--db", writer_url)
    expected = json.loads((RELEASED_DIRECTORY / "0001.json").read_text())
    # `progress` has a timestamp, which only SQLite returns as text.
    assert_contents_match(read_contents(reader_url), expected, expected["views"].keys() - {"progress"})
    assert len(query_store(reader_url, "SELECT * FROM mine")) == len(expected["views"]["results"])
    assert query_store(reader_url, "SELECT * FROM checkpoints") == []
    cli("merge", reader_url, "--db=copy.db")
    assert run_in_process(writer_url, RELEASED_DIRECTORY / "sweep.toml").done_count > 0


def test_migration_on_sqlite_keeps_a_users_views_and_triggers():
    shutil.copy(RELEASED_DIRECTORY / "0001.sqlite", "old.db")
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript("""
            CREATE VIEW "my ""view" AS SELECT value FROM results;
            CREATE TABLE notes (result_count);
            CREATE TRIGGER count_results AFTER INSERT ON runs
            BEGIN INSERT INTO notes SELECT COUNT(*) FROM "my ""view"; END;
        """)
    result_count = len(query_store("old.db", "SELECT * FROM results"))
    assert len(query_store("old.db", 'SELECT * FROM "my ""view"')) == result_count > 0
    run_in_process("old.db", {"experiment": "xorsat.thresholds", "k": 3}, name="other")
    assert query_store("old.db", "SELECT * FROM notes") == [{"result_count": result_count + 3}]


WRONG_RESULTS = [
    "experiment = 'sat.entropy' AND quantity = 'entropy' AND alpha = 4.55",
    "quantity = 'second_moment' AND alpha = 3.65",
    "experiment = 'sat.decimation' AND quantity = 'entropy' AND alpha = 12",
    "quantity = 'rigid' AND alpha = 12",
    "method = 'theory' AND quantity = 'frozen' AND k = 4 AND theta = 0",
    "algorithm = 'complete' AND quantity = 'success' AND k = 4",
    "algorithm = 'complete' AND quantity = 'steps' AND alpha = 4.5",
]


def test_any_run_corrects_or_marks_the_wrong_values_of_format_0001(cli, db):
    shutil.copy(RELEASED_DIRECTORY / "0001-experiments.sqlite", "old.db")
    cli("merge", "old.db", "--db", db)

    def count_done(view, condition):
        (row,) = query_store(
            db, f"SELECT COUNT(*) AS count FROM {view} WHERE status = 'done' AND {condition}"
        )
        return row["count"]

    checks = [(view, condition) for view in ("results", "stored_results") for condition in WRONG_RESULTS]
    checks.append(("thresholds", "search_id IS NOT NULL"))
    assert all(count_done(*check) for check in checks)
    samples = read_contents(db)["samples"]
    run_in_process(db, {"experiment": "xorsat.thresholds", "k": 3}, name="unrelated")
    assert [check for check in checks if count_done(*check)] == []
    assert read_contents(db)["samples"] == samples
    assert count_done("results", "quantity = 'rs_entropy' AND alpha = 4.55 AND method = 'theory'") == 1
    assert (
        count_done("results", "quantity = 'locked' AND alpha = 0.77 AND theta = 0 AND ci_high > 0.005") == 1
    )
    for view in ("results", "stored_results", "thresholds", "agreement", "histograms"):
        assert query_store(db, f"SELECT * FROM {view} WHERE (status = 'done') <> (reason IS NULL)") == []


if __name__ == "__main__":
    store = RELEASED_DIRECTORY / f"{schema.REVISIONS[-1]}.sqlite"
    store.touch(exist_ok=False)
    randsat_ray.load(TOYS)
    run_in_process(store, RELEASED_DIRECTORY / "sweep.toml")
    store.with_suffix(".json").write_text(json.dumps(read_contents(store)) + "\n")
