import sqlite3
import zlib
from contextlib import closing

import numpy as np
import pytest

import randsat_ray
from randsat_ray.declaration import catalogue
from randsat_ray.store.tables import metadata
from support import FakePool, make_coin_study, query_store, read_rows, run_in_process

SWEEP = [
    make_coin_study(method=["theory", "instances"], d=[0, 1, 2, 3], samples=30),
    make_coin_study(d=9, until={"quantity": "height", "stderr": 0.1}),
    {"experiment": "toy.ramp", "d": [1, 2], "theta": [0.1, 0.5, 0.9], "samples": 40},
    {"experiment": "sat.entropy", "method": "theory", "k": 3, "d": 2},
    {"experiment": "xorsat.thresholds", "k": 3},
]


def dump_tables(db):
    return {table: sorted(map(str, query_store(db, f"SELECT * FROM {table}"))) for table in metadata.tables}


def scale_first_height(path, factor):
    layout = catalogue.find_experiment("toy.coin").methods["instances"].record_dtype
    with closing(sqlite3.connect(path)) as connection, connection:
        (packed,) = connection.execute("SELECT records FROM chunks WHERE first_index = 0").fetchone()
        records = np.frombuffer(zlib.decompress(packed), layout).copy()
        records["height"]["value"][0] *= factor
        connection.execute(
            "UPDATE chunks SET records = ? WHERE first_index = 0", [zlib.compress(records.tobytes())]
        )
        connection.execute("UPDATE estimates SET value = -1")


def test_merge_of_shards_equals_unsharded_run_and_is_idempotent(db, cli):
    run_in_process("unsharded.db", *SWEEP)
    for shard_index in range(3):
        run_in_process(f"{shard_index}.db", *SWEEP, shard=f"{shard_index}/3")
    cli("merge", "0.db", "1.db", "--db", db)
    assert query_store(db, "SELECT points_left FROM progress")[0]["points_left"] > 0
    cli("merge", "2.db", "--db", db)
    merged_tables = dump_tables(db)
    assert "0 new samples" in cli("merge", "1.db", "--db", db).err
    assert dump_tables(db) == merged_tables
    for view in ("results", "stored_results", "agreement", "thresholds", "histograms"):
        assert read_rows(db, view) == read_rows("unsharded.db", view)
    assert run_in_process(db, *SWEEP).sample_count == 0
    cli("merge", db, "--db", "back.db")
    assert read_rows("back.db") == read_rows("unsharded.db")


def test_shards_are_disjoint_and_do_not_split_curves():
    for shard_index in range(3):
        run_in_process(f"{shard_index}.db", *SWEEP, shard=f"{shard_index}/3")
    shard_rows = [
        query_store(f"{shard_index}.db", "SELECT DISTINCT point_id, experiment, d FROM results")
        for shard_index in range(3)
    ]
    identifiers = [row["point_id"] for rows in shard_rows for row in rows]
    assert len(identifiers) == len(set(identifiers)) == 17
    for rows in shard_rows:
        degrees = [row["d"] for row in rows if row["experiment"] == "toy.ramp"]
        assert all(degrees.count(d) == 3 for d in degrees)


def test_shards_can_write_to_one_store(db):
    run_in_process("unsharded.db", *SWEEP)
    for shard_index in range(2):
        run_in_process(db, *SWEEP, shard=f"{shard_index}/2")
    assert read_rows(db) == read_rows("unsharded.db")


def test_empty_shard_is_done():
    assert run_in_process("a.db", make_coin_study(samples=2), shard="1/2", pool=FakePool()).outcome == "done"


def test_merge_keeps_newer_version_of_sweep(cli):
    run_in_process("old.db", make_coin_study(d=[1, 2], samples=10))
    run_in_process("new.db", make_coin_study(d=[2, 3], samples=25))
    assert "differs" in cli("merge", "new.db", "old.db", "new.db", "--db=old.db").err
    assert read_rows("old.db") == read_rows("new.db")
    assert {row["d"] for row in read_rows("old.db", "stored_results")} == {1, 2, 3}


@pytest.mark.parametrize(("factor", "is_reported"), [(1 + 1e-15, False), (1.01, True)])
def test_merge_keeps_destination_samples_on_conflict(db, cli, factor, is_reported):
    run_in_process(db, make_coin_study(samples=10))
    run_in_process("unsharded.db", make_coin_study(samples=30))
    run_in_process("other.db", make_coin_study(samples=30))
    scale_first_height("other.db", factor)
    message = cli("merge", "other.db", "--db", db).err
    point_id = read_rows(db)[0]["point_id"]
    assert (f"point {point_id} differs in 1 sample" in message) == is_reported
    assert read_rows(db) == read_rows("unsharded.db")
    assert randsat_ray.samples(point_id, db).equals(randsat_ray.samples(point_id, "unsharded.db"))


@pytest.mark.parametrize("stores", [("0.db", "1.db"), ("one.db", "one.db")])
def test_shards_of_edited_sweep_drop_old_requests(cli, stores):
    edited = make_coin_study(d=[0.5, 1, 2, 3, 4], samples=20)
    for study in (make_coin_study(d=[1, 2, 3, 4], samples=40), edited):
        for shard_index, store in enumerate(stores):
            run_in_process(store, study, shard=f"{shard_index}/2")
            assert query_store(store, "SELECT points_left FROM progress")[0]["points_left"] or shard_index
    cli("merge", *stores, "--db=all.db")
    run_in_process("unsharded.db", edited)
    assert read_rows("all.db") == read_rows("unsharded.db")
