"""What is derived from events. All of it can be deleted and computed again."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    text,
)

from abplatform.store.db.schema.columns import Label, key, metadata, required


def _rollup_columns() -> list[Column[Any]]:
    """A day is known by its first moment, and `part` numbers its rows. A label that events lack is empty."""
    labels = map(required, ("session", "client", "surface", "client_version", "model"))
    return [
        key("user"),
        key("day", BigInteger),
        key("part", Integer),
        *labels,
        required("grain", SmallInteger),
        Column("reporter", Label, nullable=False, server_default=""),
    ]


_MEASURES = """
    first_at last_at last_usage_at credits usage_rows unpriced_rows model_calls model_errors
    input_tokens cache_read_tokens cache_write_tokens output_tokens with_input with_output
    fresh_input_credits cache_read_credits cache_write_credits output_credits
    tasks task_seconds timed_tasks outcomes successes
    tool_calls tool_results tool_failures edit_results edit_failures subagent_seconds subagent_wall_seconds
    signals outcome_signals recoveries satisfaction ratings
    days usage_days slots session_days session_usage_days session_slots model_slots
    uses interrupts tasks_without_call first_tools first_tools_without_call
    surface_days surface_slots client_days client_slots compactions
"""

# A measure is null where no event counts for it. Doubles hold times exactly, and their sums cannot overflow.
rollups = Table(
    "rollups",
    metadata,
    *_rollup_columns(),
    *(Column(name, Double) for name in _MEASURES.split()),
    Column("task_ms", Text),
    Index("rollups_by_session", "user", "session", "day"),
    sqlite_with_rowid=False,
)

own_rollups = Table(
    "own_rollups",
    metadata,
    *_rollup_columns(),
    key("measure", BigInteger),
    required("first_at", Double),
    required("value", Double),
    Index("own_rollups_by_session", "user", "session", "day"),
    sqlite_with_rowid=False,
)

# Signals whose own day does not settle where they count, and the day on which they do.
late_signals = Table(
    "late_signals",
    metadata,
    key("user"),
    key("time", BigInteger),
    key("session"),
    key("task"),
    required("day", BigInteger),
    required("digest", BigInteger),
    sqlite_with_rowid=False,
)

# The queue. `arrived_at` is 0 for an edit, and null where only an exposure has changed.
changed_days = Table(
    "changed_days",
    metadata,
    key("user"),
    key("day", BigInteger),
    key("stamp", BigInteger),
    Column("arrived_at", BigInteger),
    sqlite_with_rowid=False,
)

# The turn in which each day last left the queue.
user_days = Table(
    "user_days",
    metadata,
    key("user"),
    key("day", BigInteger),
    required("sequence", BigInteger),
    Index("user_days_by_sequence", "sequence"),
    sqlite_with_rowid=False,
)

HAS_NO_CALL = text("length(causes) = 0")

# The ledger of a session on one day, for each set of labels.
ledger_sheets = Table(
    "ledger_sheets",
    metadata,
    key("user"),
    key("day", BigInteger),
    key("session"),
    key("number", Integer),
    *map(required, ("client", "surface", "model", "team")),
    required("grain", SmallInteger),
    *(required(name, BigInteger) for name in ("first_at", "last_at")),
    *(required(name, LargeBinary) for name in ("causes", "amounts")),
    Index("empty_sheets", "user", "session", "day", sqlite_where=HAS_NO_CALL, postgresql_where=HAS_NO_CALL),
    sqlite_with_rowid=False,
)

# The ledger's queue, with the turn in which each day last joined it.
untraced_days = Table(
    "untraced_days",
    metadata,
    key("user"),
    key("day", BigInteger),
    required("sequence", BigInteger),
    sqlite_with_rowid=False,
)

# One row: the last turn at changing rollups, how far own measures are rolled up, and the ledger's last turn.
rollup_state = Table(
    "rollup_state",
    metadata,
    key("sequence", BigInteger),
    required("own_measures", Text),
    Column("tracings", BigInteger, nullable=False, server_default="0"),
)
