"""The examples in the manual work as they are written."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from loaded_sources import isolate_catalogue, read_example

import write_experiments
from randsat_ray.cli import app
from randsat_ray.declaration import catalogue
from randsat_ray.sweep.reader import read_sweep
from support import ROOT, query_store, run_in_process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def extract_examples(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [
        pytest.param(page, text, id=page.name)
        for page in PAGES
        for text in pattern.findall(page.read_text("utf-8"))
    ]


@pytest.mark.parametrize(("page", "text"), extract_examples("toml"))
def test_sweep_example_is_valid(page, text, monkeypatch):
    if page.parent.name == "extending":
        isolate_catalogue(monkeypatch)
        catalogue.load_source(catalogue.Source("example.py", read_example(page, "python")))
    Path("example.toml").write_text(text, "utf-8")
    assert read_sweep(Path("example.toml")).methods


@pytest.mark.parametrize(("page", "text"), extract_examples("python"))
def test_python_example_runs(page, text):
    exec(text, {"__name__": "example"})


@pytest.mark.parametrize(("page", "text"), extract_examples("sql"))
def test_sql_example_returns_rows(page, text, db):
    study = {"experiment": "xorsat.bpgd", "method": ["theory", "instances"], "k": 3, "d": 1, "n": 50}
    run_in_process(db, study)
    assert query_store(db, text)


@pytest.mark.parametrize(("page", "text"), extract_examples("sh"))
def test_shell_example_uses_existing_options(page, text, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")  # as the two nodes' settings.sh does; nothing is run
    commands = typer.main.get_command(app).commands
    for line in text.splitlines():
        program, name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        if program == "randsat":
            commands[name].make_context(name, arguments)
        elif program != "sbatch":
            assert program == "make"
            assert f"\n{name}:" in (ROOT / "Makefile").read_text()


def test_readme_threshold_table_matches_query(cli):
    run_in_process("randsat.db", ROOT / "sweeps/sat_thresholds.toml")
    assert cli("sql", ROOT / "db/queries/sat_degrees.sql").out in PAGES[0].read_text("utf-8")


def test_experiment_example_agrees_with_its_theory(cli, monkeypatch):
    isolate_catalogue(monkeypatch)
    Path("nae.py").write_text(read_example(ROOT / "docs/extending.md", "python"))
    Path("nae.toml").write_text(cli("new", "nae.entropy", "--load=nae.py").out)
    run_in_process("randsat.db", Path("nae.toml"))
    rows = query_store("randsat.db", "SELECT n, difference, stderr FROM agreement")
    assert len(rows) == 8
    # The theory is (ln E Z)/n exactly. E ln Z lies below ln E Z, by a constant that short cycles set.
    assert all(-0.2 / row["n"] < row["difference"] < 4 * row["stderr"] for row in rows)
    assert cli("plot", "nae.toml", "--load=nae.py").out


def test_experiments_page_is_up_to_date():
    assert write_experiments.PAGE.read_text("utf-8") == write_experiments.render_page(), (
        "run docs/write_experiments.py"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
