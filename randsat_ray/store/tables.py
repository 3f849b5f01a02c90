"""The tables. Users query the views of views.sql, which are built on these."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB

metadata = MetaData()

# SQLite numbers rows itself only in a column of type INTEGER, which there has 64 bits.
RowNumber = BigInteger().with_variant(Integer(), "sqlite")
Json = JSON().with_variant(JSONB(), "postgresql")


def get_utc_time() -> datetime:
    """Return the current time as the tables store it: in UTC, without a time zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def _make_required_column(name: str, *type_and_constraints: Any) -> Column[Any]:
    return Column(name, *type_and_constraints, nullable=False)


def _make_key_column(name: str, *type_and_constraints: Any) -> Column[Any]:
    return Column(name, *type_and_constraints, primary_key=True)


def _make_axis_columns() -> list[Column[Any]]:
    return [
        Column("k", Integer),
        Column("d", Double),
        Column("alpha", Double),
        Column("theta", Double),
        Column("t", Double),
        Column("n", BigInteger),
        Column("algorithm", Text),
        _make_required_column("options", Json),
    ]


def _make_status_columns() -> list[Column[Any]]:
    return [Column("reason", Text), Column("in_domain", Boolean, nullable=False, server_default=true())]


_HAS_REASON = text("reason IS NOT NULL")

sweeps = Table(
    "sweeps",
    metadata,
    _make_key_column("id", Integer),
    _make_required_column("name", Text),
    _make_required_column("seed", BigInteger),
    _make_required_column("point_count", BigInteger),  # of all shards, without probes
    _make_required_column("search_count", Integer),
    _make_required_column("in_alpha", Boolean),  # every density is given as alpha, so figures use alpha
    _make_required_column("content_hash", Text),  # of its points, sampling targets and searches
    _make_required_column("registered_at", DateTime),
    UniqueConstraint("name"),
)

runs = Table(
    "runs",
    metadata,
    _make_key_column("id", Integer),
    _make_required_column("sweep", Integer, ForeignKey("sweeps.id")),
    _make_required_column("sweep_text", Text),
    _make_required_column("versions", Json),
    _make_required_column("driver_host", Text),
    _make_required_column("worker_hosts", Json),
    _make_required_column("started_at", DateTime),
    _make_required_column("updated_at", DateTime),
    _make_required_column("outcome", Text),  # running, done, failed or stopped
    _make_required_column("workers", Integer),
    _make_required_column("samples", BigInteger),
    _make_required_column("cpu_seconds", Double),
    Column("seconds_left", Double),
)

methods = Table(
    "methods",
    metadata,
    _make_key_column("id", Integer),
    _make_required_column("experiment", Text),
    _make_required_column("method", Text),
    _make_required_column("version", Integer),
    _make_required_column("layout", Text),  # of one packed sample, as numpy describes a dtype
    Column("source_hash", Text),  # of the user's file that produced the first samples
    Column("estimator", Text),  # identifies the code that made its estimates; NULL if unknown
    Column("is_outdated", Boolean, nullable=False, server_default=false()),  # a later version corrects it
    UniqueConstraint("experiment", "method", "version"),
)

quantities = Table(
    "quantities",
    metadata,
    _make_key_column("method", Integer, ForeignKey("methods.id")),
    _make_key_column("name", Text),
    Column("axis", Text),  # set for the location of a transition
)

published_values = Table(
    "published_values",
    metadata,
    _make_key_column("method", Integer, ForeignKey("methods.id")),
    _make_key_column("quantity", Text),
    _make_key_column("k", Integer),
    _make_required_column("value", Double),
    _make_required_column("source", Text),
)

points = Table(
    "points",
    metadata,
    _make_key_column("id", RowNumber),
    _make_required_column("point_id", Text),
    _make_required_column("method", Integer, ForeignKey("methods.id")),
    Column("seed", BigInteger),
    *_make_axis_columns(),
    UniqueConstraint("point_id"),
)

