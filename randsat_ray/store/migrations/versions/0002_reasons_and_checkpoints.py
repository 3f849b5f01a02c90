"""Domains, reasons for statuses, estimator versions, checkpoints, and new names for internal columns."""

import itertools

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

REASON = "Format 0001 did not record the cause. Run the sweep again to see it."
VIEWS_OF_REQUESTS = ("listed_points", "listed_estimates")
RENAMED_COLUMNS = {
    "sweeps": {
        "points": "point_count",
        "searches": "search_count",
        "edition": "content_hash",
        "listed_at": "registered_at",
    },
    "methods": {"users_code": "source_hash"},
    "requests": {
        "goal": "sampling_target",
        "wanted": "target_sample_count",
        "in_hand": "contiguous_sample_count",
        "drawn": "estimate_sample_count",
    },
    "chunks": {"first": "first_index", "samples": "sample_count"},
    "estimates": {"drawn": "sample_count"},
    "bins": {"drawn": "sample_count"},
}


def upgrade() -> None:
    op.rename_table("findings", "threshold_estimates")
    for table, new_names in RENAMED_COLUMNS.items():
        for old_name, new_name in new_names.items():
            op.execute(f"ALTER TABLE {table} RENAME COLUMN {old_name} TO {new_name}")
    if op.get_bind().dialect.name == "postgresql":  # on SQLite the views are dropped before a migration
        for view, old_name in itertools.product(VIEWS_OF_REQUESTS, ("wanted", "in_hand", "drawn")):
            new_name = RENAMED_COLUMNS["requests"][old_name]
            op.execute(f"ALTER TABLE IF EXISTS {view} RENAME COLUMN {old_name} TO {new_name}")
    _add_status_columns()
    _create_checkpoints_table()


def _add_status_columns() -> None:
    op.add_column("methods", sa.Column("estimator", sa.Text()))
    op.add_column(
        "methods", sa.Column("is_outdated", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for table in ("estimates", "bins"):
        op.add_column(table, sa.Column("reason", sa.Text()))
        op.add_column(table, sa.Column("in_domain", sa.Boolean(), nullable=False, server_default=sa.true()))
        op.execute(f"UPDATE {table} SET reason = '{REASON}' WHERE NOT converged")
        has_reason = sa.text("reason IS NOT NULL")
        op.create_index(
            f"{table}_not_done", table, ["point"], sqlite_where=has_reason, postgresql_where=has_reason
        )
    op.add_column("threshold_estimates", sa.Column("reason", sa.Text()))
    op.add_column(
        "threshold_estimates",
        sa.Column("estimator_version", sa.Integer(), nullable=False, server_default="0"),
    )
    op.execute(f"UPDATE threshold_estimates SET reason = '{REASON}' WHERE status <> 'done'")


def _create_checkpoints_table() -> None:
    op.create_table(
        "checkpoints",
        sa.Column("point", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("sample_index", sa.BigInteger(), nullable=False),
        sa.Column("written_at", sa.DateTime(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["point"], ["points.id"]),
        sa.PrimaryKeyConstraint("point", "sample_index"),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Compressing a large array of floats takes seconds, and saves little.
        op.execute("ALTER TABLE checkpoints ALTER COLUMN data SET STORAGE EXTERNAL")
