import os
import sys

import pytest

import randsat_ray
from postgres import Postgres, find_binaries
from randsat_ray.cli import app
from randsat_ray.cli.console import configure_logging
from randsat_ray.errors import RandsatError
from support import TOYS

for name in list(os.environ):
    if name.startswith(("SLURM_", "RAY_", "PG")) or name in ("RANDSAT_DB", "RANDSAT_WORKER_TIMEOUT"):
        del os.environ[name]
os.environ["RANDSAT_LOAD"] = str(TOYS)
randsat_ray.load(TOYS)
configure_logging()


def pytest_collection_modifyitems(items):
    # The slowest files go first, so that no core is left waiting for one at the end.
    items.sort(key=lambda item: item.path.parent.name != "processes")


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    if not find_binaries():
        pytest.skip("PostgreSQL is not installed (Debian: apt-get install postgresql)")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def cli(capsys):
    """Run a command in this process, for those that start no Ray. Return its stdout and stderr."""

    def invoke_command(*arguments, expect=0):
        capsys.readouterr()
        try:
            app(list(map(str, arguments)), prog_name="randsat")
        except SystemExit as exit_request:
            status = exit_request.code
        except RandsatError as error:
            print(error, file=sys.stderr)
            status = error.exit_status
        output = capsys.readouterr()
        assert status == expect, output.err
        return output

    return invoke_command
