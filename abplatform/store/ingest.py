"""Take a batch of events as a client sent it: check each, store the good ones, count the rest."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from abplatform.config.run import Run, UnknownVariantError, place_exposure
from abplatform.errors import InputError
from abplatform.events import EVENT_FIELDS, Event, Exposure, parse_event
from abplatform.store.database import Database
from abplatform.store.dialects import write_rows
from abplatform.store.event_writes import write_usage
from abplatform.store.runs import load_runs
from abplatform.store.schema import rejections

UNKNOWN_VARIANT = "unknown variant"


class Rejected(NamedTuple):
    position: int
    error: InputError


def ingest(database: Database, batch: Sequence[object], *, now: int) -> list[Rejected]:
    """Every event that is not returned has been durably stored."""
    events: list[Event] = []
    exposures: dict[int, Exposure] = {}
    rejected: list[Rejected] = []
    for position, sent in enumerate(batch):
        try:
            event = parse_event(sent, now=now)
        except InputError as error:
            rejected.append(Rejected(position, error))
            continue
        if isinstance(event, Exposure):
            exposures[position] = event
        else:
            events.append(event)

    with database.write() as connection:
        runs = load_runs(connection, {exposure.experiment for exposure in exposures.values()})
        placed = []
        for position, exposure in exposures.items():
            try:
                placed.append(place_exposure(exposure, runs))
            except InputError as error:
                rejected.append(Rejected(position, error))
        write_usage(connection, events, placed)
        _count_rejections(connection, [error for _, error in rejected], now)
    return sorted(rejected, key=lambda rejection: rejection.position)


def _count_rejections(connection: Connection, errors: Sequence[InputError], now: int) -> None:
    causes = [_cause(error) for error in errors]
    reasons = dict(zip(causes, map(str, errors), strict=True))
    write_rows(
        connection,
        rejections,
        [(*cause, count, now, reasons[cause]) for cause, count in sorted(Counter(causes).items())],
        update=lambda new: {
            "count": rejections.c["count"] + new["count"],
            "last_at": new.last_at,
            "last_reason": new.last_reason,
        },
    )


def _cause(error: InputError) -> tuple[str, int, str]:
    """One of a fixed set, so that bad input cannot grow the table."""
    if isinstance(error, UnknownVariantError):
        return error.run.key, error.run.number, UNKNOWN_VARIANT
    field = str(error).partition(":")[0]
    return "", 0, field if field in EVENT_FIELDS else "other"


def unknown_variant_rejections(connection: Connection, run: Run) -> tuple[int, str]:
    """How many exposures named a variant that the run does not have, and the last reason given."""
    query = select(rejections.c["count"], rejections.c.last_reason)
    row = connection.execute(
        query.filter_by(experiment=run.key, run=run.number, cause=UNKNOWN_VARIANT)
    ).first()
    return (row[0], row[1]) if row else (0, "")
