"""Bring the computed cost of stored calls up to date with the price file and the catalogue."""

from sqlalchemy import Connection, select, tuple_

from abplatform.events import Event
from abplatform.store import shared_settings
from abplatform.store.database import Database
from abplatform.store.dialects import write_rows
from abplatform.store.event_writes import EVENT_COLUMNS, price_book
from abplatform.store.schema import events
from abplatform.store.versions import touch_days
from abplatform.telemetry.pricing import CATALOGUE_VERSION, Priced

CHUNK_EVENTS = 5000


def reprice(database: Database) -> int:
    """Return how many calls changed. Works in chunks, and starts over if it was interrupted."""
    with database.read() as connection:
        wanted = _prices_in_force(connection)
        if shared_settings.read(connection, "priced_with") == wanted:
            return 0
    with database.write() as connection:
        shared_settings.write(connection, "priced_with", "")
    changed, after = 0, ("", "")
    while True:
        with database.write() as connection:
            if _prices_in_force(connection) != wanted:
                return changed  # whoever changed them again reprices everything
            query = (
                select(*EVENT_COLUMNS, *(events.c[name] for name in Priced._fields))
                .where(tuple_(events.c.user, events.c.id) > after)
                .order_by(events.c.user, events.c.id)
                .limit(CHUNK_EVENTS)
                .with_for_update()
            )
            chunk = [
                (Event._make(row[: len(Event._fields)]), Priced._make(row[len(Event._fields) :]))
                for row in connection.execute(query)
            ]
            if not chunk:
                shared_settings.write(connection, "priced_with", wanted)
                return changed
            changed += _reprice_chunk(connection, chunk)
        after = chunk[-1][0][:2]


def _prices_in_force(connection: Connection) -> str:
    return f"{CATALOGUE_VERSION} {shared_settings.read(connection, 'prices', '{}')}"


def _reprice_chunk(connection: Connection, chunk: list[tuple[Event, Priced]]) -> int:
    book = price_book(connection)
    stale = [(event, price) for event, stored in chunk if (price := book.price(event)) != stored]
    rows = [(*event, *price, None) for event, price in stale]
    write_rows(connection, events, rows, update=lambda new: {name: new[name] for name in Priced._fields})
    touch_days(
        connection, [(event.user, event.time) for event, _ in stale], shared_settings.time_zone(connection)
    )
    return len(stale)
