"""The commands that start no Ray, run in this process."""

import csv
import io
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import randsat_ray
from randsat_ray.cli.options import open_reader
from randsat_ray.cli.summary import print_summary
from randsat_ray.declaration import catalogue
from randsat_ray.formats.frames import build_results_frame
from randsat_ray.formats.tables import format_with_error
from randsat_ray.sweep.reader import read_sweep
from support import (
    ROOT,
    CancelAfterBatches,
    FakePool,
    make_coin_study,
    query_store,
    read_rows,
    run_in_process,
    write_sweep,
)

BUILT_IN_EXPERIMENTS = [name for name in catalogue.list_experiment_names() if not name.startswith("toy.")]
SPECIAL_SWEEP_NAMES = [
    "<script>",
    "=1+1",
    "a_b%",
    "$x$",
    "$\\frac$",
    "../x",
    "'; DROP TABLE points; --",
    "[red]:a",
]


@pytest.mark.parametrize("name", BUILT_IN_EXPERIMENTS)
def test_starter_sweep_runs_and_plots(cli, name):
    starter = cli("new", name).out
    Path("s.toml").write_text(starter)
    assert run_in_process("randsat.db", Path("s.toml")).outcome == "done"
    assert "failed" not in {row["status"] for row in read_rows("randsat.db")}
    assert name in cli("run", "s.toml").out
    output_paths = cli("plot", "s.toml").out.split()
    assert Path(output_paths[0]).read_bytes().startswith(b"\x89PNG")
    assert "value" in Path(output_paths[1]).read_text()
    description = cli("experiments", name).out
    assert all(quantity in description for quantity in catalogue.find_experiment(name).quantities)
    assert name in cli("experiments").out


@pytest.mark.parametrize("path", sorted((ROOT / "sweeps").rglob("*.toml")), ids=lambda path: path.stem)
def test_bundled_sweep_is_valid(path):
    assert read_sweep(path).methods


@pytest.mark.parametrize("name", SPECIAL_SWEEP_NAMES)
def test_sweep_name_is_escaped_in_every_output(cli, db, name):
    run_in_process(db, Path(write_sweep("s.toml", make_coin_study(d=[1, 2], samples=2), name=name)))
    sql_command = ["sql", "SELECT DISTINCT sweep FROM results", "--db", db]
    assert json.loads(cli(*sql_command, "--format=json").out) == [{"sweep": name}]
    cell = list(csv.reader(io.StringIO(cli(*sql_command, "--format=csv").out)))[1][0]
    assert cell == ("'=1+1" if name == "=1+1" else name)
    assert name in cli("status", "--db", db).out
    assert name in cli("run", "s.toml", "--db", db).err
    output_paths = cli("plot", "s.toml", "--db", db, "--out=output", "--format=svg").out.splitlines()
    assert {Path(path).resolve().parent.name for path in output_paths} == {"output"}
    assert "<script>" not in Path(output_paths[0]).read_text()


def test_latex_escapes_text_and_typesets_numbers(cli):
    run_in_process("randsat.db", make_coin_study(samples=1))
    table = cli("sql", r"SELECT '[a_b%$x$\<' AS a_b, -1.5e-7 AS x", "--format=latex").out
    assert r"a\_b & x \\" in table
    assert r"{[}a\_b\%\$x\$\textbackslash{}\textless{} & $-1.5\times10^{-7}$ \\" in table


def test_sql_runs_a_query_file_verbatim(cli, db):
    run_in_process(db, make_coin_study(samples=3))
    text = "-- heads\r\nSELECT ':x 5%' AS a, SUM(samples) AS a FROM results WHERE quantity LIKE 'hea%';\r\n"
    Path("q.sql").write_bytes(text.encode("utf-8-sig"))
    assert json.loads(cli("sql", "q.sql", "--db", db, "--format=json").out) == [{"a": ":x 5%", "a_2": 3}]
    assert json.loads(cli("sql", "SELECT * FROM failures", "--db", db, "--format=json").out) == []
    assert "nothing" in cli("sql", "SELECT nothing FROM results", "--db", db, expect=2).err


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM requests",
        "DROP VIEW results",
        "SELECT 1; DELETE FROM requests",
        "COMMIT; DELETE FROM requests; COMMIT",
        "WITH gone AS (DELETE FROM requests RETURNING 1) SELECT * FROM gone",
        "PRAGMA journal_mode = WAL",
        "VACUUM INTO 'copy.db'",
        "ATTACH 'copy.db' AS copy",
    ],
)
def test_sql_rejects_statements_that_write(cli, db, statement):
    run_in_process(db, make_coin_study(samples=1))
    before = read_rows(db)
    cli("sql", statement, "--db", db, expect=2)
    assert read_rows(db) == before
    assert not Path("copy.db").exists()


