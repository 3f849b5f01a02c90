"""The report's HTML, checked as text and in a browser."""

import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import randsat_ray
from randsat_ray.declaration.quantities import UNCONVERGED_REASON, UNDECIDED_REASON
from randsat_ray.declaration.settings import format_toml_value
from randsat_ray.figures.report.tables import MAX_ROWS
from support import (
    TIMEOUT_SECONDS,
    CancelAfterBatches,
    FakePool,
    make_coin_study,
    query_store,
    run_in_process,
)

MARKUP = "<script>document.title = 'ran'</script>"
OFFLINE_FLAGS = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
INSPECTOR_HTML = """<iframe src="page.html" onload="
    const page = this.contentDocument, images = [...page.images];
    document.body.textContent = [
        page.querySelector('h1').textContent, page.scripts.length, images.length,
        images.every(image => image.naturalWidth > 0), page.documentElement.scrollWidth <= 1000,
    ].join('|')" width="1000"></iframe>"""


def render_report(cli, name="sweep", *options):
    path = Path(cli("report", name, *options).out.removesuffix("\n"))
    assert path.resolve().parent == Path.cwd()
    return path.read_text("utf-8")


def extract_section(page, name):
    return html.unescape(re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1])


def test_report_has_every_section(cli, db):
    studies = (
        make_coin_study(method=["theory", "instances"], samples=20),
        {"experiment": "xorsat.thresholds", "k": 3},
    )
    run_in_process(db, *studies)
    page = render_report(cli, "sweep", "--db", db)
    assert "None." in extract_section(page, "warnings")
    assert all(text in extract_section(page, "thresholds") for text in ("2.75380582997", "Table 4.1"))
    assert "height_of_heads" in extract_section(page, "agreement")
    assert "numpy" in extract_section(page, "provenance")
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}


@pytest.mark.parametrize("name", ["<script>", "=1+1", "a_b%", "$x$", "../x", "'; DROP"])
def test_report_escapes_names_and_failure_causes(cli, name):
    run_in_process("randsat.db", {"experiment": "toy.faulty", "fault": MARKUP}, name=name)
    page = render_report(cli, name)
    assert "<script" not in page
    assert html.unescape(re.search("<h1>(.*)</h1>", page)[1]) == name
    assert "KeyError" in extract_section(page, "warnings")
    assert MARKUP in extract_section(page, "warnings")
    assert "no values" in extract_section(page, "figures")
    assert "no values" in cli("plot", name).err


def test_agreement_counts_points_whose_samples_are_all_equal(cli):
    run_in_process("randsat.db", make_coin_study(method=["theory", "instances"], theta=[0, 1], samples=1))
    assert "100%" in extract_section(render_report(cli), "agreement")


def test_report_warns_of_unconverged_and_undecided_results(cli):
    run_in_process("randsat.db", {"experiment": "toy.faulty", "fault": ["undecided", "unsettled"]})
    page = render_report(cli)
    assert re.findall("<strong>(.*?)</strong>", page) == ["unconverged", "unconverged", "undecided"]
    assert all(
        reason in extract_section(page, "warnings") for reason in (UNCONVERGED_REASON, UNDECIDED_REASON)
    )


def test_large_z_warning_ignores_rows_with_n(cli):
    Path("biased.py").write_text(
        "from randsat_ray.declaration import *\n"
        "biased = Experiment('toy.biased', '', quantities={'x': Mean('')})\n"
        "@biased.theory(version=1)\n"
        "def compute_limit(point: Parameters): return {'x': 0}\n"
        "@biased.population(version=1)\n"
        "def run_population(point: Parameters, keys): return {'x': 9 + keys.generator().normal()}\n"
        "@biased.instances(version=1, samples=16)\n"
        "def sample_formula(point: Formulas, keys): return run_population(point, keys)\n"
    )
    randsat_ray.load("biased.py")
    methods = ["theory", "population", "instances"]
    run_in_process("randsat.db", {"experiment": "toy.biased", "method": methods, "k": 3, "d": 1, "n": 9})
    warnings = extract_section(render_report(cli), "warnings")
    assert "large z</strong> · 1 result" in warnings
    assert "instances" not in warnings


def test_report_limits_table_rows_of_a_large_partial_sweep(cli):
    pool = FakePool()
    run_in_process(
        "randsat.db",
        make_coin_study(d={"from": 0, "to": 1, "points": 999}),
        pool=pool,
        cancellation=CancelAfterBatches(pool, 0),
    )
    page = render_report(cli)
    assert "partial</strong> · 2,997 results" in page
    assert extract_section(page, "results").count("<tr>") == MAX_ROWS + 1


def test_report_renders_in_chromium(cli, tmp_path):
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("Chromium is not installed (Debian: apt-get install chromium)")
    run_in_process("randsat.db", {"experiment": "toy.faulty", "fault": ["none", MARKUP]}, name=MARKUP)
    cli("report", MARKUP, "--out=page.html")
    Path("inspector.html").write_text(INSPECTOR_HTML)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--allow-file-access-from-files",
        *OFFLINE_FLAGS,
    ]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        browser,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "inspector.html").as_uri(),
    ]
    # Chromium still looks up a route to the internet, so use an empty network namespace if permitted.
    unshare_command = ["unshare", "--net"]
    if (
        shutil.which("unshare")
        and subprocess.run([*unshare_command, "true"], capture_output=True).returncode == 0
    ):
        command = [*unshare_command, *command]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=True).stdout
    assert f"{MARKUP}|0|2|true|true" in html.unescape(dom)


def test_poor_fit_has_a_warning_and_no_limit(cli):
    study = {"experiment": "toy.step", "method": "instances", "k": 3, "d": {"between": [1, 3]}}
    poor_fit_keys = {"n": [100, 201, 400, 801, 1600], "level": 0.5, "stderr": 0.005}
    Path("s.toml").write_text(
        "[[threshold]]\n"
        + "".join(f"{key} = {format_toml_value(value)}\n" for key, value in (study | poor_fit_keys).items())
    )
    run_in_process("randsat.db", Path("s.toml"))
    assert query_store("randsat.db", "SELECT value, status FROM thresholds WHERE n IS NULL") == [
        {"value": None, "status": "poor_fit"}
    ]
    cli("report", "s.toml", "--out=page.html")
    assert "poor_fit" in Path("page.html").read_text("utf-8").partition("Figures")[0]
