"""A private Ray: it listens on loopback, requires a token, and contacts no other host."""

import contextlib
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from randsat_ray.installation import CACHE_VARIABLE, get_cache_root
from randsat_ray.scheduler import allocation
from randsat_ray.scheduler.ray import private_api

DIRECTORY_PREFIX = "randsat-ray-"
MAX_DIRECTORY_BYTES = 43  # Ray's sockets are below it, and the length of their paths is limited
STALE_DIRECTORY_SECONDS = 120
OBJECT_STORE_BYTES_PER_WORKER = 50_000_000

NO_METRICS_VARIABLES = {"RAY_enable_metrics_collection": "0", "RAY_task_events_report_interval_ms": "0"}
WORKER_VARIABLES = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "RAY_worker_niceness": "0",  # at Ray's 15, a worker gets 3% of a CPU that another process competes for
}


@contextlib.contextmanager
def start_local_cluster(worker_count: int) -> Iterator[None]:
    """Start a private Ray and connect to it. On exit, kill its processes and delete its files."""
    token_variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with (
        _create_private_directory() as directory,
        private_api.apply_private_settings(NO_METRICS_VARIABLES | token_variables),
    ):
        child_variables = {
            **WORKER_VARIABLES,
            **private_api.create_offline_home(directory),
            CACHE_VARIABLE: str(get_cache_root()),
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        }
        earlier_children = set(psutil.Process().children())
        ray_children: set[psutil.Process] | None = None
        try:
            object_store_memory = OBJECT_STORE_BYTES_PER_WORKER * (worker_count + 1)
            with private_api.override_environment(child_variables), _block_sigterm_in_children():
                private_api.start_head_and_connect(
                    worker_count, allocation.get_usable_memory(), object_store_memory, directory
                )
            ray_children = set(psutil.Process().children()) - earlier_children
            yield
        finally:
            processes = _list_process_trees(
                ray_children or set(psutil.Process().children()) - earlier_children
            )
            private_api.disconnect_without_stopping_processes()
            _kill_processes(processes)


@contextlib.contextmanager
def _block_sigterm_in_children() -> Iterator[None]:
    """Slurm signals every process of a job, and a driver hangs if its Ray exits first."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextlib.contextmanager
def _create_private_directory() -> Iterator[Path]:
    parent = Path(tempfile.gettempdir())
    if len(os.fsencode(parent / f"{DIRECTORY_PREFIX}12345678")) > MAX_DIRECTORY_BYTES:
        parent = Path("/tmp")
    _remove_stale_directories(parent)
    with (
        tempfile.TemporaryDirectory(
            prefix=DIRECTORY_PREFIX, dir=parent, ignore_cleanup_errors=True
        ) as directory,
        FileLock(Path(directory, "in-use")),
    ):
        yield Path(directory)


def _remove_stale_directories(parent: Path) -> None:
    """Remove the directories of this user's killed runs."""
    for lock in parent.glob(f"{DIRECTORY_PREFIX}*/in-use"):
        with contextlib.suppress(OSError, Timeout):
            status = lock.parent.lstat()
            if status.st_uid == os.getuid() and time.time() - status.st_mtime > STALE_DIRECTORY_SECONDS:
                with FileLock(lock, blocking=False):
                    shutil.rmtree(lock.parent)


def _list_process_trees(roots: set[psutil.Process]) -> list[psutil.Process]:
    processes = list(roots)
    for root in roots:
        with contextlib.suppress(psutil.NoSuchProcess):
            processes += root.children(recursive=True)
    return processes


def _kill_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + 1
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.ppid() == os.getpid():
                process.wait(max(deadline - time.monotonic(), 0))
            # The others are reaped by init, so waiting ends once they are zombies.
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