def test_db_defaults_to_the_environment_variable(cli, monkeypatch):
    monkeypatch.setenv("RANDSAT_DB", "other.db")
    run_in_process("other.db", {"experiment": "xorsat.thresholds", "k": 3})
    assert "2.75380582997" in cli("thresholds").out
    assert len(json.loads(cli("thresholds", "--format=json").out)) == 3


def test_status_reports_the_cause_of_a_failure(cli, db):
    run_in_process(db, {"experiment": "toy.faulty", "fault": ["none", "raise"]})
    assert "ZeroDivisionError: as told" in cli("status", "--watch", "--db", db).out


@pytest.mark.parametrize(
    "study",
    [
        make_coin_study(samples=1),
        make_coin_study(method=["theory", "instances"], theta=[0, 1], samples=4),
        make_coin_study(method=["theory", "instances"], seconds=[0, 1e-9], samples=4),
        make_coin_study(
            method=["theory", "instances"], d=[1, 2], theta={"from": 0, "to": 1, "points": 30}, samples=2
        ),
        {"experiment": "toy.faulty", "fault": ["none", "raise", "unsettled"]},
    ],
)
def test_degenerate_sweeps_print_and_plot(cli, study):
    run_in_process("randsat.db", study)
    assert all(Path(path).stat().st_size for path in cli("plot", "sweep").out.split())
    assert cli("thresholds").out.count("\n") == 2


def test_plot_reports_an_empty_or_unknown_sweep(cli):
    pool = FakePool()
    run_in_process("randsat.db", make_coin_study(), pool=pool, cancellation=CancelAfterBatches(pool, 0))
    assert "no values" in cli("plot", "sweep").err
    assert "Did you mean 'sweep'" in cli("plot", "swep", expect=2).err


def test_plan_forecasts_without_creating_a_store(cli):
    write_sweep("s.toml", make_coin_study(d=[1, 2, 3], seconds=0.01, megabytes=1500, samples=36_000))
    (row,) = json.loads(cli("plan", "s.toml", "--format=json").out)
    assert (row["points"], row["stored"], row["samples_left"], row["memory_gb"]) == (3, 0, 108_000, 1.5)
    assert row["core_hours"] >= 0.3  # the samples consume this much CPU time on any machine
    assert not Path("randsat.db").exists()


def test_plan_subtracts_stored_samples(cli, db):
    run_in_process(db, make_coin_study(d=[1, 2], samples=30), make_coin_study(d=3, samples=10), name="other")
    write_sweep(
        "s.toml", make_coin_study(d=[1, 2, 3, 4], samples=30), {"experiment": "toy.faulty", "fault": "raise"}
    )
    coin_row, faulty_row = json.loads(cli("plan", "s.toml", "--db", db, "--format=json").out)
    assert (coin_row["points"], coin_row["stored"], coin_row["samples_left"]) == (4, 2, 50)
    assert "as told" in faulty_row["note"]
    assert len(query_store(db, "SELECT * FROM progress")) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = 1", "declares no Experiment"),
        ("\nx = 1 / 0", "line 2: ZeroDivisionError"),
        ("def", "SyntaxError"),
    ],
)
def test_load_error_names_the_file_and_the_cause(cli, text, expected):
    Path("user.py").write_text(text)
    message = cli("experiments", "--load=user.py", expect=2).err
    assert message.startswith("user.py")
    assert expected in message


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (0.278513, 1.23e-4, "0.27851(12)"),
        (1.0, 0.0996, "1.00(10)"),
        (12.34, 1.2, "12.3(1.2)"),
        (1234, 120, "1230(120)"),
        (0.0, 2e-15, "0"),
    ],
)
def test_format_with_error_rounds_to_two_digits_of_the_error(value, error, expected):
    assert format_with_error(value, error) == expected


