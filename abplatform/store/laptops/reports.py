"""What laptops could not read or apply. Each report replaces the last, and lapses unless it is repeated."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, JsonValue
from sqlalchemy import (
    BigInteger,
    Connection,
    Select,
    Table,
    case,
    delete,
    func,
    literal_column,
    select,
    tuple_,
)

from abplatform import clock
from abplatform.agents.stock import AGENTS
from abplatform.client.reports import CAUSES, MAX_ENTRIES, VERSION, Obstacle, RowCounts
from abplatform.config.run import Run
from abplatform.events import GATEWAY
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import write_rows
from abplatform.store.db.schema.laptops import obstacles, transcript_rows
from abplatform.store.events.rejections import key_names
from abplatform.store.marks import mark_of
from abplatform.store.runs.definitions import latest_runs

LIFETIME = 7 * clock.DAY
MAX_ROWS = 200_000  # in each table; and MAX_ENTRIES for each laptop, so that one cannot crowd out the rest
PRUNING_SHARE = 0.01  # of reports, since pruning reads both tables
REPORT_TABLES = (transcript_rows, obstacles)
_COMMANDS = {name: command for command, agent in AGENTS.items() for name in (command, agent.client)}
_COMMANDS[GATEWAY] = GATEWAY
_Count = Annotated[int, Field(ge=0, le=10**12)]
_Text = Annotated[str, Field(max_length=256)]


class _Rows(BaseModel):
    agent: _Text
    version: _Text = ""
    read: _Count
    unknown: _Count = 0
    unreadable: _Count = 0


class _Finding(BaseModel):
    agent: _Text
    experiment: _Text
    cause: _Text | None
    variant: _Text = ""
    name: _Text = ""
    enrolled: bool = False


class Report(BaseModel):
    """A newer client may know more agents, causes and fields. Its words are never stored."""

    user: Annotated[str, Field(min_length=1, max_length=256)]
    transcripts: Annotated[list[_Rows], Field(max_length=MAX_ENTRIES)] = []
    experiments: Annotated[list[_Finding], Field(max_length=MAX_ENTRIES)] = []


class SkippedRows(NamedTuple):
    counts: RowCounts
    laptops: int


class Hindered(NamedTuple):
    agent: str
    obstacle: Obstacle
    laptops: int


class HinderedRun(NamedTuple):
    experiment: str
    laptops: int
    causes: list[Hindered]
    last_at: int
    senders: Counter[str | None]  # laptops by key


def store_report(database: Database, report: Report, *, sender: int, now: int) -> None:
    with database.read() as connection:
        runs = latest_runs(connection) if report.experiments else {}
    laptop = mark_of(report.user), sender
    counts: dict[tuple[str, str], tuple[int, ...]] = {}
    for each in report.transcripts:
        subject = _command(each.agent), each.version if VERSION.fullmatch(each.version) else ""
        sent = max(each.read, each.unknown + each.unreadable), each.unknown, each.unreadable
        counts[subject] = tuple(map(sum, zip(sent, counts.get(subject, (0, 0, 0)), strict=True)))
    found = {(_command(f.agent), f.experiment): f for f in report.experiments if f.experiment in runs}
    with database.write() as connection:
        _add_counts(connection, [(*laptop, *subject, now, *counts[subject]) for subject in sorted(counts)])
        if found:
            key = tuple_(*obstacles.primary_key)
            connection.execute(delete(obstacles).where(key.in_([(*laptop, *each) for each in found])))
            rows = [
                (*laptop, *subject, now, *_known(f, runs[f.experiment]))
                for subject, f in sorted(found.items())
                if f.cause is not None
            ]
            write_rows(connection, obstacles, rows)
        for table, has_news in zip(REPORT_TABLES, (counts, found), strict=True):
            if has_news:
                _keep_latest(connection, table, MAX_ENTRIES, mark=laptop[0], sender=sender)
        if random.random() < PRUNING_SHARE:
            prune(connection, now=now)


def prune(connection: Connection, *, now: int) -> None:
    for table in REPORT_TABLES:
        lapsed = select(*table.primary_key).where(table.c.received_at < now - LIFETIME)
        _delete(connection, table, lapsed)
        _keep_latest(connection, table, MAX_ROWS)


def forget_reports(connection: Connection, marks: Iterable[str]) -> int:
    deletions = (delete(table).where(table.c.mark.in_(sorted(marks))) for table in REPORT_TABLES)
    return sum(connection.execute(each).rowcount for each in deletions)


def skipped_rows(connection: Connection, *, now: int) -> list[SkippedRows]:
    """For each version of an agent, over the laptops that skipped any, the largest share first."""
    c = transcript_rows.c
    query = select(c.agent, c.version, func.count(), *(func.sum(c[name]) for name in RowCounts._fields[2:]))
    query = query.where(c.received_at >= now - LIFETIME, c.unknown + c.unreadable > 0)
    rows = connection.execute(query.group_by(c.agent, c.version))
    found = [SkippedRows(RowCounts(a, v, *map(int, counts)), n) for a, v, n, *counts in rows]
    return sorted(found, key=lambda each: (-skipped_share(each.counts), each))


def skipped_share(counts: RowCounts) -> float:
    return (counts.unknown + counts.unreadable) / counts.read


def hindered_runs(connection: Connection, runs: Mapping[str, Run], *, now: int) -> list[HinderedRun]:
    """Of experiments that are not over, and whose variants still hold what was named."""
    c, words = obstacles.c, {key: set(_words(run.values)) | {""} for key, run in runs.items()}
    laptops: dict[str, dict[tuple[str, Obstacle], set[tuple[str, int]]]] = {}
    last_at: dict[str, int] = {}
    query = select(obstacles).where(c.received_at >= now - LIFETIME, c.agent != GATEWAY)
    for row in connection.execute(query):
        run, obstacle = runs.get(row.experiment), Obstacle(*row[-len(Obstacle._fields) :])
        is_live = run and run.state(now) in ("scheduled", "running", "shipped")
        if is_live and {obstacle.variant, obstacle.name} <= words[row.experiment]:
            laptops.setdefault(row.experiment, {}).setdefault((row.agent, obstacle), set()).add(row[:2])
            last_at[row.experiment] = max(row.received_at, last_at.get(row.experiment, 0))
    names = key_names(connection) if laptops else {}
    return [
        HinderedRun(
            experiment,
            len(set().union(*causes.values())),
            sorted((Hindered(*why, len(who)) for why, who in causes.items()), key=lambda h: (-h.laptops, h)),
            last_at[experiment],
            Counter(names.get(sender) for _, sender in sorted(set().union(*causes.values()))),
        )
        for experiment, causes in sorted(laptops.items())
    ]


def _add_counts(connection: Connection, rows: Sequence[tuple[object, ...]]) -> None:
    """Counts start again each day, so that those of an older reader pass."""
    old, day = transcript_rows.c, literal_column(str(clock.DAY), BigInteger)
    write_rows(
        connection,
        transcript_rows,
        rows,
        update=lambda new: (
            {"received_at": new.received_at}
            | {
                name: case(
                    (new.received_at // day == old.received_at // day, old[name] + new[name]), else_=new[name]
                )
                for name in RowCounts._fields[2:]
            }
        ),
    )


def _command(agent: str) -> str:
    return _COMMANDS.get(agent, "")


def _known(found: _Finding, run: Run) -> Obstacle:
    return Obstacle(
        found.cause if found.cause in CAUSES else "other",
        found.variant if found.variant in run.values else "",
        found.name if found.name in _words(run.values) else "",
        found.enrolled,
    )


def _words(value: JsonValue) -> Iterator[str]:
    """Every key and text in the variants."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in (*value, *(value.values() if isinstance(value, dict) else ())):
            yield from _words(each)


def _keep_latest(connection: Connection, table: Table, most: int, **whose: object) -> None:
    count = connection.execute(select(func.count()).select_from(table).filter_by(**whose)).scalar_one()
    if count > most:
        oldest_first = select(*table.primary_key).filter_by(**whose).order_by(table.c.received_at)
        _delete(connection, table, oldest_first.limit(count - most))


def _delete(connection: Connection, table: Table, which: Select[Any]) -> None:
    """Rows that another writer holds are left for next time, so that two cannot deadlock."""
    connection.execute(
        delete(table).where(tuple_(*table.primary_key).in_(which.with_for_update(skip_locked=True)))
    )
