"""The same work, done with the tools that an analyst would use instead."""

import sqlite3
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import pandas as pd
import tea_tasting
from sqlalchemy import bindparam, delete

from abplatform import clock
from abplatform.event_checks import parse_event
from abplatform.events import Event
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.events import events
from benchmarks.performance.dataset import BATCH, Dataset, Sent
from benchmarks.performance.meters import in_a_new_process, seconds

_TOTALS = {
    "units": "1",
    "credits": "sum(credits)",
    "days": "count(DISTINCT epoch_ms(e.time) // 86400000) FILTER (type != 'signal')",
    "hours": "count(DISTINCT epoch_ms(e.time) // 300000) FILTER (type != 'signal') / 12",
    "sessions": "count(DISTINCT e.session)",
    "input": "sum(input_tokens)",
    "cached": "sum(cache_read_tokens)",
    "calls": "count_if(type = 'model_call')",
    "failed_calls": "count_if(type = 'model_call' AND NOT ok)",
    "tasks": "count_if(type = 'task')",
    "solved": "count_if(type = 'task' AND ok)",
    "seconds": "sum(duration_ms) FILTER (type = 'task') / 1000",
    "tools": "count_if(type = 'tool_call')",
    "failed_tools": "count_if(type = 'tool_call' AND NOT ok)",
    "edits": "count_if(name = 'edit')",
    "failed_edits": "count_if(name = 'edit' AND NOT ok)",
    "reruns": "sum(value) FILTER (name = 'command_rerun')",
    "rating": "sum(value) FILTER (name = 'satisfaction')",
    "ratings": "count_if(name = 'satisfaction')",
}
# Every built-in metric but subagent_overlap, whose wall time would take the peer a second pass.
_METRICS = {
    "credits_per_user_day": ("credits", "days"),
    "credits_per_active_hour": ("credits", "hours"),
    "credits_per_session": ("credits", "sessions"),
    "credits_per_task": ("credits", "tasks"),
    "credits_per_successful_task": ("credits", "solved"),
    "prompt_tokens_per_session": ("input", "sessions"),
    "model_calls_per_task": ("calls", "tasks"),
    "cache_hit_rate": ("cached", "input"),
    "seconds_per_task": ("seconds", "tasks"),
    "task_success_rate": ("solved", "tasks"),
    "edit_failure_rate": ("failed_edits", "edits"),
    "tool_failure_rate": ("failed_tools", "tools"),
    "model_error_rate": ("failed_calls", "calls"),
    "recoveries_per_task": ("reruns", "tasks"),
    "satisfaction": ("rating", "ratings"),
    "active_days_per_user": ("days", "units"),
    "tasks_per_user_day": ("tasks", "days"),
}
# Each model's list prices are a multiple of its price for fresh input.
_CREDITS = """(input_tokens - 0.9 * cache_read_tokens + 0.25 * cache_write_tokens + 5 * output_tokens)::DOUBLE
    * CASE WHEN model LIKE '%haiku%' THEN 1 WHEN model LIKE '%sonnet%' THEN 3 ELSE 5 END / 10000"""


class Analysis(NamedTuple):
    seconds: float
    control_values: dict[str, float]  # the plain ratio of each metric


class Peers:
    """Each is measured once for a dataset, when it is first needed."""

    def __init__(self, data: Dataset) -> None:
        self._data = data

    @cached_property
    def load_seconds(self) -> float:
        return in_a_new_process(_pandas_into_sqlite, self._data.file())

    @cached_property
    def analysis(self) -> Analysis:
        return in_a_new_process(_duckdb_and_tea_tasting, self._data.file(), self._data.unit.is_whole_user)


def _pandas_into_sqlite(file: Path) -> float:
    """With no key or index, and nothing checked or priced."""
    with TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/peer.db")) as connection:
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a column that is empty at first
        return seconds(lambda: pd.read_csv(file).to_sql("events", connection, index=False, chunksize=100_000))


