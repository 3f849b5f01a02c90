"""The real command, on the Ray that it starts for itself."""

import json
import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from randsat_ray.installation import PACKAGE_DIRECTORY
from support import (
    ROOT,
    TOYS,
    count_done_samples,
    find_actor_processes,
    has_two_workers,
    is_alive,
    make_coin_study,
    query_store,
    read_rows,
    run_command,
    run_in_process,
    start_command,
    wait_for_exit,
    wait_until,
    write_sweep,
)

ENDLESS = {"experiment": "toy.faulty", "fault": "endless", "flag": "endless"}


def is_in_progress(db="randsat.db"):
    return count_done_samples(db) and query_store(db, "SELECT * FROM progress")[0]["points_left"]


@pytest.mark.parametrize("workers", [1, 2])
def test_rows_do_not_depend_on_worker_count_and_rerun_starts_no_ray(sweep, expected_rows, workers):
    first = run_command("run", sweep, "--workers", workers)
    assert read_rows("randsat.db") == expected_rows
    rerun = run_command("run", sweep, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "computed nothing" in rerun.stderr
    assert not re.search(r"\| +ray$", rerun.stderr, re.MULTILINE)
    assert rerun.stdout == first.stdout


def test_killed_actor_and_driver_change_no_row(sweep, expected_rows, throttle_file):
    driver = start_command("run", sweep, "--workers=2")
    wait_until(lambda: is_in_progress() and has_two_workers("randsat.db"))
    actors = find_actor_processes(driver)
    actors[0].kill()
    wait_until(lambda: set(find_actor_processes(driver)) - set(actors))
    descendants = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    driver.wait()
    wait_until(lambda: not any(map(is_alive, actors)))
    for process in filter(is_alive, descendants):  # Ray's agents would take a minute to notice
        process.kill()
    assert is_in_progress()
    throttle_file.unlink()
    run_command("run", sweep)
    assert read_rows("randsat.db") == expected_rows


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGTERM, os.killpg)]
)
def test_signal_inside_a_kernel_commits_results_and_leaves_no_process(number, send):
    write_sweep("s.toml", make_coin_study(samples=10), ENDLESS | {"samples": 1})
    driver = start_command("run", "s.toml", "--workers=2", start_new_session=True)
    wait_until(lambda: Path("endless.spinning").exists() and count_done_samples("randsat.db") == 10)
    processes = psutil.Process(driver.pid).children(recursive=True)
    directory = next(
        filter(None, (process.environ().get("HOME") for process in processes if "gcs" in process.name()))
    )
    send(driver.pid, number)
    assert "again to resume" in wait_for_exit(driver, expect=3).stderr
    assert not any(map(is_alive, processes))
    assert not Path(directory).exists()
    (progress,) = query_store("randsat.db", "SELECT * FROM progress")
    assert (progress["points_done"], progress["points_left"], progress["last_run"]) == (1, 1, "stopped")


def test_signal_during_ray_startup_leaves_no_process():
    driver = start_command("run", write_sweep("s.toml", ENDLESS), start_new_session=True)
    processes = wait_until(
        lambda: [process for process in psutil.Process(driver.pid).children() if "gcs" in process.name()]
    )
    os.killpg(driver.pid, signal.SIGTERM)
    wait_for_exit(driver, expect=3)
    assert not any(map(is_alive, processes))


def test_time_limit_stops_the_run_or_fails_a_sample_that_is_too_long():
    studies = {"long": make_coin_study(seconds=0.05, samples=10**5), "stuck": ENDLESS}
    for limit in ("20s", "50s", "150s"):  # on a busy machine the first may pass before Ray is up
        options = "--workers=1", f"--time-limit={limit}"
        drivers = [
            start_command("run", write_sweep(f"{name}.toml", study), f"--db={name}.db", *options)
            for name, study in studies.items()
        ]
        long, stuck = (wait_for_exit(driver, expect=None) for driver in drivers)
        if long.returncode != 1 and "one sample takes longer" in stuck.stderr:
            break
    assert (long.returncode, stuck.returncode) == (3, 1)
    assert {
        (row["status"], row["samples"] > 0) for row in read_rows("long.db") if row["quantity"] == "heads"
    } == {("partial", True)}
    assert 'fault = "endless"' in stuck.stderr


