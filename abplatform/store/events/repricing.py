"""Bring the computed cost of stored calls up to date with the price file and the catalogue."""

import json

from sqlalchemy import Connection, select, tuple_

from abplatform.events import Event
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.schema.events import events
from abplatform.store.events.writes import price_book, write_prices
from abplatform.store.totals.changes import interrupt_refreshers, note_edits
from abplatform.store.totals.ledger.queue import queue_all_tracing
from abplatform.telemetry.pricing import CATALOGUE_VERSION, RULES_VERSION, UNKNOWN_MODEL, Priced
from abplatform.telemetry.pricing.model_ids import spellings

CHUNK_EVENTS = 5000


def reprice(database: Database) -> int:
    """Return how many calls changed. Works in chunks, and starts over if it was interrupted."""
    with database.read() as connection:
        wanted = _prices_in_force(connection)
        if shared_settings.read(connection, "priced_with") == wanted:
            return 0
    with database.write() as connection:
        shared_settings.write(connection, "priced_with", "")
        ever_own = _ever_own(connection) | price_book(connection).own_models
        shared_settings.write(connection, "own_priced_models", json.dumps(sorted(ever_own)))
    changed, after = 0, ("", "")
    while True:
        with database.read() as connection:
            if _prices_in_force(connection) != wanted:
                return changed  # whoever changed them again reprices everything
            stale, last = _next_chunk(connection, after)
        if stale or last is None:
            # Alone, and read again, so that no copy of a call is merged in between.
            with database.write(alone=True) as connection:
                if _prices_in_force(connection) != wanted:
                    return changed
                stale, last = _next_chunk(connection, after)
                changed += _store(connection, stale)
                if last is None:
                    shared_settings.write(connection, "priced_with", wanted)
                    shared_settings.write(connection, "pricing_rules", RULES_VERSION)
                    # The ledger also uses prices that no call paid, such as that of a longer cache.
                    queue_all_tracing(connection, interrupt_refreshers(connection))
                    return changed
        after = last


def note_prices_if_empty(database: Database) -> None:
    """Before a first import, or the first server would read all of its events to price them again."""
    with database.read() as connection:
        is_empty = connection.scalar(select(events.c.user).limit(1)) is None
    if is_empty:
        reprice(database)


def _prices_in_force(connection: Connection) -> str:
    return f"{RULES_VERSION} {CATALOGUE_VERSION} {shared_settings.read(connection, 'prices', '{}')}"


def _ever_own(connection: Connection) -> set[str]:
    return set(json.loads(shared_settings.read(connection, "own_priced_models", "[]")))


def _next_chunk(
    connection: Connection, after: tuple[str, str]
) -> tuple[list[tuple[Event, Priced]], tuple[str, str] | None]:
    """The calls whose price is out of date, with the right one, and the key of the last event read."""
    query = (
        select(*(events.c[name] for name in (*Event._fields, *Priced._fields)))
        .where(tuple_(events.c.user, events.c.id) > after)
        .order_by(events.c.user, events.c.id)
        .limit(CHUNK_EVENTS)
    )
    book, width = price_book(connection), len(Event._fields)
    chunk = [(Event._make(row[:width]), row[width:]) for row in connection.execute(query)]
    stale = [(event, price) for event, stored in chunk if (price := book.price(event)) != stored]
    if stale and shared_settings.read(connection, "pricing_rules") == RULES_VERSION:
        # The catalogue drops retired models. Their calls keep the list price that they were given.
        own = _ever_own(connection)
        stale = [
            (event, price)
            for event, price in stale
            if book.rates(event) != UNKNOWN_MODEL
            or any(name in own for name, _ in spellings(event.model or ""))
        ]
    return stale, chunk[-1][0][:2] if chunk else None


def _store(connection: Connection, stale: list[tuple[Event, Priced]]) -> int:
    write_prices(connection, stale)
    note_edits(connection, [(event.user, event.time) for event, _ in stale])
    return len(stale)
