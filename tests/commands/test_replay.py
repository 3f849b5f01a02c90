"""`randsat replay`: recomputed samples and exported formulas against the store."""

import json
from pathlib import Path

import numpy as np
import pytest

import randsat_ray
from randsat_ray.formats.dimacs import read_dimacs
from support import make_coin_study, query_store, run_in_process


def find_point_id(db, where="1 = 1"):
    (row,) = query_store(db, f"SELECT DISTINCT point_id FROM results WHERE {where}")
    return row["point_id"]


def replay_sample(cli, *arguments):
    return {row["quantity"]: row for row in json.loads(cli("replay", *arguments, "--format", "json").out)}


def test_replayed_sample_equals_the_stored_sample(cli, db):
    study = {"experiment": "toy.gamma", "method": "instances", "d": 1 / 3, "algorithm": "shifted"}
    run_in_process(db, study | {"samples": 9}, seed=2**63 - 1)
    stored = randsat_ray.samples(find_point_id(db), db)["draw"]
    for sample in (0, 8):
        row = replay_sample(cli, find_point_id(db), sample, "--db", db)["draw"]
        assert row["value"] == row["stored"] == stored[sample]
    unstored_row = replay_sample(cli, find_point_id(db), 9, "--db", db)["draw"]
    run_in_process(db, study | {"samples": 10}, seed=2**63 - 1)
    assert (unstored_row["value"], unstored_row["stored"]) == (
        randsat_ray.samples(find_point_id(db), db)["draw"][9],
        None,
    )


def test_replay_reproduces_a_single_point_of_a_curve(cli):
    keys = {"k": 3, "d": 2.2, "n": 300, "theta": [0.05, 0.1, 0.2], "samples": 4}
    run_in_process("randsat.db", {"experiment": "xorsat.decimation", "method": "instances", **keys})
    rows = replay_sample(cli, find_point_id("randsat.db", "theta = 0.1"), 3).values()
    assert all(row["value"] == row["stored"] is not None for row in rows)
    output = cli("replay", find_point_id("randsat.db", "theta = 0.1"), 3, "--dimacs", "f.cnf")
    assert "before any variable is fixed" in output.err


@pytest.mark.parametrize("name", ["f.cnf", "f.cnf.gz"])
def test_exported_xor_formula_has_the_nullity_of_its_sample(cli, name):
    keys = {"k": 3, "d": 2.9, "n": 12, "clauses": "poisson", "samples": 8}
    run_in_process("randsat.db", {"experiment": "xorsat.solutions", "method": "instances", **keys})
    assignments = np.arange(2**12)[:, None] >> np.arange(12) & 1
    for sample in range(8):
        rows = replay_sample(cli, find_point_id("randsat.db"), sample, "--dimacs", name)
        literals = read_dimacs(Path(name)).xors.literals.reshape(-1, 3)
        solution_count = (
            ((assignments[:, abs(literals) - 1] ^ (literals < 0)).sum(axis=2) % 2).all(axis=1).sum()
        )
        assert solution_count == rows["satisfiable"]["value"] * 2 ** round(12 * rows["nullity"]["value"])


def test_replay_errors_name_their_cause(cli):
    failing_study = {"experiment": "toy.faulty", "fault": "raise"}
    run_in_process("randsat.db", make_coin_study(method=["theory", "instances"], samples=1), failing_study)
    theory_id = find_point_id("randsat.db", "method = 'theory'")
    assert replay_sample(cli, theory_id, 0)["heads"]["value"] == 0.5
    assert "only sample 0" in cli("replay", theory_id, 1, expect=2).err
    assert "draws no formula" in cli("replay", theory_id, 0, "--dimacs", "f.cnf", expect=2).err
    assert "holds no point" in cli("replay", "nothing", 0, expect=2).err
    assert "as told" in cli("replay", find_point_id("randsat.db", "status = 'failed'"), 0, expect=1).err


def test_formula_pair_is_exported_as_two_files_with_common_clauses(cli):
    keys = {"d": 1, "t": 0.25, "n": 400, "samples": 2}
    run_in_process("randsat.db", {"experiment": "twosat.overlap", "method": "instances", **keys})
    cli("replay", find_point_id("randsat.db"), 1, "--dimacs", "t0.25.cnf")
    first, second = (Path(name).read_text().splitlines()[2:] for name in ("t0.25.cnf", "t0.25-2.cnf"))
    assert (len(first), len(second), len({*first} & {*second})) == (200, 200, 50)


def test_exported_cnf_has_the_entropy_of_its_sample(cli):
    keys = {"k": 3, "d": 5, "n": 12, "counter": "exact", "samples": 1}
    run_in_process("randsat.db", {"experiment": "sat.entropy", "method": "instances", **keys})
    entropy = replay_sample(cli, find_point_id("randsat.db"), 0, "--dimacs", "f.cnf")["entropy"]["value"]
    literals = read_dimacs(Path("f.cnf")).ors.literals.reshape(-1, 3)
    assignments = np.arange(2**12)[:, None] >> np.arange(12) & 1
    solution_count = (assignments[:, abs(literals) - 1] ^ (literals < 0)).any(axis=2).all(axis=1).sum()
    assert entropy == pytest.approx(np.log(solution_count) / 12)
