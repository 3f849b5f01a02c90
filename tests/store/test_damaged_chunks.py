"""A flipped bit in a stored chunk is reported with its point, and the samples are recomputed."""

import sqlite3
from contextlib import closing
from pathlib import Path

from support import make_coin_study, query_store, read_rows, run_in_process

SWEEP = Path(__file__).with_name("released") / "sweep.toml"


def flip_bit_in_first_chunks(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        for row, packed in connection.execute(
            "SELECT rowid, records FROM chunks WHERE first_index = 0"
        ).fetchall():
            damaged = bytearray(packed)
            damaged[-2] ^= 4
            connection.execute("UPDATE chunks SET records = ? WHERE rowid = ?", (damaged, row))


def create_damaged_store(path):
    run_in_process(path, make_coin_study(samples=50))
    flip_bit_in_first_chunks(path)
    return query_store(path, "SELECT point_id FROM points")[0]["point_id"]


def test_run_replaces_damaged_chunk(capsys):
    point_id = create_damaged_store("a.db")
    for path in ("a.db", "intact.db"):
        run_in_process(path, make_coin_study(samples=80))
    assert f"point {point_id} are damaged" in capsys.readouterr().err
    assert read_rows("a.db") == read_rows("intact.db")
    run_in_process("a.db", make_coin_study(samples=90))
    assert "damaged" not in capsys.readouterr().err


def test_search_replaces_damaged_chunks():
    run_in_process("a.db", SWEEP)
    flip_bit_in_first_chunks("a.db")
    Path("tighter.toml").write_text(SWEEP.read_text().replace("stderr = 0.05", "stderr = 0.02"))
    for path in ("a.db", "intact.db"):
        run_in_process(path, Path("tighter.toml"))
    assert read_rows("a.db", "thresholds") == read_rows("intact.db", "thresholds")


def test_samples_command_recomputes_damaged_chunk(cli):
    point_id = create_damaged_store("a.db")
    run_in_process("intact.db", make_coin_study(samples=50))
    output = cli("samples", point_id, "--db=a.db")
    assert point_id in output.err
    assert output.out == cli("samples", point_id, "--db=intact.db").out


def test_merge_leaves_damaged_chunk_to_the_next_run(cli):
    point_id = create_damaged_store("a.db")
    assert point_id in cli("merge", "a.db", "--db=merged.db").err
    assert {row["status"] for row in read_rows("merged.db")} == {"partial"}
    for path in ("merged.db", "intact.db"):
        run_in_process(path, make_coin_study(samples=50))
    assert read_rows("merged.db") == read_rows("intact.db")
