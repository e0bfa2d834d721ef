"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Label = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def key(name: str, kind: Any = Label) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any = Label) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def upgrade() -> None:
    _create_plans()
    _create_alerts()
    _create_usage()
    _create_bookkeeping()
    _create_benches()
    _create_access()
    _distribute_on_citus()


def _create_plans() -> None:
    op.create_table("final_results", key("experiment"), key("run", sa.Integer), required("results", sa.Text))
    op.create_table("settings", key("name"), required("value", sa.Text))
    op.create_table(
        "runs",
        key("experiment"),
        key("run", sa.Integer),
        required("plan", sa.Text),
        required("own_metrics", sa.Text),
        sa.Column("starts_at", sa.BigInteger),
        sa.Column("ends_at", sa.BigInteger),
        required("created_at", sa.BigInteger),
        sa.Column("closed_at", sa.BigInteger),
        sa.Column("shipped", Label),
        required("plan_edited", sa.Boolean),
        required("ramped_to", sa.Double),
        sa.Column("ramped_at", sa.BigInteger),
    )
    op.create_table(
        "stops",
        key("experiment"),
        key("run", sa.Integer),
        key("variant"),
        required("at", sa.BigInteger),
        required("actor", sa.Text),
        required("reason", sa.Text),
        sa.Column("evidence", sa.Text),
    )
    op.create_table(
        "history",
        sa.Column("id", sa.Integer, primary_key=True),
        required("experiment"),
        required("run", sa.Integer),
        required("at", sa.BigInteger),
        required("kind"),
        required("actor", sa.Text),
        required("message", sa.Text),
        sa.Column("once", Label),
    )
    op.create_index("history_once", "history", ["experiment", "run", "once"], unique=True)


def _create_alerts() -> None:
    op.create_table(
        "alerts",
        key("id"),
        required("kind"),
        required("at", sa.BigInteger),
        required("experiment"),
        required("run", sa.Integer),
        required("title", sa.Text),
        required("message", sa.Text),
        required("data", sa.Text),
        required("is_addressed", sa.Boolean),
    )
    op.create_table(
        "deliveries",
        key("alert"),
        key("receiver"),
        required("attempts", sa.Integer),
        sa.Column("next_at", sa.BigInteger),
        sa.Column("delivered_at", sa.BigInteger),
        sa.Column("last_error", sa.Text),
    )


def _create_usage() -> None:
    op.create_table(
        "events",
        required("user"),
        required("id"),
        required("time", sa.BigInteger),
        required("type"),
        *(sa.Column(name, Label) for name in ("session", "task", "surface", "client", "client_version")),
        *(sa.Column(name, Label) for name in ("provider", "model", "name", "kind")),
        sa.Column("ok", sa.Boolean),
        sa.Column("duration_ms", sa.Double),
        sa.Column("value", sa.Double),
        sa.Column("input_tokens", sa.BigInteger),
        sa.Column("cache_read_tokens", sa.BigInteger),
        sa.Column("cache_write_tokens", sa.BigInteger),
        sa.Column("cache_write_1h_tokens", sa.BigInteger),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("credits", sa.Double),
        sa.Column("attributes", sa.Text),
        required("grain", sa.SmallInteger),
        sa.Column("priced_credits", sa.Double),
        *(
            sa.Column(f"{kind}_share", sa.Double)
            for kind in ("fresh_input", "cache_read", "cache_write", "output")
        ),
        sa.Column("source", sa.Integer),
        sa.PrimaryKeyConstraint("user", "time", "id"),
        sqlite_with_rowid=False,
    )
    op.create_index("events_by_id", "events", ["user", "id"], unique=True)
    op.create_table(
        "exposures",
        key("experiment"),
        key("run", sa.Integer),
        key("user"),
        key("session"),
        key("variant"),
        required("time", sa.BigInteger),
        sa.Column("attributes", sa.Text),
        sa.Column("source", sa.Integer),
        sqlite_with_rowid=False,
    )


def _create_bookkeeping() -> None:
    op.create_table(
        "user_days",
        key("user"),
        key("starts_at", sa.BigInteger),
        required("ends_at", sa.BigInteger),
        required("version", sa.BigInteger),
        required("received_at", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "users",
        key("user"),
        required("version", sa.BigInteger),
        required("received_at", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "session_spans",
        key("user"),
        key("session"),
        required("first_at", sa.BigInteger),
        required("last_at", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_table("session_links", key("user"), key("child"), required("parent"))
    op.create_table("clients", key("client"), required("heard_at", sa.BigInteger))
    op.create_table("reports", key("fact"), key("client"))
    op.create_table(
        "totals",
        key("experiment"),
        key("run", sa.Integer),
        key("user"),
        key("session"),
        key("since", sa.BigInteger),
        key("until", sa.BigInteger),
        required("version", sa.BigInteger),
        required("definition", sa.BigInteger),
        required("measures", sa.LargeBinary),
        required("sessions", sa.LargeBinary),
        required("models", sa.LargeBinary),
        required("task_seconds", sa.LargeBinary),
        required("labels"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rejections",
        key("experiment"),
        key("run", sa.Integer),
        key("cause"),
        required("count", sa.BigInteger),
        required("last_at", sa.BigInteger),
        required("last_reason", sa.Text),
    )
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True),
        required("content"),
        required("slice", sa.Text),
        required("reading", sa.Text),
        required("at", sa.BigInteger),
    )
    op.create_index("imports_by_content", "imports", ["content"])
    op.create_table("stray_users", key("experiment"), key("run", sa.Integer), key("user"))


def _create_benches() -> None:
    op.create_table(
        "benches",
        sa.Column("id", sa.Integer, primary_key=True),
        required("experiment"),
        required("run", sa.Integer),
        required("fingerprint"),
        required("rules", sa.Text),
        required("planned", sa.Integer),
        required("simulated", sa.Boolean),
        required("started_at", sa.BigInteger),
        required("credits", sa.Double),
    )
    op.create_table(
        "trials",
        key("bench", sa.Integer),
        key("task"),
        key("variant"),
        key("repeat", sa.Integer),
        required("outcome", sa.Text),
    )


def _create_access() -> None:
    op.create_table(
        "keys",
        key("digest"),
        required("name"),
        required("role"),
        required("created_at", sa.BigInteger),
        sa.Column("revoked_at", sa.BigInteger),
    )
    op.create_table(
        "passes",
        key("digest"),
        required("kind"),
        sa.Column("key_digest", Label),
        required("expires_at", sa.BigInteger),
    )


def _distribute_on_citus() -> None:
    """By user, and all alike, so that each join stays on one worker. Small tables stay local."""
    connection = op.get_bind()
    has_citus = sa.text("SELECT 1 FROM pg_extension WHERE extname = 'citus'")
    if connection.dialect.name != "postgresql" or not connection.scalar(has_citus):
        return
    distribute = sa.text("SELECT create_distributed_table(:name, 'user', colocate_with => :beside)")
    for name in ("events", "exposures", "users", "user_days", "session_spans", "session_links", "totals"):
        connection.execute(distribute, {"name": name, "beside": "none" if name == "events" else "events"})
