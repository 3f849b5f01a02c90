import math
import os
import socket
import time
from pathlib import Path

import pytest

from randsat_ray.scheduler import allocation
from randsat_ray.scheduler.ray import jobs
from randsat_ray.scheduler.time_limit import resolve_time_limit
from support import make_coin_study, write_sweep


@pytest.mark.parametrize(
    ("argument", "seconds"),
    [
        ("23h", 82800),
        ("1h30m", 5400),
        ("1.5 min", 90),
        ("3-00:00", 3 * 86400),
        ("2-12", 60 * 3600),
        (2.5, 2.5),
        ("2:00", 120),
        ("1-00:01:00", 86460),
    ],
)
def test_time_limit_is_parsed(argument, seconds):
    assert resolve_time_limit(argument) == seconds


def test_time_limit_without_unit_is_refused(cli):
    assert (
        "needs a unit: 30m"
        in cli("run", write_sweep("s.toml", make_coin_study()), "--time-limit=30", expect=2).err
    )


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
            {
                "memory/memory.limit_in_bytes": 2**31,
                "cpu/cpu.cfs_quota_us": 1000,
                "cpu/cpu.cfs_period_us": 1000,
            },
        ),
        (
            "4:memory:/job/step\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": 2**31,
                "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
                "cpu/job/cpu.cfs_quota_us": 1500,
                "cpu/job/cpu.cfs_period_us": 1000,
            },
        ),
        (
            "0::/user/job/step",
            {
                "user/memory.max": 2**31,
                "user/job/cpu.max": "1000 1000",
                "user/job/step/memory.max": "max",
                "user/job/step/cpu.max": "max 1000",
            },
        ),
    ],
    ids=["v1-container", "v1-nested", "v2-nested"],
)
def test_cgroup_limits_bound_the_allocation(monkeypatch, membership, files):
    for name, content in (files | {"membership": membership}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    monkeypatch.setattr(allocation, "CGROUP_ROOT", Path.cwd())
    monkeypatch.setattr(allocation, "CGROUP_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert allocation.get_cpu_count() == 1
    assert allocation.get_usable_memory() == allocation.USABLE_MEMORY_FRACTION * 2**31


def test_submit_times_out_on_a_stalled_connection(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(jobs, "REQUEST_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "unused")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"--address=http://127.0.0.1:{server.getsockname()[1]}"
        output = cli(
            "submit", write_sweep("s.toml", make_coin_study()), address, "--db", tmp_path / "a.db", expect=2
        )
    assert "timed out" in output.err


def test_default_time_limit_is_slurm_deadline_minus_a_margin(monkeypatch):
    assert resolve_time_limit(None) == math.inf
    Path("squeue").write_text("#!/bin/sh\necho 6 0:05; echo 7 10:00\n")
    Path("squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert resolve_time_limit(None) == 540
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time()) + 7200))
    assert resolve_time_limit(None) == pytest.approx(7080, abs=30)


def test_slurm_variables_bound_the_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1000")
    assert allocation.get_cpu_count() == 1
    assert 0.5e9 < allocation.get_usable_memory() < 1000 * 2**20
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4096")
    assert allocation.get_cpu_count() <= len(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    "option",
    [
        "--time-limit=soon",
        "--time-limit=0s",
        "--workers=0",
        "--shard=3/3",
        "--shard=1",
        "--address=localhost",
        "--address=http://127.0.0.1:8265",
        "--db=:memory:",
        "--db=no/such/directory.db",
        "--db=mysql://127.0.0.1/x",
    ],
)
def test_invalid_option_is_named(cli, option):
    assert (
        option.partition("=")[0] in cli("run", write_sweep("s.toml", make_coin_study()), option, expect=2).err
    )
    assert not Path("randsat.db").exists()


def test_job_driver_refuses_a_temporary_store(cli, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    directory = Path("session/runtime_resources/working_dir_files").absolute()
    directory.mkdir(parents=True)
    for store in ("randsat.db", directory / "randsat.db"):
        assert "be lost" in cli("run", write_sweep("s.toml", make_coin_study()), "--db", store, expect=2).err
        assert not Path(store).exists()


@pytest.mark.parametrize(
    ("store", "expected_text"),
    [
        ("postgresql://me:hunter2@127.0.0.1/x", ".pgpass"),
        ("postgresql://me@127.0.0.1/x?password=hunter2", ".pgpass"),
        ("postgresql://me:a@hunter2@127.0.0.1/x", "%40"),
        ("postgresql:/me:hunter2@127.0.0.1/x", "not a URL"),
        ("host=127.0.0.1 password=hunter2", "not a URL"),
        ("postgresql://me:a@hunter2?b@127.0.0.1/x", "%40"),
        ("relative.db", "be lost"),
    ],
)
def test_submit_refuses_passwords_and_temporary_stores(cli, store, expected_text):
    message = cli(
        "submit", write_sweep("s.toml", make_coin_study()), "--address=none", "--db", store, expect=2
    ).err
    assert expected_text in message
    assert "hunter2" not in message
