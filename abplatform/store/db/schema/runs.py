"""Runs, and what has happened to them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
)

from abplatform.store.db.schema.columns import Label, key, metadata, required

runs = Table(
    "runs",
    metadata,
    key("experiment"),
    key("run", Integer),
    required("plan", Text),
    required("own_metrics", Text),
    Column("starts_at", BigInteger),
    Column("ends_at", BigInteger),
    required("created_at", BigInteger),
    Column("closed_at", BigInteger),
    Column("shipped", Label),
    required("plan_edited", Boolean),
    required("ramped_to", Double),
    Column("ramped_at", BigInteger),
)

stops = Table(
    "stops",
    metadata,
    key("experiment"),
    key("run", Integer),
    key("variant"),
    required("at", BigInteger),
    required("actor", Text),
    required("reason", Text),
    Column("evidence", Text),
)

history = Table(
    "history",
    metadata,
    Column("id", Integer, primary_key=True),
    required("experiment"),
    required("run", Integer),
    required("at", BigInteger),
    required("kind"),
    required("actor", Text),
    required("message", Text),
    Column("once", Label),  # an entry with the same text here is not written again
    Index("history_once", "experiment", "run", "once", unique=True),
)

# The results of a finished run whose events retention has begun to delete.
final_results = Table(
    "final_results", metadata, key("experiment"), key("run", Integer), required("results", Text)
)

# The verdict when `ship` was last applied.
decisions = Table("decisions", metadata, key("experiment"), key("run", Integer), required("record", Text))

# Each edit that changed what is shipped, or to whom.
shipping_edits = Table(
    "shipping_edits",
    metadata,
    Column("id", Integer, primary_key=True),
    required("experiment"),
    required("run", Integer),
    required("at", BigInteger),
    Column("shipped", Label),  # after the edit
    required("retargeted", Boolean),
)

# `exclude` before it was first edited with data.
planned_exclusions = Table(
    "planned_exclusions", metadata, key("experiment"), key("run", Integer), required("exclusion", Text)
)

# What the analyst last computed for each page. Any row may be deleted at any time.
stored_results = Table(
    "stored_results",
    metadata,
    key("question"),
    required("plan_version", Text),
    required("data_version", Text),
    required("as_of", BigInteger),
    required("seconds", Double),
    required("document", Text),
)

benches = Table(
    "benches",
    metadata,
    Column("id", Integer, primary_key=True),
    required("experiment"),
    required("run", Integer),
    required("fingerprint"),  # of all that must be the same for it to be resumed
    required("rules", Text),
    required("planned", Integer),
    required("simulated", Boolean),
    required("started_at", BigInteger),
    required("credits", Double),
)

trials = Table(
    "trials",
    metadata,
    key("bench", Integer),
    key("task"),
    key("variant"),
    key("repeat", Integer),
    required("outcome", Text),
)
