"""Stored totals of the ledger, and the queue of days that they lack."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

Label = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "ledger_sheets",
        sa.Column("user", Label, primary_key=True),
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("session", Label, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, Label, nullable=False) for name in ("client", "surface", "model", "team")),
        sa.Column("grain", sa.SmallInteger, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("first_at", "last_at")),
        *(sa.Column(name, sa.LargeBinary, nullable=False) for name in ("causes", "amounts")),
        sqlite_with_rowid=False,
    )
    is_empty = sa.text("length(causes) = 0")
    op.create_index(
        "empty_sheets",
        "ledger_sheets",
        ["user", "session", "day"],
        sqlite_where=is_empty,
        postgresql_where=is_empty,
    )
    op.create_table(
        "untraced_days",
        sa.Column("user", Label, primary_key=True),
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.add_column("rollup_state", sa.Column("tracings", sa.BigInteger, nullable=False, server_default="0"))
    connection = op.get_bind()
    has_citus = sa.text("SELECT 1 FROM pg_extension WHERE extname = 'citus'")
    if connection.dialect.name == "postgresql" and connection.scalar(has_citus):
        for name in ("ledger_sheets", "untraced_days"):
            op.execute(f"SELECT create_distributed_table('{name}', 'user', colocate_with => 'events')")
    op.execute('INSERT INTO untraced_days SELECT "user", day, 0 FROM user_days')
    op.execute("DELETE FROM stored_results")
