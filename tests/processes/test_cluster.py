"""Two Ray nodes on this machine, writing to PostgreSQL."""

import contextlib
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import randsat_ray
from postgres import PASSWORD
from randsat_ray.installation import PACKAGE_DIRECTORY
from support import (
    BIN,
    ROOT,
    TOYS,
    count_done_samples,
    find_actor_processes,
    has_two_workers,
    make_coin_study,
    query_store,
    read_rows,
    run_in_process,
    start_command,
    wait_for_exit,
    wait_until,
    write_sweep,
)
from two_nodes import LocalCluster, find_free_port


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    password_file = tmp_path_factory.mktemp("head") / "pgpass"
    password_file.write_text(f"127.0.0.1:*:*:randsat_writer:{PASSWORD}\n")
    password_file.chmod(0o600)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGPASSFILE", str(password_file))
        patch.delenv("RANDSAT_LOAD")  # the experiments must come with the job
        cluster = LocalCluster().__enter__()
    yield cluster
    cluster.__exit__()


@pytest.fixture
def cluster(running_cluster):
    if len(running_cluster.nodes) < 2:
        running_cluster.add_node()
    return running_cluster


@pytest.fixture
def url(postgres):
    return postgres.create_database()


def start_driver(cluster, sweep, db, *options):
    return start_command(
        "run", sweep, "--address", cluster.address, "--db", db, *options, env=cluster.environment
    )


def start_submitter(cluster, sweep, db):
    db = db.replace(f":{PASSWORD}", "")
    return start_command("submit", sweep, "--address", cluster.dashboard, "--db", db, env=cluster.environment)


def run_ray_job_command(cluster, verb, *arguments):
    private_variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    command = [BIN / "ray", "job", verb, "--address", cluster.dashboard, *arguments]
    return subprocess.run(
        command, env=os.environ | cluster.environment | private_variables, capture_output=True, text=True
    )


def read_job_id(submitter):
    return re.search(r"raysubmit_\w+", submitter.stderr.readline())[0]


def wait_until_both_nodes_work(db):
    wait_until(lambda: count_done_samples(db) and has_two_workers(db))
    assert query_store(db, "SELECT points_left FROM progress")[0]["points_left"]


def list_runs_with_samples(db):
    return query_store(db, "SELECT id FROM runs WHERE samples > 0")


def count_logging_nodes():
    return len({line.split()[2] for log in Path().glob("*.log") for line in log.read_text().splitlines()})


def test_job_uses_both_nodes_and_leaks_no_password(
    cluster, postgres, url, sweep, expected_rows, throttle_file
):
    job = start_submitter(cluster, sweep, url)
    wait_until_both_nodes_work(url)
    throttle_file.unlink()
    assert "points done" in wait_for_exit(job).stderr
    assert read_rows(url) == expected_rows

    throttle_file.touch()
    study = make_coin_study(samples=1000, log=str(Path.cwd()), throttle_file=str(throttle_file))
    driver = start_driver(cluster, write_sweep("it's $HOME.toml", study), url)  # this URL holds the password
    wait_until(lambda: count_logging_nodes() == 2)
    throttle_file.unlink()
    output = wait_for_exit(driver)
    logs = [path.read_text(errors="replace") for path in cluster.directory.rglob("*") if path.is_file()]
    jobs = run_ray_job_command(cluster, "list").stdout
    assert "randsat run" in jobs
    assert not any(
        PASSWORD in text for text in [output.stdout, output.stderr, jobs, postgres.dump_database(url), *logs]
    )


def test_job_returns_its_exit_status_and_quotes_file_names(cluster, tmp_path):
    sweep = write_sweep(tmp_path / "a; echo $x '.toml", {"experiment": "toy.faulty", "fault": "raise"})
    assert (
        "as told"
        in wait_for_exit(start_submitter(cluster, sweep, str(tmp_path / "my store.db")), expect=1).stderr
    )
    assert read_rows("my store.db")[0]["sweep"] == "a; echo $x '"


def test_plain_ray_job_refuses_a_temporary_store(cluster, tmp_path):
    write_sweep("s.toml", {"experiment": "xorsat.thresholds", "k": 3})
    command = ["--working-dir", ".", "--", "randsat", "run", "s.toml"]
    assert "be lost" in run_ray_job_command(cluster, "submit", *command).stdout
    assert run_ray_job_command(cluster, "submit", *command, "--db", tmp_path / "kept.db").returncode == 0
    assert {row["status"] for row in read_rows("kept.db")} == {"done"}


