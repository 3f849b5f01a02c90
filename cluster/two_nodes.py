"""A Ray cluster of two nodes on this machine, on loopback, for trying jobs out. Ctrl-C ends it.

python cluster/two_nodes.py
"""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 120


def find_free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class LocalCluster:
    """A head node, and any nodes that are added. Each has one CPU by default."""

    def __init__(self, head_cpu_count=1):
        self._head_cpu_count = head_cpu_count

    def __enter__(self):
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="randsat-", dir="/tmp", ignore_cleanup_errors=True
        )
        self.directory = Path(self._temporary_directory.name)
        port, dashboard_port = find_free_port(), find_free_port()
        self.address, self.dashboard = f"{HOST}:{port}", f"http://{HOST}:{dashboard_port}"
        self.environment = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.nodes = []
        ports = f"--port={port}", f"--dashboard-port={dashboard_port}"
        try:
            self._start_node(
                "--head", *ports, f"--num-cpus={self._head_cpu_count}", f"--temp-dir={self.directory}"
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self.nodes):
            self.kill_node(node)
        self._temporary_directory.cleanup()

    def add_node(self, *options, **variables):
        return self._start_node(f"--address={self.address}", *options, **variables)

    def kill_node(self, node):
        # Workers and jobs have process groups of their own, so kill the process tree.
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        node.wait()
        self.nodes.remove(node)

    def _start_node(self, *options, **variables):
        log = self.directory / f"node-{time.monotonic_ns()}.log"
        with log.open("w") as output:
            node = subprocess.Popen(
                [
                    sys.executable,
                    "-u",
                    Path(__file__).with_name("node.py"),
                    HOST,
                    "--num-cpus=1",
                    *options,
                ],
                env=os.environ | self.environment | {"TMPDIR": str(self.directory)} | variables,
                cwd=self.directory,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.nodes.append(node)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while "will now block" not in log.read_text():
            if node.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"a node did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return node


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), LocalCluster() as cluster:
        cluster.add_node()
        settings = cluster.directory / "settings.sh"  # only this user can enter the directory
        variables = cluster.environment | {
            "RAY_ADDRESS": cluster.address,
            "RAY_API_SERVER_ADDRESS": cluster.dashboard,
        }
        settings.write_text("".join(f"export {name}={value}\n" for name, value in variables.items()))
        print(f"Two nodes are up. In another shell:\n  . {settings}")
        print('  randsat submit sweeps/quickstart.toml --db "$PWD/randsat.db"', flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
