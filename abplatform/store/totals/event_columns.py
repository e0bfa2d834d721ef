"""Events as columns, and which of them a measure counts."""

import json
from dataclasses import dataclass, field

import numpy as np

from abplatform.columns import Coded, Floats, Ints, Mask
from abplatform.config.metric import ATTRIBUTE_PREFIX
from abplatform.events import OUTCOME_SIGNAL
from abplatform.ledger.table import are_empty_failures
from abplatform.store.totals.measures import Measure, Where

LABELS = ("session", "client", "surface", "client_version", "model", "reporter")


@dataclass
class EventColumns:
    """A column that is left out is null. Texts are None where they are null."""

    day: Ints  # the number of each event's user-day
    numbers: dict[str, Floats]
    texts: dict[str, Coded]
    _masks: dict[tuple[str, tuple[str, ...]], Mask] = field(default_factory=dict, init=False)

    def only(self, kept: Ints | Mask) -> "EventColumns":
        texts = {name: column.take(kept) for name, column in self.texts.items()}
        return EventColumns(self.day[kept], {name: v[kept] for name, v in self.numbers.items()}, texts)

    def text(self, name: str) -> Coded:
        if name.startswith(ATTRIBUTE_PREFIX):
            codes, documents = self.text("attributes")
            key = name.removeprefix(ATTRIBUTE_PREFIX)
            return Coded(codes, [json.loads(each or "{}").get(key) for each in documents]).distinct()
        return self.texts.get(name) or Coded(np.zeros_like(self.day), [None])

    def number(self, name: str) -> Floats:
        """A stored or derived field. What the client reported wins over the price that we computed."""
        if name == "credits":
            reported = self._stored("credits")
            return np.where(np.isnan(reported), self._stored("priced_credits"), reported)
        if name.endswith("_credits"):  # reported credits are shared as the list price would be
            return self.number("credits") * self._stored(name.replace("_credits", "_share"))
        if name == "priced":
            return 1.0 - np.isnan(self.number("credits"))
        if name == "seconds":
            return self._stored("duration_ms") / 1000
        if name == "outcome":
            is_signal = self.is_a("signal") & self.matches("name", (OUTCOME_SIGNAL,))
            of_tasks = np.where(self.is_a("task"), self._stored("ok"), np.nan)
            return np.where(is_signal, self._stored("value") > 0, of_tasks)
        return self._stored(name)

    def is_a(self, kind: str) -> Mask:
        return self.matches("type", (kind,))

    def counted_by(self, measure: Measure) -> Mask:
        counted = self.passing(measure.where)
        if measure.field not in ("", "events"):
            counted &= ~np.isnan(self.number(measure.field))
        if measure.is_shared:
            counted &= ~self.is_a("signal") & (self._stored("grain") <= measure.coarsest_grain)
            counted &= ~self.text("session").among([None]) if measure.in_sessions_only else True
        elif measure.operation == "model_calls":
            counted &= self.is_a("model_call") & ~are_empty_failures(self._stored)
        elif measure.can_come_late and "lag" in self.numbers:
            wait = measure.wait or np.finfo(float).max
            stands = (self.numbers["lag"] <= wait) & (self.numbers["replaced_at_lag"] > wait)
            counted &= stands if measure.is_of_outcomes else stands | ~self.is_a("signal")
        return counted

    def passing(self, where: Where) -> Mask:
        passes = np.ones(len(self.day), dtype=bool)
        for name, values in where:
            passes &= self.matches(name, values)
        return passes

    def matches(self, name: str, values: tuple[str, ...]) -> Mask:
        if (name, values) not in self._masks:
            if name in ("ok", "outcome", "priced", "value"):
                wanted = [float(value if name == "value" else value == "true") for value in values]
                mask = np.isin(self.number(name), wanted)
            else:
                mask = self.text(name).among(values)
            self._masks[name, values] = mask
        return self._masks[name, values]

    def _stored(self, name: str) -> Floats:
        return self.numbers[name] if name in self.numbers else np.broadcast_to(np.nan, len(self.day))
