"""Every use of Ray's internals. Check this module against Ray's source when its version changes.

Ray is imported inside the functions, since that takes a second and reads the environment.
"""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

# Ray reads these at import, in this process and in those that it starts.
NO_TELEMETRY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
}
# At 0, Ray listens on loopback only, and does not look up a route to a public address to find its own.
CLUSTER_MODE_VARIABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


@contextlib.contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def apply_private_settings(variables: Mapping[str, str] = {}) -> Iterator[None]:
    """Keep Ray on loopback and without telemetry, and set `variables`, even if it is already imported."""
    with contextlib.ExitStack() as stack:
        stack.callback(_reload_settings)
        # Imported before the environment changes, so that the caller's later use of Ray is unaffected.
        from ray._private import ray_constants

        stack.enter_context(
            override_environment({**NO_TELEMETRY_VARIABLES, CLUSTER_MODE_VARIABLE: "0", **variables})
        )
        stack.enter_context(_replace_attribute(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        stack.enter_context(_replace_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False))
        _reload_settings()
        yield


def create_offline_home(directory: Path) -> dict[str, str]:
    """Return the variables that make `directory` a home in which Ray queries no cloud metadata service."""
    (directory / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(directory)}


def connect_driver(**options: Any) -> None:
    """Call `ray.init(**options)`, without its side effects on the calling program."""
    import ray
    from ray._private import utils
    from ray.job_config import JobConfig

    with (
        # Ray's handler aborts the process 3 s after SIGTERM, also while results are being committed.
        _replace_attribute(utils, "set_sigterm_handler", lambda handler: None),
        # Ray would publish the command line, which may hold the database's password.
        _replace_attribute(utils, "get_entrypoint_name", lambda: "randsat run"),
    ):
        # A client job does not put the working directory first on the workers' import path.
        ray.init(
            job_config=JobConfig(_client_job=True),
            log_to_driver=False,
            logging_level=logging.ERROR,
            **options,
        )


def start_head_and_connect(cpu_count: int, memory: float, object_store_memory: int, directory: Path) -> None:
    """Start a Ray on this machine, with its temporary files in `directory`."""
    from ray._private.node import Node

    # Without a dashboard, the API server loads only the usage reporter, which is what queries cloud metadata.
    with _replace_attribute(Node, "start_api_server", lambda *_, **__: None):
        connect_driver(
            address="local",
            num_cpus=cpu_count,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=object_store_memory,
            _memory=int(memory),
            _temp_dir=str(directory),
        )


def disconnect_without_stopping_processes() -> None:
    """Call `ray.shutdown`, and leave it to the caller to kill Ray's processes.

    Ray would wait a second for each in turn, which outlasts the grace period after a scheduler's SIGTERM.
    """
    import ray
    from ray._private.node import Node

    with _replace_attribute(Node, "kill_all_processes", lambda *_, **__: None):
        ray.shutdown()


def find_running_cluster() -> str:
    """Return the address of the cluster that this machine is a node of. Raise ConnectionError if none."""
    with apply_private_settings():
        from ray._private.services import get_ray_address_from_environment

        return str(get_ray_address_from_environment("auto", None))


def is_job_driver() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def create_job_client(address: str, timeout_seconds: float) -> Any:
    """Return a JobSubmissionClient with a timeout. Ray's own waits for ever on a stalled connection."""
    from ray.job_submission import JobSubmissionClient

    class ClientWithTimeout(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            options.setdefault("timeout", timeout_seconds)
            return super()._do_request(method, endpoint, **options)

    return ClientWithTimeout(address)


@contextlib.contextmanager
def import_node_command(ip_address: str) -> Iterator[Callable[[list[str]], object]]:
    """Yield Ray's command line, set up for a node at `ip_address`. Ray must not have been imported yet."""
    # `ray start` needs cluster mode to join a cluster. Its child processes must not look up a route.
    os.environ[CLUSTER_MODE_VARIABLE] = "1"
    from ray._private import services
    from ray.scripts import scripts

    os.environ[CLUSTER_MODE_VARIABLE] = "0"
    with (
        _replace_attribute(services, "node_ip_address_from_perspective", lambda address=None: ip_address),
        # Ray Client's server has no switch, and stops the head if another user holds its port.
        _replace_attribute(scripts, "get_ray_client_dependency_error", ImportError),
    ):
        yield scripts.cli


def read_cpu_quota(cgroup: Path) -> float | None:
    """Return the number of CPUs that a cgroup directory, of version 1 or 2, allows. Its cpuset is ignored."""
    from ray._private.utils import _get_docker_cpus

    return _get_docker_cpus(cgroup / "cpu.cfs_quota_us", cgroup / "cpu.cfs_period_us", "", cgroup / "cpu.max")


def read_memory_limit(cgroup: Path) -> float:
    """Return the bytes that a cgroup directory allows, or the machine's memory if that is less."""
    from ray._common.utils import get_system_memory

    return float(get_system_memory(str(cgroup / "memory.limit_in_bytes"), str(cgroup / "memory.max")))


def _reload_settings() -> None:
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextlib.contextmanager
def _replace_attribute(owner: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(owner, name)  # raises if a new Ray has renamed it, rather than losing the protection
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
