"""The reasons and warnings that the summary, `status`, `thresholds` and the report show."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from figure_helpers import EXPERIMENT_FILE

import randsat_ray
from randsat_ray.cli.options import open_reader
from randsat_ray.cli.summary import print_summary
from randsat_ray.store.reasons import MAX_LINES_PER_STATUS, ReasonCount, count_result_reasons, format_reasons
from randsat_ray.store.thresholds import excludes_published_value, format_threshold_notes
from support import CancelAfterBatches, FakePool, make_coin_study, query_store, run_in_process

STUDY = {"experiment": "toy.domain", "method": "instances", "d": [1, 2, 3, 4]}
REASON = "`bounded` holds only below d = k - 0.7. Use <b>continuation</b>."


@pytest.fixture(autouse=True)
def _loaded_experiment():
    randsat_ray.load(EXPERIMENT_FILE)


def update_store(statement):
    with closing(sqlite3.connect("randsat.db")) as connection, connection:
        connection.execute(statement)


def read_warnings(cli):
    return Path(cli("report", "sweep").out.strip()).read_text("utf-8").partition('id="figures"')[0]


def test_status_and_summary_group_rows_by_reason(cli, db, capsys):
    run_in_process(db, STUDY)
    run_in_process(db, make_coin_study(samples=1), name="other")
    print_summary(open_reader(db), "sweep")
    for text in (capsys.readouterr().err, cli("status", "--db", db).out):
        assert f"out_of_domain, 2 results (bounded): {REASON}" in text
        assert "out_of_domain, 2 histograms (spread): " in text
        assert "unconverged, 1 result (cost): " in text
    assert "out_of_domain" not in cli("status", "other", "--db", db).out


def test_reason_query_scans_only_the_partial_index(monkeypatch):
    run_in_process("randsat.db", STUDY)
    reader, statements = open_reader(None), []
    execute = reader.run_query
    monkeypatch.setattr(
        reader, "run_query", lambda sql, **parameters: statements.append(sql) or execute(sql, **parameters)
    )
    list(count_result_reasons(reader, None))
    assert "estimates_not_done" in str(execute(f"EXPLAIN QUERY PLAN {statements[0]}", sweep=None).rows)


def test_status_shows_outdated_and_partial_points(cli):
    run_in_process("randsat.db", STUDY)
    update_store("UPDATE methods SET is_outdated = 1")
    pool = FakePool()
    run_in_process(
        "randsat.db", make_coin_study(), name="other", pool=pool, cancellation=CancelAfterBatches(pool, 0)
    )
    text = cli("status").out
    assert "outdated, 4 points (toy.domain by instances): A later version" in text
    assert "partial, 1 point: Not all samples" in text
    assert "out_of_domain" not in text


def test_report_lists_out_of_domain_rows_as_text(cli):
    run_in_process("randsat.db", STUDY)
    warnings = read_warnings(cli)
    assert "out_of_domain</strong> · 2 results (bounded): `bounded` holds only" in warnings
    assert "2 histograms (spread)" in warnings
    assert "&lt;b&gt;continuation" in warnings


def test_search_reason_is_shown_outside_the_table(cli, db):
    search = make_coin_study(
        name="far", quantity="heads", level=0.9, stderr=0.05, theta={"between": [0.1, 0.2]}
    )
    run_in_process(db, threshold=[search])
    ((reason,),) = (row.values() for row in query_store(db, "SELECT reason FROM thresholds"))
    note = f"not_bracketed, 1 threshold (far): {reason}\n"
    assert format_threshold_notes(open_reader(db)) == note
    assert note in cli("status", "--db", db).out
    for name, has_column in (("csv", True), ("json", True), ("latex", False)):
        assert ("reason" in cli("thresholds", "--db", db, f"--format={name}").out) == has_column


def test_published_value_outside_the_interval_is_reported(cli, capsys):
    run_in_process("randsat.db", {"experiment": "xorsat.thresholds", "k": [3, 4, 5]})
    assert "differs from published" not in read_warnings(cli)
    update_store("UPDATE published_values SET value = value + 0.003 WHERE k = 3 AND quantity = 'd_sat'")
    assert "differs from published</strong> · 1 threshold (d_sat)" in read_warnings(cli)
    print_summary(open_reader(None), "sweep")
    assert "differs from published, 1 threshold (d_sat at k = 3)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("published", "interval", "n", "expected"),
    [
        (9.05, (9.054, 9.1), None, False),
        (9.05, (9.056, 9.1), None, True),
        (9.05, (9.0, 9.044), None, True),
        (9.05, (9.056, 9.1), 1000, False),
        (1.0, (0.98, 0.999), None, True),
    ],
)
@pytest.mark.parametrize(("axis", "unit"), [("alpha", 1), ("d", 4)])
def test_published_tolerance_is_half_the_last_digit_in_alpha(published, interval, n, expected, axis, unit):
    values = dict(zip(["published", "ci_low", "ci_high"], [published, *interval], strict=True))
    row = {name: value * unit for name, value in values.items()} | {"axis": axis, "k": 4, "n": n}
    assert excludes_published_value(row) == expected


def test_format_reasons_limits_lines_per_status():
    lines = format_reasons(
        ReasonCount("failed", f"cause\n{index}", "x", index, "point") for index in range(99)
    )
    assert lines.startswith("failed, 98 points (x): cause 98\n")
    assert lines.count("\n") == MAX_LINES_PER_STATUS + 1
