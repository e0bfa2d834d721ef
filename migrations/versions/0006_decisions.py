"""The verdict at the moment of shipping, and `exclude` as it was planned."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Label = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for table, column in (("decisions", "record"), ("planned_exclusions", "exclusion")):
        op.create_table(
            table,
            sa.Column("experiment", Label, primary_key=True),
            sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column(column, sa.Text, nullable=False),
        )