# The points of each sweep as last registered. Editing a sweep deletes rows here, but never samples.
requests = Table(
    "requests",
    metadata,
    _make_key_column("sweep", Integer, ForeignKey("sweeps.id")),
    _make_key_column("point", RowNumber, ForeignKey("points.id")),
    _make_required_column("sampling_target", Text),  # SamplingTarget.text
    Column("theory_point_id", Text),
    _make_required_column("is_probe", Boolean),  # requested only by a search
    _make_required_column("state", Text),  # partial, done or failed
    _make_required_column("target_sample_count", BigInteger),
    _make_required_column("contiguous_sample_count", BigInteger),
    _make_required_column(
        "estimate_sample_count", BigInteger
    ),  # selects the rows of `estimates` and `bins` to show
    Column("failure", Text),
    sqlite_with_rowid=False,
)

searches = Table(
    "searches",
    metadata,
    _make_key_column("sweep", Integer, ForeignKey("sweeps.id")),
    _make_key_column("search_id", Text),  # a hash of all that determines its probes
    _make_required_column("name", Text),
    _make_required_column("experiment", Text),
    _make_required_column("method", Text),
    _make_required_column("quantity", Text),
    _make_required_column("level", Double),
    _make_required_column("axis", Text),
    *_make_axis_columns(),
    Column("published", Double),
    Column("source", Text),
    _make_required_column("state", Text),  # partial, done or failed
    _make_required_column("probes", Text),  # JSON: the size, position and sample count of each
)

threshold_estimates = Table(
    "threshold_estimates",
    metadata,
    _make_key_column("sweep", Integer, ForeignKey("sweeps.id")),
    _make_key_column("search_id", Text),
    _make_key_column("size", BigInteger),  # 0 for the limit, or where there is no n
    *(Column(name, Double) for name in ("value", "stderr", "ci_low", "ci_high")),
    _make_required_column("status", Text),
    *(Column(name, Double) for name in ("exponent", "fit_p", "shift")),
    _make_required_column("samples", BigInteger),
    Column("width", Double),
    Column("reason", Text),
    Column("estimator_version", Integer, nullable=False, server_default="0"),
)

chunks = Table(
    "chunks",
    metadata,
    _make_key_column("point", RowNumber, ForeignKey("points.id")),
    _make_key_column("first_index", BigInteger),
    _make_key_column("sample_count", BigInteger),
    _make_required_column("cpu_seconds", Double),
    _make_required_column("records", LargeBinary),  # compressed with zlib
)

# The saved state of unfinished samples. `data` is last, since SQLite reads a row's columns in order.
checkpoints = Table(
    "checkpoints",
    metadata,
    _make_key_column("point", RowNumber, ForeignKey("points.id")),
    _make_key_column("sample_index", BigInteger),
    _make_required_column("written_at", DateTime),
    _make_required_column("data", LargeBinary),
)

# An estimate depends only on the first `sample_count` samples and on the estimator, so sweeps can share it.
# `samples` counts those of them in which the quantity is defined.
estimates = Table(
    "estimates",
    metadata,
    _make_key_column("point", RowNumber, ForeignKey("points.id")),
    _make_key_column("sample_count", BigInteger),
    _make_key_column("quantity", Text),
    _make_required_column("cpu_seconds", Double),
    Column("value", Double),
    Column("stderr", Double),
    Column("ci_low", Double),
    Column("ci_high", Double),
    _make_required_column("samples", BigInteger),
    _make_required_column("undecided", BigInteger),
    _make_required_column("converged", Boolean),
    *_make_status_columns(),
    Index("estimates_not_done", "point", sqlite_where=_HAS_REASON, postgresql_where=_HAS_REASON),
    sqlite_with_rowid=False,
)

bins = Table(
    "bins",
    metadata,
    _make_key_column("point", RowNumber, ForeignKey("points.id")),
    _make_key_column("sample_count", BigInteger),
    _make_key_column("quantity", Text),
    _make_key_column("bin", Integer),
    _make_required_column("low", Double),
    _make_required_column("high", Double),
    Column("second_low", Double),
    Column("second_high", Double),
    _make_required_column("share", Double),
    Column("stderr", Double),
    _make_required_column("samples", BigInteger),
    _make_required_column("converged", Boolean),
    *_make_status_columns(),
    Index("bins_not_done", "point", sqlite_where=_HAS_REASON, postgresql_where=_HAS_REASON),
    sqlite_with_rowid=False,
)
