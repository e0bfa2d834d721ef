"""Signals count with their task, and can be corrected. Exposures say whose clock stamped them."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Label = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
NEW_MEASURES = """
    uses interrupts tasks_without_call first_tools first_tools_without_call
    surface_days surface_slots client_days client_slots
"""


def upgrade() -> None:
    op.add_column("events", sa.Column("versions", sa.Text))
    op.add_column("exposures", sa.Column("stamped_by_server", sa.Boolean))
    op.create_table(
        "late_signals",
        sa.Column("user", Label, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("session", Label, primary_key=True),
        sa.Column("task", Label, primary_key=True),
        sa.Column("day", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    connection = op.get_bind()
    has_citus = sa.text("SELECT 1 FROM pg_extension WHERE extname = 'citus'")
    if connection.dialect.name == "postgresql" and connection.scalar(has_citus):
        op.execute("SELECT create_distributed_table('late_signals', 'user', colocate_with => 'events')")

    # What a rollup means has changed, so every day is rolled up again.
    op.execute('INSERT INTO changed_days SELECT "user", day, -7, 0 FROM user_days')
    for name in ("rollups", "own_rollups", "user_days", "stored_results"):
        op.execute(f"DELETE FROM {name}")
    op.execute("UPDATE rollup_state SET sequence = sequence + 1, own_measures = '[]'")
    for name in NEW_MEASURES.split():
        op.add_column("rollups", sa.Column(name, sa.Double))
