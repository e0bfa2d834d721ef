"""The report of stored events."""

from abplatform.analysis.ledger.opportunities import opportunities
from abplatform.analysis.ledger.report import WasteReport, build_report
from abplatform.config.date_range import DateRange, Day
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.events.writes import price_book
from abplatform.store.queries.ledger import period_ledger


def stored_report(database: Database, since: Day = None, until: Day = None) -> WasteReport:
    with database.read() as connection:
        period = DateRange.of(since, until, shared_settings.time_zone(connection))
        simulated, book = shared_settings.is_simulated(connection), price_book(connection)
    ledger = period_ledger(database, since=period.since, until=period.until)
    return build_report(ledger, opportunities(ledger, book, lambda: database), simulated=simulated)