def test_crashing_point_fails_alone_and_is_retried():
    write_sweep(
        "s.toml", {"experiment": "toy.faulty", "fault": ["crash", "none"], "flag": "fixed", "samples": 1}
    )
    assert "its worker died 3 times" in run_command("run", "s.toml", expect=1).stderr
    assert "crashed" in run_command("status").stdout
    assert sorted(row["status"] for row in read_rows("randsat.db")) == ["done", "done", "failed", "failed"]
    Path("fixed").touch()
    assert run_in_process("randsat.db", Path("s.toml")).outcome == "done"


def test_hung_actor_is_replaced_but_starved_actor_is_not():
    study = ENDLESS | {"flag": ["one", "other"], "samples": 1}
    driver = start_command(
        "run", write_sweep("s.toml", study), "--workers=2", env={"RANDSAT_WORKER_TIMEOUT": "2"}
    )
    wait_until(lambda: Path("one.spinning").exists() and Path("other.spinning").exists())
    hung, starved = find_actor_processes(driver)
    assert starved.nice() == psutil.Process().nice()
    competitor = psutil.Popen([sys.executable, "-c", "while True: pass"])
    try:
        for process in (starved, competitor):
            process.cpu_affinity([min(os.sched_getaffinity(0))])
        starved.nice(19)
        hung.suspend()
        wait_until(lambda: not is_alive(hung))
        time.sleep(3)
    finally:
        competitor.kill()
        competitor.wait()
        driver.terminate()
    assert wait_for_exit(driver, expect=3).stderr.count("it hung") == 1


def test_concurrent_runs_create_one_store(db):
    script = "support.run_in_process(sys.argv[1], {'experiment': 'xorsat.thresholds', 'k': 3})"
    ready = "import sys, support, alembic.command; print(flush=True); input(); "
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [
        subprocess.Popen([sys.executable, "-c", ready + script, db], cwd=TOYS.parent, **options)
        for _ in range(8)
    ]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        print(file=run.stdin, flush=True)
    for run in runs:
        wait_for_exit(run)
    assert [row["status"] for row in read_rows(db)] == ["done"] * 3
    assert len(query_store(db, "SELECT * FROM runs")) == 8


