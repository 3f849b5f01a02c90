"""The address of a store: a SQLite path or a PostgreSQL URL."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from randsat_ray.errors import InputError

DEFAULT_STORE_PATH = "randsat.db"
STORE_ENVIRONMENT_VARIABLE = "RANDSAT_DB"

_SECRET_OPTIONS = ("password", "sslpassword")
_INVALID_URL_MESSAGE = "--db: this is not a URL such as postgresql://user@host:5432/database"


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    """Its `str` and `repr` omit passwords, so it is safe in messages."""

    sqlalchemy_url: URL

    @classmethod
    def from_argument(cls, db: str | os.PathLike[str] | None) -> DatabaseUrl:
        """Parse the value of `--db`: a path, a URL, or None for $RANDSAT_DB or else randsat.db.

        Raises:
            InputError: `db` is malformed, in memory, or neither SQLite nor PostgreSQL.
        """
        text = os.fspath(
            os.environ.get(STORE_ENVIRONMENT_VARIABLE) or DEFAULT_STORE_PATH if db is None else db
        )
        if "://" not in text and re.search(r"^postgres(ql)?[:+]|password *=", text):
            raise InputError(_INVALID_URL_MESSAGE)
        url = _parse_url(text) if "://" in text else URL.create("sqlite", database=text)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return cls(url.set(drivername="postgresql+psycopg"))
        if url.get_backend_name() != "sqlite":
            raise InputError(f"--db: a store is SQLite or PostgreSQL, not '{url.get_backend_name()}'")
        if url.database in (None, "", ":memory:"):
            raise InputError("--db: a store in memory would be lost. Give the path of a file.")
        return cls(URL.create("sqlite", database=os.path.expanduser(str(url.database))))  # noqa: PTH111

    def __repr__(self) -> str:
        if self.path:
            return str(self.path)
        url = self.sqlalchemy_url.set(drivername="postgresql").difference_update_query(_SECRET_OPTIONS)
        return url._replace(password=None).render_as_string()

    @property
    def path(self) -> Path | None:
        """The file of a SQLite store, or None for PostgreSQL."""
        return Path(str(self.sqlalchemy_url.database)) if self.sqlalchemy_url.drivername == "sqlite" else None

    @property
    def has_password(self) -> bool:
        return self.sqlalchemy_url.password is not None or any(
            key in self.sqlalchemy_url.query for key in _SECRET_OPTIONS
        )


def _parse_url(text: str) -> URL:
    # These messages never quote the URL: a malformed one may contain a password anywhere.
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        raise InputError(_INVALID_URL_MESSAGE) from None
    if url.get_backend_name() != "sqlite" and text.count("@") > 1:
        raise InputError("--db: the URL has more than one '@'. In a password, write it as %40.")
    return url
