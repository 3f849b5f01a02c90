"""The table `checkpoints`: what is written, and when it is deleted."""

import contextlib

import pytest
from sqlalchemy import update

from randsat_ray.store import writer as writer_module
from randsat_ray.store.checkpoints import list_checkpoints, load_checkpoint
from randsat_ray.store.database import Database
from randsat_ray.store.registration import SweepRegistration
from randsat_ray.store.tables import methods
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.store.writer import Writer
from randsat_ray.sweep.accumulator import Chunk
from randsat_ray.sweep.reader import read_sweep
from support import CancelAfterBatches, FakePool, make_coin_study, query_store, run_in_process

UNFINISHED_INDEX = 10**6  # no test computes this sample
SEARCH = {
    "experiment": "toy.step",
    "method": "instances",
    "k": 3,
    "d": {"between": [1, 3]},
    "n": 100,
    "level": 0.5,
    "stderr": 0.05,
}


@contextlib.contextmanager
def open_writer(db):
    """Yield the database and a writer for a sweep whose points have the rows 1 and 2 in a new store."""
    sweep = read_sweep({"study": [make_coin_study(d=[1, 2], samples=10)]})
    with Database(DatabaseUrl.from_argument(db)) as database:
        registration = SweepRegistration(database, sweep, is_shard=False)
        registration.replace_requests(sweep.requests)
        with contextlib.closing(Writer(database, registration.sweep_row, sweep)) as writer:
            yield database, writer


def read_checkpoints(database):
    def read_all(connection):
        keys = list_checkpoints(connection, range(1, 100))
        return {key: load_checkpoint(connection, *key) for key in keys}

    return database.run_transaction(read_all)


def add_checkpoint_to_every_point(db, sample_index=UNFINISHED_INDEX):
    with Database(DatabaseUrl.from_argument(db)) as database:
        sweep = read_sweep({"study": [make_coin_study()]})
        with contextlib.closing(Writer(database, 1, sweep)) as writer:
            for point in query_store(db, "SELECT id FROM points"):
                writer.add_checkpoint(point["id"], sample_index, b"state")


def read_checkpointed_degrees(db):
    rows = query_store(db, "SELECT d FROM checkpoints JOIN points ON points.id = checkpoints.point")
    return sorted(row["d"] for row in rows)


def test_newer_checkpoint_replaces_older(db):
    with open_writer(db) as (database, writer):
        for key, data in [((1, 0), b"first"), ((1, 0), b"second"), ((1, 7), b""), ((2, 0), b"\0\xff")]:
            writer.add_checkpoint(*key, data)
        writer.flush()
        assert read_checkpoints(database) == {(1, 0): b"second", (1, 7): b"", (2, 0): b"\0\xff"}
        writer.add_checkpoint(1, 0, b"third")
        writer.flush()
        assert read_checkpoints(database)[1, 0] == b"third"
        assert database.run_transaction(lambda connection: list_checkpoints(connection, [2])) == {(2, 0)}
        assert database.run_transaction(lambda connection: load_checkpoint(connection, 2, 1)) is None


def test_buffered_checkpoints_count_towards_the_buffer_limit(monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_BUFFER_BYTES", 100)
    with open_writer("a.db") as (database, writer):

        def add_while_locked(connection):
            writer.add_checkpoint(1, 0, bytes(60))
            assert not writer.is_buffer_full
            writer.add_checkpoint(2, 0, bytes(60))
            assert writer.is_buffer_full

        database.run_transaction(add_while_locked)
        for _ in range(5):
            writer.add_checkpoint(1, 0, bytes(60))
        writer.flush()
        assert not writer.is_buffer_full


def test_chunk_deletes_only_the_checkpoints_that_it_covers(db):
    with open_writer(db) as (database, writer):
        for key in [(1, 2), (1, 3), (1, 4), (1, 5), (2, 3)]:
            writer.add_checkpoint(*key, b"state")
        writer.flush()
        writer.add_results([(1, Chunk(3, 2, 0.0, b"records"))], [])
        writer.flush()
        assert read_checkpoints(database).keys() == {(1, 2), (1, 5), (2, 3)}
        writer.add_checkpoint(1, 4, b"from a second driver")
        writer.flush()
        assert read_checkpoints(database).keys() == {(1, 2), (1, 5), (2, 3)}


def test_registration_deletes_checkpoints_of_points_that_no_sweep_requests(db):
    run_in_process(db, make_coin_study(d=[1, 2, 3], samples=1))
    run_in_process(db, make_coin_study(d=2, samples=1), name="other")
    add_checkpoint_to_every_point(db)
    run_in_process(db, make_coin_study(d=1, samples=1))
    assert read_checkpointed_degrees(db) == [1, 2]


def test_registration_deletes_checkpoints_of_outdated_methods(db):
    run_in_process(db, make_coin_study(samples=1))
    add_checkpoint_to_every_point(db)
    with Database(DatabaseUrl.from_argument(db)) as database:
        database.run_transaction(
            lambda connection: connection.execute(update(methods).values(is_outdated=True))
        )
    run_in_process(db, make_coin_study(method="theory"), name="other")
    assert read_checkpointed_degrees(db) == []


def test_registration_keeps_checkpoints_of_other_shards(db):
    run_in_process(db, make_coin_study(d=[1, 2, 3, 4, 5], samples=1))
    add_checkpoint_to_every_point(db)
    run_in_process(db, make_coin_study(d=[1, 2, 3, 4], samples=2), shard="0/2")
    run_in_process(db, make_coin_study(method="theory"), name="other")
    assert read_checkpointed_degrees(db) == [1, 2, 3, 4]


@pytest.mark.parametrize("is_sharded", [False, True])
def test_registration_keeps_checkpoints_of_probes_until_their_search_is_done(db, is_sharded):
    pool = FakePool()
    run_in_process(db, threshold=[SEARCH], pool=pool, cancellation=CancelAfterBatches(pool, 1))
    add_checkpoint_to_every_point(db)
    degrees = read_checkpointed_degrees(db)
    assert degrees

    # This unlists the probes, as happens before the search is replayed.
    sweep = read_sweep({"threshold": [SEARCH | {"stderr": 0.04}]})
    with Database(DatabaseUrl.from_argument(db)) as database:
        SweepRegistration(database, sweep, is_sharded).replace_requests({})
    run_in_process(db, make_coin_study(method="theory"), name="other")
    assert read_checkpointed_degrees(db) == degrees

    run_in_process(db, make_coin_study(samples=1))
    assert read_checkpointed_degrees(db) == []


def test_merge_copies_no_checkpoints_and_deletes_completed_ones(db, cli):
    run_in_process(db, make_coin_study(d=[1, 2], samples=1))
    add_checkpoint_to_every_point(db, sample_index=3)
    run_in_process("source.db", make_coin_study(d=[2, 3], samples=5), name="other")
    add_checkpoint_to_every_point("source.db")
    cli("merge", "source.db", "--db", db)
    assert read_checkpointed_degrees(db) == [1]
