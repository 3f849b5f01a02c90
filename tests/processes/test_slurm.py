"""Both Slurm scripts on a real two-node Slurm, whose default partition is down."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import (
    BIN,
    ROOT,
    TIMEOUT_SECONDS,
    make_coin_study,
    query_store,
    read_rows,
    run_in_process,
    write_sweep,
)

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged", "ip"])),
    reason="the Slurm tests need root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2",
)
OPTIONS = (
    "--partition=long --account=physics --time=1 --cpus-per-task=1 --job-name='my sweep' --output=job.log"
)
EXPECTED_FIELDS = [
    "Partition=long",
    "Account=physics",
    "TimeLimit=00:01:00",
    "JobName=my sweep",
    "CPUs/Task=1",
]
# The throttle file is removed once a successor exists, so the first job cannot finish within its limit.
WAIT_FOR_CHAIN = """
while [ -n "$(squeue --noheader)" ]; do
    grep -qs Submitted job.log && rm -f throttle
    sleep 1
done
scontrol show job --oneliner > jobs
"""


def run_on_slurm(commands):
    """Return scontrol's line for each job, and the jobs' log."""
    Path("cluster").symlink_to(ROOT / "cluster")
    Path("throttle").touch()
    subprocess.run(
        [Path(__file__).with_name("slurm-cluster"), "bash", "-c", commands + WAIT_FOR_CHAIN],
        env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"},
        timeout=2 * TIMEOUT_SECONDS,
        check=True,
    )
    log = Path("job.log").read_text()
    print(log)
    return Path("jobs").read_text().splitlines(), log


def write_slow_sweep():
    return write_sweep(
        Path("s.toml"), make_coin_study(d=[1, 2], samples=400, throttle_file=str(Path("throttle").absolute()))
    )


def assert_completed_with_options(jobs, log, *fields):
    for job in jobs:
        assert [
            field for field in ["JobState=COMPLETED", *EXPECTED_FIELDS, *fields] if field not in job
        ] == []
    assert re.search(r"(\d) of \1 points? done", log)
    assert not re.search(r"\x1b|ray stop|Ray runtime|Traceback|[Ww]arning|srun", log)


def test_cluster_script_uses_both_nodes_and_resubmits_with_its_options():
    sweep = write_slow_sweep()
    # Another user holds the port of Ray's client server.
    hold_port = (
        "python -c 'import socket, time; s = socket.create_server((\"\", 10001)); time.sleep(1e3)' &\n"
    )
    jobs, log = run_on_slurm(
        f"{hold_port}sbatch {OPTIONS} --nodes=2 --mem=3G cluster/slurm.sbatch s.toml --db a.db"
    )
    assert len(jobs) >= 2
    assert_completed_with_options(jobs, log, "NumNodes=2", "MinMemoryNode=3G")
    assert query_store("a.db", "SELECT worker_hosts FROM runs")[0] == {"worker_hosts": '["node1", "node2"]'}
    run_in_process("undisturbed.db", sweep)
    assert read_rows("a.db") == read_rows("undisturbed.db")


def test_array_script_resubmits_each_task_with_its_options(cli):
    sweep = write_slow_sweep()
    jobs, log = run_on_slurm(
        f"sbatch {OPTIONS} --open-mode=append --array=0-1 --mem=3G cluster/array.sbatch s.toml shards"
    )
    assert len(jobs) >= 3
    assert_completed_with_options(jobs, log, "MinMemoryNode=3G")
    cli("merge", *Path("shards").glob("*.db"), "--db=merged.db")
    run_in_process("undisturbed.db", sweep)
    assert read_rows("merged.db") == read_rows("undisturbed.db")


def test_cluster_script_fails_immediately_if_a_node_has_no_usable_address():
    write_slow_sweep()
    misconfigure = "scontrol update NodeName=node2 NodeAddr=127.0.0.1\n"
    script = "SLURM_JOB_NODELIST='node[1-2]' bash cluster/slurm.sbatch s.toml 2> job.log; echo $? > status"
    _, log = run_on_slurm(misconfigure + script)
    assert Path("status").read_text() == "1\n"
    assert "node node2 resolves to 127.0.0.1" in log