def test_job_entrypoint_expands_a_glob_on_the_head(cluster, tmp_path):
    """The RayJob of cluster/kuberay.yaml relies on this to keep the name of the sweep."""
    write_sweep("mine.toml", {"experiment": "xorsat.thresholds", "k": 3})
    run_ray_job_command(
        cluster, "submit", "--", "sh", "-c", f"exec randsat run {tmp_path}/*.toml --db {tmp_path}/a.db"
    )
    assert read_rows("a.db")[0]["sweep"] == "mine"


def test_node_raises_the_open_file_limit_and_starts_no_client_server():
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard_limit))
    try:
        with LocalCluster() as head:
            processes = psutil.Process(head.nodes[0].pid).children()
            assert {process.rlimit(resource.RLIMIT_NOFILE)[0] for process in processes} == {hard_limit}
            assert not [process for process in processes if "ray.util.client.server" in process.cmdline()]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))


def test_node_exits_if_the_head_is_unreachable():
    command = [
        sys.executable,
        ROOT / "cluster/node.py",
        "127.0.0.1",
        f"--address=127.0.0.1:{find_free_port()}",
    ]
    node = subprocess.run(command, env=os.environ | {"RAY_AUTH_TOKEN": "x"}, capture_output=True, text=True)
    assert node.returncode == 1
    assert "no Ray cluster at" in node.stderr


def test_wrong_token_is_refused(cluster, sweep, tmp_path):
    arguments = "submit", sweep, "--address", cluster.dashboard, "--db", tmp_path / "a.db"
    assert (
        "uthentication"
        in wait_for_exit(start_command(*arguments, env={"RAY_AUTH_TOKEN": "wrong"}), expect=2).stderr
    )


def test_run_survives_actor_and_node_loss_and_uses_a_new_node(cluster, url, throttle_file):
    study = make_coin_study(d=[1, 2], samples=1200, log=str(Path.cwd()), throttle_file=str(throttle_file))
    driver = start_driver(cluster, write_sweep("s.toml", study), url)
    wait_until(lambda: count_logging_nodes() == 2)
    find_actor_processes(cluster.nodes[0])[0].kill()
    cluster.kill_node(cluster.nodes[1])
    cluster.add_node()
    wait_until(lambda: count_logging_nodes() == 3)
    throttle_file.unlink()
    assert wait_for_exit(driver).stderr.count("Lost a worker") >= 2
    run_in_process("undisturbed.db", Path("s.toml"))
    assert read_rows(url) == read_rows("undisturbed.db")


def test_killed_driver_and_stopped_job_change_no_row(cluster, url, sweep, expected_rows, throttle_file):
    driver = start_driver(cluster, sweep, url)
    wait_until_both_nodes_work(url)
    driver.kill()
    driver.communicate()
    submitter = start_submitter(cluster, sweep, url)
    job = read_job_id(submitter)
    wait_until(lambda: len(list_runs_with_samples(url)) == 2)
    run_ray_job_command(cluster, "stop", job)
    wait_for_exit(submitter, expect=3)
    throttle_file.unlink()
    wait_for_exit(start_driver(cluster, sweep, url))
    assert read_rows(url) == expected_rows


def test_postgresql_restart_changes_no_row(cluster, postgres, url, sweep, expected_rows, throttle_file):
    driver = start_driver(cluster, sweep, url)
    wait_until_both_nodes_work(url)
    postgres.stop_server()
    try:
        wait_until(lambda: "Waiting for" in driver.stderr.readline())
    finally:
        postgres.start_server()
    throttle_file.unlink()
    wait_for_exit(driver)
    assert read_rows(url) == expected_rows


def test_concurrent_drivers_count_each_sample_once(cluster, db, sweep, expected_rows, throttle_file):
    drivers = [start_driver(cluster, sweep, db, "--workers=1") for _ in range(2)]
    wait_until(lambda: count_done_samples(db) and len(list_runs_with_samples(db)) == 2)
    throttle_file.unlink()
    for driver in drivers:
        wait_for_exit(driver)
    assert read_rows(db) == expected_rows


def test_node_with_another_version_is_refused(cluster, sweep, tmp_path):
    shutil.copytree(PACKAGE_DIRECTORY, "other/randsat_ray")
    with Path("other/randsat_ray/errors.py").open("a") as file:
        file.write("# another version\n")
    cluster.kill_node(cluster.nodes[1])
    cluster.add_node(PYTHONPATH=str(tmp_path / "other"))
    try:
        assert (
            "another version of randsat"
            in wait_for_exit(start_driver(cluster, sweep, "a.db"), expect=2).stderr
        )
    finally:
        cluster.kill_node(cluster.nodes[1])


