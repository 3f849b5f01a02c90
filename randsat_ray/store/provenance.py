"""Recording the sweep file and code of a run, and detecting later changes to them."""

import hashlib
import logging
import platform
from importlib import metadata

from sqlalchemy import Connection, insert, select

from randsat_ray.declaration import Method, catalogue
from randsat_ray.installation import hash_sources
from randsat_ray.statistics import ESTIMATOR_VERSION
from randsat_ray.store.reader import Reader
from randsat_ray.store.tables import get_utc_time, methods, runs, sweeps
from randsat_ray.sweep.reader import Sweep, read_sweep_name

logger = logging.getLogger(__name__)

LIBRARIES = ("randsat-ray", "numpy", "numba", "scipy", "ray", "sqlalchemy")


def add_run(connection: Connection, sweep_row: int, sweep: Sweep, **run_status: object) -> int:
    """Insert a row of `runs`, with `run_status` as further column values. Return its `id`."""
    versions = {name: metadata.version(name) for name in LIBRARIES}
    versions |= {"python": platform.python_version(), "source": hash_sources()}
    versions |= {
        str(method): source_hash for method in sweep.methods if (source_hash := compute_source_hash(method))
    }
    versions |= _hash_loaded_components(sweep)
    statement = insert(runs).values(
        sweep=sweep_row,
        sweep_text=sweep.text,
        versions=versions,
        driver_host=platform.node(),
        started_at=get_utc_time(),
        updated_at=get_utc_time(),
        **run_status,
    )
    primary_key = connection.execute(statement).inserted_primary_key
    assert primary_key is not None
    return int(primary_key.id)


def resolve_sweep_name(reader: Reader, name_or_file: str) -> str:
    """Return the name of a stored sweep, given it or its file. Warn if the file changed since its run."""
    name, text = read_sweep_name(name_or_file)
    query = select(runs.c.sweep_text).join(sweeps).where(sweeps.c.name == reader.require_sweep(name))
    with reader.open_connection() as connection:
        last_run_text = connection.scalar(query.order_by(runs.c.started_at.desc()).limit(1))
    if text and last_run_text and text != last_run_text:
        logger.warning(
            f"{name_or_file} has changed since it was last run. The results are those of that run."
        )
    return name


def is_source_modified(connection: Connection, method: Method) -> bool:
    """Return whether the user's file that declares `method` changed after this version's first samples."""
    key = {"experiment": method.experiment.name, "method": method.name, "version": method.version}
    stored_hash: str | None = connection.scalar(select(methods.c.source_hash).filter_by(**key))
    return stored_hash != compute_source_hash(method)


def find_modified_sources(connection: Connection, sweep: Sweep) -> list[str]:
    """Name the methods, solvers and ensembles whose file changed after their version's first samples."""
    user_methods = filter(compute_source_hash, sweep.methods)
    modified = [str(method) for method in user_methods if is_source_modified(connection, method)]
    if component_hashes := _hash_loaded_components(sweep):
        first_hashes: dict[str, str] = {}
        for versions in connection.scalars(
            select(runs.c.versions).where(runs.c.samples > 0).order_by(runs.c.id)
        ):
            first_hashes = versions | first_hashes
        modified += [
            label for label, digest in component_hashes.items() if first_hashes.get(label, digest) != digest
        ]
    return modified


def identify_estimator(method: Method) -> str:
    """Return a text that changes whenever the same samples of `method` may give other estimates."""
    return f"{ESTIMATOR_VERSION} {compute_source_hash(method) or ''}".strip()


def compute_source_hash(method: Method) -> str | None:
    """Return a hash of the user's file that declares `method`, or None if it is built in."""
    source = catalogue.get_experiment_source(method)
    return _hash_source(source) if source else None


def _hash_loaded_components(sweep: Sweep) -> dict[str, str]:
    """Return the file hash of each loaded solver and ensemble that `sweep` uses, by name and version."""
    return {
        f"{registry.kind} {name} (version {registry.loaded[name].version})": _hash_source(source)
        for registry, name, source in catalogue.list_loaded_components()
        if any(name in request.point.values for request in sweep.iterate_known_requests())
    }


def _hash_source(source: catalogue.Source) -> str:
    return hashlib.blake2b(source.text.encode(), digest_size=8).hexdigest()
