"""Which of the latest model calls have no price, why, and who sent them."""

from collections import Counter
from dataclasses import dataclass, field

from sqlalchemy import Connection, func, select

from abplatform.events import Event
from abplatform.store.db import shared_settings
from abplatform.store.db.schema.events import events
from abplatform.store.db.schema.totals import rollups
from abplatform.store.events.rejections import key_names
from abplatform.store.events.writes import price_book
from abplatform.store.totals.raw_events import events_within, for_spans, whole_days

USER_DAYS_READ = 200
_ALIKE = ("model", "provider", "service_tier", "other_usage", "sender")
_LARGEST = ("time", "input_tokens", "output_tokens", "web_searches")


@dataclass
class Unpriced:
    model: str | None
    cause: str
    last_at: int = 0
    senders: Counter[str | None] = field(default_factory=Counter)  # calls by key. An import has none


@dataclass(frozen=True)
class UnpricedCalls:
    groups: list[Unpriced]  # the largest first
    is_whole: bool  # or else only of the latest user-days that have any


def unpriced_calls(connection: Connection) -> UnpricedCalls:
    days = select(rollups.c.user, rollups.c.day).where(rollups.c.unpriced_rows > 0).distinct()
    latest = connection.execute(days.order_by(rollups.c.day.desc()).limit(USER_DAYS_READ + 1)).all()
    spans = whole_days(latest[:USER_DAYS_READ], shared_settings.time_zone(connection))
    row = events.c
    alike = [row[name] for name in _ALIKE]
    query = (
        events_within(connection.dialect.name, ())
        .with_only_columns(func.count(), *alike, *(func.max(row[name]) for name in _LARGEST))
        .where(row.type == "model_call", row.credits.is_(None), row.priced_credits.is_(None))
        .group_by(*alike, row.input_tokens.is_(None), row.web_searches.is_(None))
    )
    found = for_spans(connection, query, spans)
    names, book = key_names(connection), price_book(connection)
    groups: dict[tuple[str | None, str], Unpriced] = {}
    for count, *values in found:
        fields = dict(zip((*_ALIKE, *_LARGEST), values, strict=True))
        sender = fields.pop("sender")
        call = Event(user="", id="", type="model_call", **fields)
        cause = rates if isinstance(rates := book.rates(call), str) else "it is waiting to be repriced"
        group = groups.setdefault((call.model, cause), Unpriced(call.model, cause))
        group.last_at = max(group.last_at, call.time)
        group.senders[names.get(sender)] += count
    largest = sorted(
        groups.values(), key=lambda group: (-group.senders.total(), group.model or "", group.cause)
    )
    return UnpricedCalls(largest, is_whole=len(latest) <= USER_DAYS_READ)