def test_sample_resumes_on_another_node_after_its_node_is_killed(url):
    def list_steps():
        return [line.split() for log in Path().glob("*.log") for line in log.read_text().splitlines()]

    study = {"experiment": "toy.chain", "stages": 1, "steps": 200, "seconds": 0.05, "log": str(Path.cwd())}
    with LocalCluster(head_cpu_count=0) as cluster:
        node = cluster.add_node()
        environment = cluster.environment | {"RANDSAT_CHECKPOINT_INTERVAL": "1"}
        driver = start_command(
            "run", write_sweep("s.toml", study), "--address", cluster.address, "--db", url, env=environment
        )
        wait_until(lambda: len(list_steps()) > 100)
        cluster.kill_node(node)
        cluster.add_node()
        assert "Lost a worker" in wait_for_exit(driver).stderr
    steps = list_steps()
    assert len({node for *_, node in steps}) == 2
    assert [step for _, step, _ in steps].count("1") == 1
    assert read_rows(url)[0]["value"] == randsat_ray.compute(**study)["value"][0]


class FaultInjector:
    """Runs a sweep that is too long to finish, and injects faults."""

    def __init__(self, cluster, postgres, url, rng):
        self.cluster, self.postgres, self.url, self.rng = cluster, postgres, url, rng
        self.sweep = self.write_sweep_file(1, 1)
        self.driver = start_driver(cluster, self.sweep, url)

    def write_sweep_file(self, *last_degrees):
        slow, fast = ({"from": 0.001, "to": last, "step": 0.001} for last in last_degrees)
        return write_sweep(
            Path("soak.toml"),
            make_coin_study(d=slow, sleep_seconds=0.01, until={"quantity": "height", "stderr": 0.07}),
            {"experiment": "xorsat.bpgd", "method": "instances", "k": 3, "d": fast, "n": 1e3, "samples": 2e4},
        )

    def wait_for_progress(self):
        before = count_done_samples(self.url)
        wait_until(lambda: count_done_samples(self.url) > before or self.driver.poll() is not None)
        assert self.driver.poll() is None, self.driver.stderr.read()
        time.sleep(self.rng.random())

    def kill_actor(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.rng.choice(wait_until(lambda: find_actor_processes(*self.cluster.nodes))).kill()

    def kill_node(self):
        self.cluster.kill_node(self.cluster.nodes[1])
        self.cluster.add_node()

    def kill_driver(self):
        self.driver.kill()
        self.driver.communicate()
        self.driver = start_driver(self.cluster, self.sweep, self.url)

    def stop_job(self):
        self.driver.terminate()
        wait_for_exit(self.driver, expect=3)
        self.driver = start_submitter(self.cluster, self.sweep, self.url)
        job = read_job_id(self.driver)
        self.wait_for_progress()
        run_ray_job_command(self.cluster, "stop", job)
        wait_for_exit(self.driver, expect=3)
        self.driver = start_driver(self.cluster, self.sweep, self.url)

    def restart_postgresql(self):
        self.postgres.stop_server(self.rng.choice(["fast", "immediate"]))
        self.postgres.start_server()

    def start_second_driver(self):
        second = start_driver(self.cluster, self.sweep, self.url)
        self.kill_actor()  # frees a CPU
        time.sleep(4)
        second.kill()
        second.communicate()


@pytest.mark.soak
@pytest.mark.timeout(7200)
def test_fifty_faults_change_no_row(cluster, postgres, url):
    rng = random.Random(int(os.environ.get("SOAK_SEED", "0")))
    injector = FaultInjector(cluster, postgres, url, rng)
    kinds = "kill_actor", "kill_node", "kill_driver", "stop_job", "restart_postgresql", "start_second_driver"
    for number in range(1, 51):
        injector.wait_for_progress()
        print(number, kind := rng.choice(kinds), count_done_samples(url), flush=True)
        getattr(injector, kind)()
    injector.driver.kill()
    injector.driver.communicate()
    reached = "SELECT MAX(d) AS d FROM results WHERE samples > 0 GROUP BY experiment ORDER BY experiment"
    wait_for_exit(
        start_driver(
            cluster, injector.write_sweep_file(*(row["d"] + 0.001 for row in query_store(url, reached))), url
        )
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"randsat_user_{TOYS.stem}.time.sleep", lambda seconds: None)
        run_in_process("undisturbed.db", injector.sweep)
    assert read_rows(url) == read_rows("undisturbed.db")
    print(f"{len(read_rows(url))} rows from {count_done_samples(url):,} samples are the same")