def _duckdb_and_tea_tasting(file: Path, by_user: bool) -> Analysis:
    """The best of three, with CUPED. Loading and pricing are not timed, and the events are in memory.

    It has no trends, segments, quantiles or health checks, and does not cluster sessions by user.
    """
    unit, duck = "user" if by_user else "session", duckdb.connect()
    duck.execute("SET enable_progress_bar = false")
    duck.execute(
        f"""CREATE TABLE events AS SELECT *, {_CREDITS} AS credits
        FROM read_csv(?, types = {{'variant': 'TEXT', 'time': 'TIMESTAMP'}})""",
        [str(file)],
    )
    since = "variant IS NOT NULL" if by_user else "true"  # a session owns what it did before the start, too
    duck.execute(f"""CREATE TABLE exposures AS
        SELECT e.{unit} AS unit, min(e.user) AS person, min(variant) AS variant, min(time) AS time
        FROM events e WHERE {since} GROUP BY 1 HAVING count(variant) > 0""")
    absent = set() if by_user else {"days"}
    if not duck.sql("FROM events WHERE name = 'satisfaction' LIMIT 1").fetchall():
        absent.add("rating")
    ratios = {name: pair for name, pair in _METRICS.items() if absent.isdisjoint(pair)}
    names = sorted({name for pair in ratios.values() for name in pair})
    totals = ", ".join(f"coalesce({_TOTALS[name]}, 0)::DOUBLE AS {name}" for name in names)
    both = ", ".join(f"now.{name}, coalesce(past.{name}, 0) AS {name}_before" for name in names)
    # One pass over the events. The history of a session is that of its user before their first exposure.
    query = f"""
        WITH entered AS (SELECT person, min(time) AS time FROM exposures GROUP BY 1),
        sums AS MATERIALIZED (
            SELECT person, CASE WHEN e.time >= entered.time THEN e.{unit} END AS unit, {totals}
            FROM events e JOIN entered ON e.user = person WHERE e.time >= entered.time - INTERVAL 14 DAY
            GROUP BY 1, 2)
        SELECT variant, {both}
        FROM exposures JOIN sums now USING (person, unit)
        LEFT JOIN (FROM sums WHERE unit IS NULL) past USING (person)"""
    experiment = tea_tasting.Experiment(
        {
            name: tea_tasting.RatioOfMeans(y, x, f"{y}_before", f"{x}_before")
            for name, (y, x) in ratios.items()
        }
    )
    with warnings.catch_warnings(action="ignore"):
        best = min(
            seconds(lambda: experiment.analyze(duck.sql(query).to_arrow_table(), control="control"))
            for _ in range(3)
        )
    sums = duck.sql(query).df().groupby("variant").sum().loc["control"]
    return Analysis(best, {name: sums[y] / sums[x] for name, (y, x) in ratios.items() if sums[x]})


def bare_inserts_per_second(database: Database, sent: list[Sent]) -> float:
    """Ready rows into the events table, a commit for each batch, on the quicker of one or two connections."""
    parsed = (parse_event(each, now=clock.now()) for each in sent)
    rows = [
        tuple(getattr(e, column.name, None) for column in events.c) for e in parsed if isinstance(e, Event)
    ]
    batches = [sorted(rows[n : n + BATCH]) for n in range(0, len(rows), BATCH)]

    def store(batch: list[tuple[object, ...]]) -> None:
        with database.write() as connection:
            write_rows(connection, events, batch)

    def rate(threads: int, half: list[list[tuple[object, ...]]]) -> float:
        with ThreadPoolExecutor(threads) as pool:
            return sum(map(len, half)) / seconds(lambda: list(pool.map(store, half)))

    best = max(rate(1, batches[: len(batches) // 2]), rate(2, batches[len(batches) // 2 :]))
    with database.write() as connection:
        one = delete(events).where(events.c.user == bindparam("owner"), events.c.id == bindparam("gone"))
        connection.execute(one, [{"owner": user, "gone": event_id} for user, event_id, *_ in rows])
    return best
