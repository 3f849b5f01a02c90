"""Joining a Ray cluster that is already running."""

import contextlib
import os
import socket
from collections.abc import Iterator
from urllib.parse import urlsplit

from randsat_ray.errors import InputError, RandsatError
from randsat_ray.scheduler.ray import private_api

CONNECT_TIMEOUT_SECONDS = 5


def resolve_cluster_address(argument: str | None) -> str | None:
    """Return HOST:PORT of the cluster to join, or None for a private Ray. Raise InputError if unreachable."""
    address = argument or os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        return None
    if address == "auto":
        try:
            address = private_api.find_running_cluster()
        except ConnectionError:
            raise InputError("--address auto: no Ray cluster is running on this machine") from None
    if "://" in address:
        raise InputError(
            f"--address: `run` takes HOST:PORT or auto, on a node of the cluster. "
            f"From elsewhere, use `randsat submit` with the dashboard's URL, not {address}."
        )
    check_reachable(address)
    return address


def check_reachable(address: str) -> None:
    """Raise InputError unless a server listens at `address` (HOST:PORT). Ray would retry for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("write it as HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(f"--address: no Ray cluster at {address}: {error}") from None


@contextlib.contextmanager
def join_cluster(address: str) -> Iterator[None]:
    # A driver takes its IP address from its node, so the loopback settings do not restrict it.
    with private_api.apply_private_settings():
        import ray

        try:
            private_api.connect_driver(address=address)
        except Exception as error:
            raise RandsatError(f"--address: cannot join the cluster at {address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()
