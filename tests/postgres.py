"""A PostgreSQL server of the tests' own, on loopback, with the roles of db/roles.sql."""

import contextlib
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import ROOT
from two_nodes import find_free_port

PASSWORD = "not-for-logs-4f1c"
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def find_binaries():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __enter__(self):
        self.directory, self.port = Path(tempfile.mkdtemp(prefix="randsat-pg-", dir="/tmp")), find_free_port()
        self._database_ids, self._as_user = itertools.count(), {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.directory, nobody.pw_uid, nobody.pw_gid)
        self._run_program(
            "initdb", "-D", "data", "-U", "postgres", "--auth-host=scram-sha-256", "--no-sync", "--locale=C"
        )
        self.start_server()
        self.run_psql("-v", "database=randsat", input=(ROOT / "db/roles.sql").read_text())
        self.run_psql(
            input="".join(
                f"ALTER ROLE randsat_{role} PASSWORD '{PASSWORD}';" for role in ("writer", "reader")
            )
        )
        return self

    def __exit__(self, *_):
        self.stop_server()
        shutil.rmtree(self.directory)

    def start_server(self):
        options = f"-p {self.port} -k {self.directory} -c listen_addresses=127.0.0.1"
        self._run_program("pg_ctl", "-D", "data", "-l", "log", "-o", options, "--wait", "start")

    def stop_server(self, mode="immediate"):
        self._run_program("pg_ctl", "-D", "data", "-m", mode, "--wait", "stop")

    def create_database(self):
        name = f"test{next(self._database_ids)}"
        self.run_psql("-c", f"CREATE DATABASE {name} OWNER randsat_writer ENCODING 'UTF8' TEMPLATE template0")
        return self.get_url(name)

    def get_url(self, database, role="writer"):
        return f"postgresql://randsat_{role}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def run_psql(self, *arguments, **options):
        connection = "-h", self.directory, "-p", str(self.port), "-U", "postgres"
        return self._run_program("psql", *connection, "-v", "ON_ERROR_STOP=1", *arguments, **options)

    @contextlib.contextmanager
    def start_pgbouncer(self, url):
        """Yield `url` as reached through PgBouncer, whose one server session all clients share."""
        port = find_free_port()
        (self.directory / "users").write_text(f'"randsat_writer" "{PASSWORD}"\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "log_connections = 0\nlog_disconnections = 0\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        command = [PGBOUNCER, "pgbouncer.ini"]
        with subprocess.Popen(
            command, cwd=self.directory, stderr=subprocess.PIPE, text=True, **self._as_user
        ) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def dump_database(self, url):
        return self._run_program("pg_dump", url)

    def _run_program(self, program, *arguments, **options):
        command = [find_binaries() / program, *arguments]
        result = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, **self._as_user, **options
        )
        assert result.returncode == 0, result.stderr
        return result.stdout
