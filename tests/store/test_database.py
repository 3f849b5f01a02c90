import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import generate
from postgres import PASSWORD
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.store import schema, writer
from randsat_ray.store.database import Database
from randsat_ray.store.tables import metadata
from randsat_ray.store.url import DatabaseUrl
from support import (
    ROOT,
    TOYS,
    FakePool,
    make_coin_study,
    query_store,
    read_rows,
    run_in_process,
    wait_until,
    write_sweep,
)

READ_COMMANDS = [["status"], ["sql", "SELECT 1"], ["thresholds"], ["plot", "sweep"], ["samples", "0"]]


def execute_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_migrations_match_table_metadata(db):
    def find_differences(connection):
        options = {"version_table": schema.VERSION_TABLE}
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    with Database(DatabaseUrl.from_argument(db)) as database:
        assert database.run_transaction(find_differences) == []


@pytest.mark.parametrize("name", generate.DIALECT_BY_FILE_NAME)
def test_generated_schema_is_up_to_date(name):
    assert (ROOT / "db" / name).read_text() == generate.format_schema(generate.DIALECT_BY_FILE_NAME[name]), (
        "run db/generate.py"
    )


@pytest.mark.parametrize("name", ["empty.db", "a b?c#d%20é.db"])
def test_empty_file_becomes_store(name):
    Path(name).touch()
    assert run_in_process(name, make_coin_study(samples=2)).outcome == "done"
    assert [path.name for path in Path().iterdir()] == [name]
    with closing(sqlite3.connect(name)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


@pytest.mark.parametrize("command", [["run", "s.toml"], ["plan", "s.toml"], *READ_COMMANDS])
@pytest.mark.parametrize(
    ("kind", "expected_message"),
    [("newer", "newer randsat"), ("foreign", "another program's"), ("text", "not a database")],
)
def test_incompatible_database_is_rejected_and_not_modified(cli, command, kind, expected_message):
    write_sweep("s.toml", make_coin_study())
    if kind == "newer":
        run_in_process("x.db", make_coin_study(samples=1))
        execute_script("x.db", "UPDATE randsat_version SET version_num = '9999'")
    elif kind == "foreign":
        execute_script("x.db", "CREATE TABLE alembic_version (version_num); CREATE TABLE points (x)")
    else:
        Path("x.db").write_text("my notes, which are long enough to be taken for a header\n" * 9)
    before = Path("x.db").read_bytes()
    assert expected_message in cli(*command, "--db=x.db", expect=2).err
    assert Path("x.db").read_bytes() == before


@pytest.mark.parametrize("command", [*READ_COMMANDS, ["merge", "typo.db"]])
def test_missing_store_is_reported_and_not_created(cli, command):
    assert "no store at typo.db" in cli(*command, "--db=typo.db", expect=2).err
    assert not Path("typo.db").exists()


def test_method_with_changed_quantities_requires_new_version(cli):
    Path("mine.py").write_text(TOYS.read_text().replace("toy.", "mine."))
    cli("experiments", "--load=mine.py")
    run_in_process("a.db", make_coin_study(experiment="mine.coin", samples=2))
    Path("mine.py").write_text(Path("mine.py").read_text().replace('"heads"', '"tails"'))
    write_sweep("s.toml", make_coin_study(experiment="mine.coin", samples=2))
    assert "Raise the method's version" in cli("run", "s.toml", "--load=mine.py", "--db=a.db", expect=2).err


def test_foreign_postgresql_database_is_not_modified(cli, postgres):
    url = postgres.create_database()
    postgres.run_psql("-d", url.rpartition("/")[2], "-c", "CREATE TABLE invoices (x int)")
    message = cli("run", write_sweep("s.toml", make_coin_study()), "--db", url, expect=2).err
    assert "another program's" in message
    assert PASSWORD not in message
    assert "randsat_version" not in postgres.run_psql("-d", url.rpartition("/")[2], "-c", r"\dt")


def test_wrong_password_fails_without_retry_and_is_not_printed(cli, postgres):
    url = postgres.create_database().replace(PASSWORD, "hunter2")
    for command in (["run", write_sweep("s.toml", make_coin_study())], ["status"]):
        message = cli(*command, "--db", url, expect=2).err
        assert "authentication failed" in message
        assert "hunter2" not in message


def test_reader_role_can_read_but_not_write(cli, postgres):
    run_in_process(postgres.get_url("randsat"), make_coin_study(samples=3))
    reader = postgres.get_url("randsat", role="reader")
    assert read_rows(reader) == read_rows(postgres.get_url("randsat"))
    assert (
        "permission denied"
        in cli("run", write_sweep("s.toml", make_coin_study()), "--db", reader, expect=1).err
    )


def acquire_read_lock(path):
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.execute("BEGIN")
    connection.execute("SELECT * FROM results").fetchone()
    return connection


class LockingPool(FakePool):
    """Acquires a read lock on a.db when the first batch is submitted."""

    reader = None

    def submit_batch(self, *arguments):
        self.reader = self.reader or acquire_read_lock("a.db")
        super().submit_batch(*arguments)


def test_read_lock_pauses_workers_without_data_loss(monkeypatch):
    monkeypatch.setattr(writer, "MAX_BUFFER_ITEMS", 10)
    study, pool = make_coin_study(d=list(range(300)), seconds=0.004, samples=1), LockingPool()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(run_in_process, "a.db", study, pool=pool)
        wait_until(lambda: pool.reader)
        time.sleep(3)
        dispatched_count = sum(len(batch.tasks) for batch in pool.batches)
        pool.reader.close()
    assert dispatched_count < 300
    assert future.result().outcome == "done"
    assert {row["status"] for row in read_rows("a.db")} == {"done"}


def test_run_can_be_cancelled_while_store_is_locked():
    pool, cancellation = LockingPool(), CancellationToken()

    def cancel_after_lock():
        wait_until(lambda: pool.reader)
        time.sleep(1)
        cancellation.signal = 2

    threading.Thread(target=cancel_after_lock).start()
    report = run_in_process("a.db", make_coin_study(samples=5), pool=pool, cancellation=cancellation)
    pool.reader.close()
    assert (report.outcome, report.is_stored) == ("stopped", False)
    run_in_process("a.db", make_coin_study(samples=5))
    assert query_store("a.db", "SELECT samples_done FROM progress") == [{"samples_done": 5}]


def test_cancelled_run_reports_only_committed_results(monkeypatch):
    monkeypatch.setattr(writer, "MAX_BUFFER_ITEMS", 10**6)
    pool = LockingPool()

    class CancelWhenComputed(CancellationToken):
        def is_cancelled(self):
            if pool.reader and not any(pool.queues.values()):
                self.signal = signal.SIGTERM
            return super().is_cancelled()

    report = run_in_process(
        "a.db", make_coin_study(d=list(range(50)), samples=1), pool=pool, cancellation=CancelWhenComputed()
    )
    pool.reader.close()
    wait_until(lambda: all(thread.name != "randsat-writer" for thread in threading.enumerate()))
    (stored,) = query_store("a.db", "SELECT points_done, samples_done FROM progress")
    assert pool.batches
    assert (report.done_count, report.sample_count) == (stored["points_done"], stored["samples_done"])