def test_cli_import_loads_no_heavy_dependency():
    script = (
        "import sys, randsat_ray.cli; print({'numpy', 'pydantic', 'ray', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_status_and_thresholds_filter_by_sweep(cli, db):
    run_in_process(db, write_sweep(Path("first.toml"), {"experiment": "xorsat.thresholds", "k": 3}))
    run_in_process(
        db, {"experiment": "xorsat.thresholds", "k": 4}, {"experiment": "toy.faulty", "fault": "raise"}
    )
    assert {
        row["k"] for row in json.loads(cli("thresholds", "first.toml", "--db", db, "--format=json").out)
    } == {3}
    assert [line.split()[0] for line in cli("status", "first", "--db", db).out.splitlines()[2:]] == ["first"]
    assert "as told" in cli("status", "sweep", "--db", db).out
    assert "Did you mean 'first'" in cli("status", "frist", "--db", db, expect=2).err


def test_summary_uses_alpha_and_reports_an_unbracketed_search(capsys):
    search = {
        "name": "far",
        "experiment": "toy.step",
        "method": "instances",
        "quantity": "past",
        "level": 0.5,
    }
    search |= {"k": 3, "n": 100, "alpha": {"between": [0.1, 0.2]}}
    run_in_process(
        "randsat.db",
        {"experiment": "xorsat.bpgd", "method": "theory", "k": 3, "alpha": 0.25},
        threshold=[search],
    )
    print_summary(open_reader(None), "sweep")
    output = capsys.readouterr()
    assert re.search(r"k +alpha +value\n.*\nsuccess +theory +3 +0.25 ", output.out)
    (row,) = query_store("randsat.db", "SELECT reason FROM thresholds")
    assert row["reason"]
    assert f"not_bracketed, 1 threshold (far): {row['reason']}" in output.err


def test_run_warns_of_a_source_change_without_a_new_version(db, capsys):
    def has_version_warning(value, version):
        Path("user.py").write_text(
            "from randsat_ray.declaration import *\n"
            "experiment = Experiment('my.edited', '', quantities={'x': Mean('')})\n"
            f"@experiment.theory(version={version})\n"
            f"def compute_limit(point: Parameters): return {{'x': {value}}}\n"
        )
        catalogue.load_file(Path("user.py"))
        run_in_process(db, {"experiment": "my.edited"}, make_coin_study(samples=2))
        return "Raise `version`" in capsys.readouterr().err

    edits = ("1 / 0", 1), (1, 1), (1, 1), (2, 1), (2, 1), (3, 2)
    assert [has_version_warning(value, version) for value, version in edits] == [0, 0, 0, 1, 1, 0]


@pytest.mark.parametrize("command", ["status", "thresholds", "plot", "report"])
def test_command_warns_of_a_sweep_file_modified_since_its_run(cli, db, command):
    run_in_process(db, write_sweep(Path("s.toml"), make_coin_study(samples=2)))
    assert "has changed" not in cli(command, "s.toml", "--db", db).err
    write_sweep("s.toml", make_coin_study(samples=3))
    assert "s.toml has changed since it was last run" in cli(command, "s.toml", "--db", db).err
    assert "has changed" not in cli(command, "s", "--db", db).err


def test_plot_and_report_reject_an_image_file_as_output(cli):
    assert "must be a directory" in cli("plot", "sweep", "--out", "one.png", expect=2).err
    assert "a report is HTML" in cli("report", "sweep", "--out", "one.PDF", expect=2).err


def test_thresholds_sorts_by_name_and_numeric_option_value(cli, db):
    search = make_coin_study(
        quantity="heads", level=0.5, stderr=0.1, theta={"between": [0, 1]}, megabytes=[10, 2]
    )
    run_in_process(db, threshold=[search | {"name": "b", "d": 1}, search | {"name": "a", "d": 2}])
    header, _, *lines = (line.split() for line in cli("thresholds", "--db", db).out.splitlines())
    row_labels = [line[header.index("name")] + line[header.index("megabytes")] for line in lines]
    assert row_labels == ["a2", "a10", "b2", "b10"]


def test_errors_in_a_user_experiment_name_their_source(cli):
    def write_experiment(figure, value):
        Path("user.py").write_text(
            "import statistics\nfrom randsat_ray.declaration import *\n"
            "experiment = Experiment('my.wrong', '', quantities=dict(x=Mean('')), "
            f"figures=[Curves('d', {figure})])\n"
            f"@experiment.theory(version=1)\ndef compute_limit(point: Parameters): return dict(x={value})\n"
        )
        return "--load", "user.py"

    assert "no quantity 'xx'" in cli("experiments", *write_experiment("'xx'", 1), expect=2).err
    cli("experiments", "my.wrong", *write_experiment("'x'", 1))
    run_in_process("randsat.db", {"experiment": "my.wrong"})
    replay_command = "replay", read_rows("randsat.db")[0]["point_id"], 0
    assert "file has changed" in cli(*replay_command, *write_experiment("'x'", 2)).err
    assert (
        "(user.py, line 5)"
        in cli(*replay_command, *write_experiment("'x'", "statistics.mean([])"), expect=1).err
    )


def test_version_option_prints_the_package_version(cli):
    assert (
        cli("--version").out
        == f"randsat {tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['version']}\n"
    )


def test_computed_rows_equal_stored_rows_around_a_failed_point():
    study = {"experiment": "toy.faulty", "fault": ["none", "raise", "undecided", "missing", "unsettled"]}
    with pytest.warns(RuntimeWarning, match="2 of the points failed"):
        computed = randsat_ray.compute(**study)
    run_in_process("randsat.db", study, name="compute")
    stored = build_results_frame(open_reader(None).read_results("compute"))
    assert list(computed) == list(randsat_ray.sql("SELECT * FROM results"))
    pd.testing.assert_frame_equal(computed.drop(columns="cpu_seconds"), stored.drop(columns="cpu_seconds"))
