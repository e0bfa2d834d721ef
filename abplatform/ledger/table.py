"""Events as the ledger takes them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abplatform.columns import Coded, Floats, Mask, coded
from abplatform.events import RESULT_FIELDS, TOKEN_FIELDS, Event
from abplatform.telemetry.pricing import Priced

TEXT_FIELDS = (
    *("user", "session", "thread", "task", "type", "name", "kind", "client", "surface", "attributes"),
    *("model", "provider", "service_tier", "other_usage"),
)
NUMBER_FIELDS = (
    *("time", "grain", "ok", "duration_ms", "value", "credits", "web_searches"),
    *TOKEN_FIELDS,
    *RESULT_FIELDS,
)
FIELDS = (*TEXT_FIELDS, *NUMBER_FIELDS, *Priced._fields)


def are_empty_failures(number: Callable[[str], Floats]) -> Mask:
    """An attempt that failed and reported no usage counts as no model call. `number` gives a column."""
    unreported = np.isnan(number("credits")) & np.isnan(number("input_tokens"))
    found: Mask = (number("ok") == 0) & unreported & np.isnan(number("output_tokens"))
    return found


@dataclass
class EventTable:
    """Whole sessions, in any order. A column that is left out is null."""

    numbers: Mapping[str, Floats]
    texts: Mapping[str, Coded]

    @classmethod
    def of(cls, events: Sequence[Event]) -> "EventTable":
        values = zip(*events, strict=True) if events else [()] * len(Event._fields)
        columns = dict(zip(Event._fields, values, strict=True))
        return cls(
            {name: np.array(columns[name], dtype=float) for name in NUMBER_FIELDS},
            {name: coded(columns[name]) for name in TEXT_FIELDS},
        )

    def __len__(self) -> int:
        return len(self.numbers.get("time", ()))

    def number(self, name: str) -> Floats:
        return self.numbers[name] if name in self.numbers else np.broadcast_to(np.nan, len(self))

    def text(self, name: str) -> Coded:
        return self.texts.get(name) or Coded(np.zeros(len(self), np.int64), [None])

    def attribute(self, key: str) -> Coded:
        return Coded(self.text("attributes").codes, [each.get(key) for each in self._attributes]).distinct()

    def is_a(self, event_type: str) -> Mask:
        return self.text("type").among([event_type])

    @cached_property
    def _attributes(self) -> list[dict[str, Any]]:
        return [json.loads(each) if each else {} for each in self.text("attributes").names]
