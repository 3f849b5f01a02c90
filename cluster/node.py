"""Run one Ray node until it is sent SIGTERM, within its allocation and contacting nothing outside.

    python cluster/node.py IP --head --port 6379
    python cluster/node.py IP --address HEAD_IP:6379

IP is this node's address. The other arguments go to `ray start`. All nodes and drivers of a cluster need
the same RAY_AUTH_TOKEN in their environment.
"""

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path

from randsat_ray.errors import InputError
from randsat_ray.installation import CACHE_VARIABLE, get_cache_root
from randsat_ray.scheduler import allocation
from randsat_ray.scheduler.ray import private_api
from randsat_ray.scheduler.ray.local_cluster import WORKER_VARIABLES
from randsat_ray.scheduler.ray.remote_cluster import check_reachable

# Ray's defaults are fixed ports, which other users of the machine may hold.
FREE_PORT_OPTIONS = ("--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0")


def _check_head(options):
    """Exit if the head cannot be reached. Ray would keep trying for many minutes."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--address")
    if address := parser.parse_known_args(options)[0].address:
        try:
            check_reachable(address)
        except InputError as error:
            sys.exit(str(error))


def _list_default_options(ip_address):
    return [
        f"--node-ip-address={ip_address}",
        f"--num-cpus={allocation.get_cpu_count()}",
        f"--memory={int(allocation.get_usable_memory())}",
        "--num-gpus=0",
        "--object-store-memory=500000000",
        "--log-color=false",
        *FREE_PORT_OPTIONS,
    ]


def main(ip_address, *options):
    if "RAY_AUTH_TOKEN" not in os.environ:
        sys.exit("Set RAY_AUTH_TOKEN first, for example to the output of `openssl rand -hex 32`.")
    _check_head(options)
    # The head holds two descriptors for each worker, and `ray start` keeps the usual limit of 1024.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with tempfile.TemporaryDirectory(prefix="randsat-node-") as home:
        # Ray gets its own home directory, so set the paths that jobs would derive from the real one.
        os.environ.setdefault("PGPASSFILE", str(Path.home() / ".pgpass"))
        os.environ[CACHE_VARIABLE] = str(get_cache_root())
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        os.environ |= private_api.NO_TELEMETRY_VARIABLES | WORKER_VARIABLES | {"RAY_AUTH_MODE": "token"}
        os.environ |= private_api.create_offline_home(Path(home))
        with private_api.import_node_command(ip_address) as run_ray_command:
            run_ray_command(["start", "--block", *_list_default_options(ip_address), *options])


if __name__ == "__main__":
    main(*sys.argv[1:])
