"""The ledger of a period, of the sessions that report a saving, and of one session."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, tzinfo
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, func, select, true

from abplatform import clock
from abplatform.columns import Coded, coded, examples, grouped
from abplatform.events import SAVING
from abplatform.ledger.calls import Calls, read_calls
from abplatform.ledger.causes import PRICED_CALLS, UNPRICED_CALLS, Amount, Cause, Labels, Ledger, Sums, added
from abplatform.ledger.table import EventTable
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import all_rows, has_bytes
from abplatform.store.db.schema.events import events, exposures
from abplatform.store.db.schema.totals import changed_days, ledger_sheets, untraced_days
from abplatform.store.events.writes import price_book
from abplatform.store.queries.usage import span_of
from abplatform.store.totals.chunks import CHUNK_USERS
from abplatform.store.totals.ledger.owners import OwnerLedger, as_slices, is_saving_of
from abplatform.store.totals.ledger.reading import OwnedSheets, SheetReader
from abplatform.store.totals.ledger.refresh import refresh_ledger
from abplatform.store.totals.ledger.sheets import name_of
from abplatform.store.totals.ledger.tracing import FIELDS, TEAM, as_table, teams_in
from abplatform.store.totals.raw_events import as_columns
from abplatform.store.totals.slices import Slices, joined
from abplatform.store.totals.versions import all_users
from abplatform.store.totals.window_queries import LONGEST_DAY
from abplatform.store.totals.windows import FOREVER


class ReportedSavings(NamedTuple):
    """Reporting begins and ends within a day, so those two days count only where no day lies between."""

    ledger: OwnerLedger  # of each user who was active on these days
    first_day: date
    last_day: date


def period_ledger(database: Database, *, since: date | None = None, until: date | None = None) -> Ledger:
    """Both dates count. A call that names no team has that of its user's latest exposure that names one."""
    refresh_ledger(database)
    found, days, users = defaultdict[Labels, list[Sums]](list), set[int](), 0
    with database.read() as connection:
        zone, teams = shared_settings.time_zone(connection), _teams_by_exposure(connection)
        for names, (sheets, owner) in _by_user(connection, *span_of(connection, since, until)):
            used = sheets.having([PRICED_CALLS, UNPRICED_CALLS])
            used = used[owner[used] >= 0]
            days.update(np.unique(sheets.number("day")[used]).tolist())
            users += len(np.unique(owner[used]))
            for labels, sums in _sums(OwnedSheets(sheets, owner), [teams.get(n, "") for n in names]).items():
                found[labels].append(sums)
    dates = [_date(day, zone) for day in days]
    by_labels = {labels: added(*found[labels]) for labels in sorted(found)}
    return Ledger(by_labels, min(dates, default=None), max(dates, default=None), len(dates), users)


def reported_savings(database: Database, experiment: str, *, since: int = 0) -> ReportedSavings | None:
    """For an experiment that nobody need be exposed to. None if no saving has been reported for it."""
    refresh_ledger(database)
    parts, days, users = list[Slices](), set[int](), 0
    with database.read() as connection:
        zone = shared_settings.time_zone(connection)
        if (earliest := _earliest_saving(connection, experiment, since)) is None:
            return None
        for names, (sheets, owner) in _by_user(connection, max(earliest, since), FOREVER):
            saving = sheets.having([cause for cause in sheets.cause.names if is_saving_of(experiment, cause)])
            days.update(sheets.number("day")[saving[owner[saving] >= 0]].tolist())
            by, owner = ("client", "day"), np.where(owner < 0, -1, users + owner)
            parts.append(as_slices(sheets, owner, by, sheets.label(*by), experiment))
            users += len(names)
    if not days:
        return None
    first, last = min(days), max(days)
    second, before_last = clock.day_around(first, zone)[1], clock.day_around(last - 1, zone)[0]
    if second <= before_last:
        first, last = second, before_last
    day = np.array((found := joined(parts)).label("day").decoded())
    found = joined([found], (first <= day) & (day <= last))
    active, owner = np.unique(found.owner, return_inverse=True)
    found = replace(found.narrowed(("client",), found.values), owner=owner).merged()
    return ReportedSavings(OwnerLedger(found, len(active)), _date(first, zone), _date(last, zone))


def _earliest_saving(connection: Connection, experiment: str, since: int) -> int | None:
    """A day no later than its first."""
    has_saving = has_bytes(connection, ledger_sheets.c.causes, name_of(Cause(SAVING, f"{experiment} ")))
    days = (
        connection.scalar(select(func.min(table.c.day)).where(condition, table.c.day > since - LONGEST_DAY))
        for table, condition in ((changed_days, true()), (untraced_days, true()), (ledger_sheets, has_saving))
    )
    return min((day for day in days if day is not None), default=None)


def session_ledger(
    connection: Connection, user: str, session: str, since: int = 0, until: int = FOREVER
) -> tuple[EventTable, Calls]:
    """The events are in order of time."""
    names = (*FIELDS, "reporter")
    query = select(0 * events.c.grain, *(events.c[name] for name in names))
    query = query.filter_by(user=user, session=session).where(events.c.time.between(since, until - 1))
    found = as_columns(all_rows(connection, query.order_by(events.c.time, events.c.id)), names)
    table = as_table(found, Coded(found.day, [user]))
    return table, read_calls(table, price_book(connection))


def _by_user(connection: Connection, since: int, until: int) -> Iterator[tuple[list[str], OwnedSheets]]:
    """Some users at a time, and at least once."""
    users = all_users(connection)
    for start in range(0, len(users) or 1, CHUNK_USERS):
        some = users[start : start + CHUNK_USERS]
        yield some, SheetReader(connection, [(user, "", since, until) for user in some]).read()


def _sums(found: OwnedSheets, teams: Sequence[str]) -> dict[Labels, Sums]:
    """`teams` has one for each owner."""
    sheets, owner = found
    own, usual = sheets.label(*Labels._fields), Coded(owner, [*teams, ""]).distinct()
    one = examples(pair := grouped(own.codes, usual.codes))
    named = zip(map(Labels._make, own.take(one).decoded()), usual.take(one).decoded(), strict=True)
    labels = Coded(pair, [each._replace(team=each.team or team) for each, team in named]).distinct()

    lines, width = np.flatnonzero(owner[sheets.sheet] >= 0), len(sheets.cause.names)
    keys = labels.codes[sheets.sheet[lines]] * width + sheets.cause.codes[lines]
    keys, group = np.unique(keys, return_inverse=True)
    totals = (np.bincount(group, each[lines]).tolist() for each in (sheets.credits, sheets.amount))
    sums = defaultdict[Labels, dict[Cause, Amount]](dict)
    for key, *amounts in zip(keys.tolist(), *totals, strict=True):
        sums[labels.names[key // width]][sheets.cause.names[key % width]] = Amount(*amounts)
    return sums


def _teams_by_exposure(connection: Connection) -> dict[str, str]:
    query = select(exposures.c.time, exposures.c.user, exposures.c.attributes)
    rows = sorted(all_rows(connection, query.where(exposures.c.attributes.contains(f'"{TEAM}"'))))
    teams = teams_in(coded([attributes for _, _, attributes in rows])).decoded()
    return {user: team for (_, user, _), team in zip(rows, teams, strict=True) if team}


def _date(day: int, zone: tzinfo) -> date:
    return clock.to_datetime(day, zone).date()
