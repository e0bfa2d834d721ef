"""The tables as they are today. Times are microseconds since 1970 UTC.

Every table that grows with usage has the user in its key, so that it can be distributed by user.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
)

# Byte order on both databases, so that they sort and compare alike.
Label = Text().with_variant(Text(collation="C"), "postgresql")
metadata = MetaData()


def _key(name: str, kind: Any = Label) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = Label) -> Column[Any]:
    return Column(name, kind, nullable=False)


settings = Table("settings", metadata, _key("name"), _required("value", Text))

runs = Table(
    "runs",
    metadata,
    _key("experiment"),
    _key("run", Integer),
    _required("plan", Text),
    _required("own_metrics", Text),
    Column("starts_at", BigInteger),
    Column("ends_at", BigInteger),
    _required("created_at", BigInteger),
    Column("closed_at", BigInteger),
    Column("shipped", Label),
    _required("plan_edited", Boolean),
    _required("ramped_to", Double),
    Column("ramped_at", BigInteger),
)

stops = Table(
    "stops",
    metadata,
    _key("experiment"),
    _key("run", Integer),
    _key("variant"),
    _required("at", BigInteger),
    _required("actor", Text),
    _required("reason", Text),
    Column("evidence", Text),
)

history = Table(
    "history",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("experiment"),
    _required("run", Integer),
    _required("at", BigInteger),
    _required("kind"),
    _required("actor", Text),
    _required("message", Text),
    Column("once", Label),  # an entry with the same text here is not written again
    Index("history_once", "experiment", "run", "once", unique=True),
)

alerts = Table(
    "alerts",
    metadata,
    _key("id"),
    _required("kind"),
    _required("at", BigInteger),
    _required("experiment"),
    _required("run", Integer),
    _required("title", Text),
    _required("message", Text),
    _required("data", Text),
    _required("is_addressed", Boolean),
)

# A receiver is known by a name that does not give its URL away.
deliveries = Table(
    "deliveries",
    metadata,
    _key("alert"),
    _key("receiver"),
    _required("attempts", Integer),
    Column("next_at", BigInteger),
    Column("delivered_at", BigInteger),
    Column("last_error", Text),
)

# The columns up to `grain` are the fields of an Event, in its order.
events = Table(
    "events",
    metadata,
    _required("user"),
    _required("id"),
    _required("time", BigInteger),
    _required("type"),
    *(Column(name, Label) for name in ("session", "task", "surface", "client", "client_version")),
    *(Column(name, Label) for name in ("provider", "model", "name", "kind")),
    Column("ok", Boolean),
    Column("duration_ms", Double),
    Column("value", Double),
    Column("input_tokens", BigInteger),
    Column("cache_read_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("cache_write_1h_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("credits", Double),
    Column("attributes", Text),
    _required("grain", SmallInteger),
    Column("priced_credits", Double),
    *(Column(f"{kind}_share", Double) for kind in ("fresh_input", "cache_read", "cache_write", "output")),
    Column("source", Integer),  # the import that first brought it
    # SQLite stores rows in the order of this key, which is the order that analysis reads them in.
    PrimaryKeyConstraint("user", "time", "id"),
    Index("events_by_id", "user", "id", unique=True),
    info={"identity": ("user", "id")},
    sqlite_with_rowid=False,
)

# Each unit's first sighting in each variant. The session is empty where users are the unit.
exposures = Table(
    "exposures",
    metadata,
    _key("experiment"),
    _key("run", Integer),
    _key("user"),
    _key("session"),
    _key("variant"),
    _required("time", BigInteger),
    Column("attributes", Text),
    Column("source", Integer),
    sqlite_with_rowid=False,
)

# The version rises whenever anything about that user's day changes.
user_days = Table(
    "user_days",
    metadata,
    _key("user"),
    _key("starts_at", BigInteger),
    _required("ends_at", BigInteger),
    _required("version", BigInteger),
    _required("received_at", BigInteger),  # when its last new event arrived
    sqlite_with_rowid=False,
)

# The same for all of a user's days together, so that a reader finds what changed without reading every day.
users = Table(
    "users",
    metadata,
    _key("user"),
    _required("version", BigInteger),
    _required("received_at", BigInteger),
    sqlite_with_rowid=False,
)

# Bounds on when a session had events, so that only those days are read for it.
session_spans = Table(
    "session_spans",
    metadata,
    _key("user"),
    _key("session"),
    _required("first_at", BigInteger),
    _required("last_at", BigInteger),
    sqlite_with_rowid=False,
)

# A sub-agent that has a session id of its own, and the session that it works for.
session_links = Table("session_links", metadata, _key("user"), _key("child"), _required("parent"))

# What each client has ever reported, which tells a true zero from silence.
reports = Table("reports", metadata, _key("fact"), _key("client"))

# When an event of each client last arrived, to the minute.
clients = Table("clients", metadata, _key("client"), _required("heard_at", BigInteger))

# The cache: one unit's totals over a part of one day. Any row can be deleted at any time.
totals = Table(
    "totals",
    metadata,
    _key("experiment"),
    _key("run", Integer),
    _key("user"),
    _key("session"),
    _key("since", BigInteger),
    _key("until", BigInteger),
    _required("version", BigInteger),
    _required("definition", BigInteger),
    _required("measures", LargeBinary),
    _required("sessions", LargeBinary),
    _required("models", LargeBinary),
    _required("task_seconds", LargeBinary),
    _required("labels"),
    sqlite_with_rowid=False,
)

# The experiment is empty, and the run 0, for all but exposures to an unknown variant.
rejections = Table(
    "rejections",
    metadata,
    _key("experiment"),
    _key("run", Integer),
    _key("cause"),
    _required("count", BigInteger),
    _required("last_at", BigInteger),
    _required("last_reason", Text),
)

# Users who were sent with a variant that the run does not have.
stray_users = Table("stray_users", metadata, _key("experiment"), _key("run", Integer), _key("user"))

imports = Table(
    "imports",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("content"),
    _required("slice", Text),
    _required("reading", Text),
    _required("at", BigInteger),
    Index("imports_by_content", "content"),
)

# The results of a finished run whose events retention has begun to delete.
final_results = Table(
    "final_results", metadata, _key("experiment"), _key("run", Integer), _required("results", Text)
)

benches = Table(
    "benches",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("experiment"),
    _required("run", Integer),
    _required("fingerprint"),  # of all that must be the same for it to be resumed
    _required("rules", Text),
    _required("planned", Integer),
    _required("simulated", Boolean),
    _required("started_at", BigInteger),
    _required("credits", Double),
)

trials = Table(
    "trials",
    metadata,
    _key("bench", Integer),
    _key("task"),
    _key("variant"),
    _key("repeat", Integer),
    _required("outcome", Text),
)

keys = Table(
    "keys",
    metadata,
    _key("digest"),
    _required("name"),
    _required("role"),
    _required("created_at", BigInteger),
    Column("revoked_at", BigInteger),
)

# Single-use sign-in links, and the cookies of signed-in browsers.
passes = Table(
    "passes",
    metadata,
    _key("digest"),
    _required("kind"),
    Column("key_digest", Label),
    _required("expires_at", BigInteger),
)