def test_full_disk_gives_an_error_and_an_intact_store():
    study = {"experiment": "toy.ramp", "theta": 0.5, "samples": 10**8}
    run_in_process("randsat.db", make_coin_study(samples=5), name="earlier")
    driver = start_command("run", write_sweep("s.toml", study), "--workers=1")
    wait_until(lambda: count_done_samples("randsat.db") > 5)
    psutil.Process(driver.pid).rlimit(resource.RLIMIT_FSIZE, (Path("randsat.db").stat().st_size,) * 2)
    assert "cannot write to randsat.db" in wait_for_exit(driver, expect=1).stderr
    with closing(sqlite3.connect("randsat.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert query_store("randsat.db", "SELECT points_done FROM progress WHERE sweep = 'earlier'") == [
        {"points_done": 1}
    ]


def test_run_handles_one_cpu_long_tmpdir_and_shadowing_modules(tmp_path):
    temporary = tmp_path / ("x" * 150)
    temporary.mkdir()
    Path("numpy.py").write_text("raise ImportError('a file of the user, which no worker should import')")
    one_cpu = {min(os.sched_getaffinity(0))}
    result = run_command(
        "run",
        write_sweep("s.toml", make_coin_study(samples=50, seconds=0.01, log=".")),
        env={"TMPDIR": str(temporary), "OPENBLAS_NUM_THREADS": "8"},
        preexec_fn=lambda: os.sched_setaffinity(0, one_cpu),
    )
    assert "with 1 worker" in result.stderr
    (log,) = tmp_path.glob("*.log")
    assert {line.split()[-1] for line in log.read_text().splitlines()} == {"1"}


FROM_PYTHON = """
import json, os, signal, psutil, ray, randsat_ray

before = dict(os.environ), signal.getsignal(signal.SIGTERM)
for d in (1, 1.5):
    study = {"experiment": "xorsat.bpgd", "method": "instances", "k": 3, "d": d, "n": 100, "samples": 50}
    actual = randsat_ray.run({"seed": 2, "study": [study]}, db="a.db", workers=1)
    expected = randsat_ray.compute(seed=2, **study)
    assert actual[["point_id", "value", "stderr"]].equals(expected[["point_id", "value", "stderr"]])
names = "HOME", "RAY_AUTH_TOKEN", "PYTHONPATH"
changed = [name for name in names if os.environ.get(name) != before[0].get(name)]
print(json.dumps([changed, signal.getsignal(signal.SIGTERM) == before[1], len(psutil.Process().children())]))
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_python_api_stays_on_loopback_with_ray_imported_first():
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,bind,sendto", "--output=trace"]
    output = subprocess.run([*trace, sys.executable, "-c", FROM_PYTHON], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    assert json.loads(output.stdout) == [[], True, 0]
    calls = re.findall(
        r'(\w+)\(.*htons\((\d+)\).*(?:inet_addr\(|AF_INET6, )"([^"]+)"', Path("trace").read_text()
    )
    assert len(calls) > 20
    # Ray finds free ports by binding port 0 on any address, on sockets that never listen.
    reached = {address for call, port, address in calls if (call, port) != ("bind", "0")}
    assert reached <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_private_ray_listens_on_loopback_and_requires_its_token():
    driver = start_command(
        "run", write_sweep("s.toml", ENDLESS), "--workers=1", env={"RAY_AUTH_MODE": "disabled"}
    )
    wait_until(Path("endless.spinning").exists)
    processes = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    commands = " ".join(word for process in processes for word in process.cmdline())
    listening = {
        process: [c.laddr for c in process.net_connections() if c.status == "LISTEN"] for process in processes
    }
    (port,) = (
        addresses[0].port for process, addresses in listening.items() if process.name() == "gcs_server"
    )
    script = f"import ray; ray._raylet.GcsClient(address='127.0.0.1:{port}').internal_kv_keys(b'', None)"
    wrong_token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "a wrong token"}
    refused = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | wrong_token, capture_output=True, text=True
    )
    driver.terminate()
    wait_for_exit(driver, expect=3)
    assert {address.ip for addresses in listening.values() for address in addresses} <= {
        "127.0.0.1",
        "::ffff:127.0.0.1",
    }
    assert "Authentication" in refused.stderr
    assert "UsageStatsHead" not in commands


@pytest.mark.parametrize(
    ("error", "has_install_hint"), [("MemoryError('no memory')", False), ("ModuleNotFoundError('x')", True)]
)
def test_worker_that_cannot_start_reports_its_own_error(error, has_install_hint):
    source = f"import sys\nif 'ray' in sys.modules:\n    raise {error}\n{TOYS.read_text()}"
    Path("mine.py").write_text(source)
    write_sweep("s.toml", make_coin_study())
    message = run_command("run", "s.toml", "--workers=1", expect=1, env={"RANDSAT_LOAD": "mine.py"}).stderr
    cause = message.partition("workers cannot start:")[2]
    assert error.partition("(")[0] in cause
    assert ("same version" in cause) == has_install_hint


def test_ray_internals_are_used_in_one_module_without_mock():
    pattern = re.compile(r"\bray(\.\w+)*\._|ray\.scripts|unittest")
    sources = [*PACKAGE_DIRECTORY.rglob("*.py"), *(ROOT / "cluster").glob("*.py")]
    assert [path.name for path in sources if pattern.search(path.read_text())] == ["private_api.py"]
    assert "unittest" not in (PACKAGE_DIRECTORY / "scheduler/ray/private_api.py").read_text()
