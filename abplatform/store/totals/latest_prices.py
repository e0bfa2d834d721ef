"""What a run's calls would cost at its latest prices, where a price has changed inside it."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import Connection

from abplatform.columns import Floats
from abplatform.store.db import shared_settings
from abplatform.store.events.writes import price_book
from abplatform.store.totals.measures import TOKEN_KINDS, TOKENS, Measure
from abplatform.store.totals.slices import Slices
from abplatform.telemetry.pricing import PriceBook
from abplatform.telemetry.pricing.rates import in_credits


def price_effect(measure: Measure) -> Measure:
    """What the latest prices add to a sum of credits."""
    return replace(measure, operation="price effect")


def is_cost(measure: Measure) -> bool:
    return (measure.operation, measure.field) == ("sum", "credits")


def parts_of(cost: Measure) -> list[Measure]:
    """The credits of each kind of token, and then the counts of tokens."""
    return [replace(cost, field=name) for name in (*(f"{kind}_credits" for kind in TOKEN_KINDS), *TOKENS)]


def note_catalogue_changes(connection: Connection, instants: set[int]) -> None:
    """In a refresher's turn. Readers are then spared the catalogue, which takes long to load."""
    if instants and not instants <= (known := _catalogue_changes(connection)):
        shared_settings.write(connection, "catalogue_changes", json.dumps(sorted(known | instants)))


def _catalogue_changes(connection: Connection) -> set[int]:
    return set(json.loads(shared_settings.read(connection, "catalogue_changes", "[]")))


@dataclass(frozen=True)
class LatestPrices:
    changes: tuple[int, ...] = ()  # the instants at which some model's price may have changed, in order
    book: PriceBook = field(default=PriceBook({}), compare=False)
    own_prices: str = ""

    @classmethod
    def of(cls, connection: Connection, since: int, until: int) -> "LatestPrices":
        book = price_book(connection)
        every = book.own_changes | _catalogue_changes(connection)
        if changes := tuple(sorted(at for at in every if since < at < until)):
            return cls(changes, book, shared_settings.read(connection, "prices"))
        return cls()

    def changed_models(self, models: Collection[str]) -> dict[int, list[str]]:
        found = {
            at: [name for name in sorted(models) if self.book.change(name, at, at)] for at in self.changes
        }
        return {at: names for at, names in found.items() if names}

    def periods(self) -> Iterator[tuple[int, int]]:
        """Those before the last change."""
        return zip((0, *self.changes), self.changes, strict=False)

    def effects(self, rows: Slices, costs: Sequence[Measure], ends_at: int) -> Mapping[Measure, Floats]:
        """For rows of one period, which have the label `model` and the `parts_of` each cost."""
        codes, models = rows.label("model")
        rates = np.zeros((2, len(TOKEN_KINDS), len(models)))
        for n, model in enumerate(models):
            for side, each in enumerate(self.book.change(model, ends_at, self.changes[-1]) or ()):
                rates[side, :, n] = each.input, each.cache_read, each.cache_write, each.output
        old, new = rates[:, :, codes]
        found = {}
        for cost in costs if rates.any() else ():
            credits, tokens = np.split(np.array([rows.amounts(part) for part in parts_of(cost)]), 2)
            tokens[0] -= tokens[1] + tokens[2]
            # Scaling keeps a call's tier and discount, but what was free has to be priced from its tokens.
            scaled = credits * (np.divide(new, old, out=np.ones_like(old), where=old > 0) - 1)
            found[price_effect(cost)] = np.where(old > 0, scaled, in_credits(tokens * new)).sum(axis=0)
        return found
