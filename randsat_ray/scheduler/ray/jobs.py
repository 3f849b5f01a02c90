"""Submitting sweeps as a Ray job."""

import logging
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from randsat_ray.errors import InputError, RandsatError
from randsat_ray.scheduler.ray import private_api
from randsat_ray.store.url import DatabaseUrl

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
MAX_OUTAGE_SECONDS = 300
REQUEST_TIMEOUT_SECONDS = 20


def check_store_outlives_job(url: DatabaseUrl) -> None:
    """In the driver of a Ray job, raise InputError if `url` is a file that is deleted with the job."""
    if private_api.is_job_driver():
        _check_persistent_path(url)


def submit_job(
    sweeps: Sequence[Path],
    load_files: Sequence[Path],
    address: str,
    db: str,
    options: list[str],
    write_log: Callable[[str], object],
) -> int:
    """Upload the files, run `randsat run` with `options` on the cluster, and return its exit status.

    Args:
        address: The URL of Ray's dashboard.
        write_log: Receives each new part of the job's output.
    """
    url = DatabaseUrl.from_argument(db)
    if url.has_password:
        raise InputError(
            "--db: the URL holds a password, and everyone with access to the dashboard can read a job's "
            "command. Leave it out, and put it in ~/.pgpass on the head node."
        )
    _check_persistent_path(url)
    if not address.startswith(("http://", "https://")):
        raise InputError(f"--address: give the dashboard's URL, such as http://127.0.0.1:8265, not {address}")
    # Ray's client would let $RAY_ADDRESS override its argument.
    with private_api.apply_private_settings({"RAY_API_SERVER_ADDRESS": address}):
        with tempfile.TemporaryDirectory() as directory:
            names = [
                _stage_file(path, Path(directory), index) for index, path in enumerate([*sweeps, *load_files])
            ]
            load_options = [f"--load={name}" for name in names[len(sweeps) :]]
            command = ["randsat", "run", *names[: len(sweeps)], f"--db={db}", *load_options, *options]
            logging.disable(logging.INFO)  # Ray logs each step of the upload
            try:
                client = private_api.create_job_client(address, REQUEST_TIMEOUT_SECONDS)
                job_id = client.submit_job(
                    entrypoint=shlex.join(command), runtime_env={"working_dir": directory}
                )
            except Exception as error:
                raise InputError(f"--address: cannot submit a job to {address}: {error}") from None
            finally:
                logging.disable(logging.NOTSET)
        logger.info(
            f"Submitted {job_id}. It continues after Ctrl-C. To stop it: "
            f"ray job stop --address {address} {job_id}"
        )
        return _follow_job(client, job_id, write_log)


def _check_persistent_path(url: DatabaseUrl) -> None:
    # A job's working directory is below Ray's session directory, which is removed afterwards.
    if (path := url.path) and (not path.is_absolute() or "runtime_resources" in path.resolve().parts):
        raise InputError(
            f"--db: in a Ray job, {path} would be in a temporary directory and be lost. "
            "Give a PostgreSQL URL, or an absolute path on a disk of the head node that outlives the job."
        )


def _stage_file(path: Path, directory: Path, index: int) -> str:
    """Copy a file under its own name, which is the default name of its sweep. Return its relative path."""
    (directory / str(index)).mkdir()
    shutil.copyfile(path, directory / str(index) / path.name)
    return f"{index}/{path.name}"


def _follow_job(client: Any, job_id: str, write_log: Callable[[str], object]) -> int:
    log_offset, last_reply_at = 0, time.monotonic()
    while True:
        try:
            info = client.get_job_info(job_id)
            log = client.get_job_logs(job_id)
        except (OSError, RuntimeError) as error:
            if time.monotonic() - last_reply_at > MAX_OUTAGE_SECONDS:
                raise RandsatError(
                    f"lost the connection to {job_id}, which may still be running: {error}"
                ) from None
        else:
            write_log(log[log_offset:])
            log_offset, last_reply_at = max(log_offset, len(log)), time.monotonic()
            if info.status.is_terminal():
                return _get_exit_status(info)
        time.sleep(POLL_SECONDS)


def _get_exit_status(info: Any) -> int:
    status: int | None = {"SUCCEEDED": 0, "STOPPED": 3}.get(info.status.value, info.driver_exit_code)
    if status in (0, 1, 2, 3):
        return status
    hint = " Is randsat installed on the head node, and on Ray's PATH?" if status == 127 else ""
    raise RandsatError(f"the job failed: {str(info.message).splitlines()[0]}{hint}")
