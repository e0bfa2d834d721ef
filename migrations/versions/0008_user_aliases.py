"""The stored user of each known form of an id."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Label = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "user_aliases",
        sa.Column("alias", Label, primary_key=True),
        sa.Column("user", Label, nullable=False),
        sqlite_with_rowid=False,
    )
