"""A row that was sent more than once remembers each copy, so that one key's can be taken out again."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic_core import to_json
from sqlalchemy import Column, Connection, Select, Table, and_, null, select

from abplatform.events import Event, Exposure
from abplatform.store.db.dialects import rows_parameter, rows_source, write_rows
from abplatform.store.db.schema.events import events, exposures
from abplatform.telemetry.pricing import Priced

MAX_COPIES_OF_ONE_SENDER = 16
NO_SENDER = -1  # in a table's key, which cannot be null
Item = TypeVar("Item", Event, Exposure)
Identity = tuple[Any, ...]
Price = Callable[[Any], Priced]


class Origin(NamedTuple):
    source: int | None = None  # the number of an import
    sender: int | None = None  # the number of a key
    received_at: int | None = None
    matches_hash: bool | None = None  # of an exposure

    @property
    def sender_number(self) -> int:
        return NO_SENDER if self.sender is None else self.sender


class Copy(NamedTuple, Generic[Item]):
    item: Item
    origin: Origin


@dataclass(slots=True)
class Stored(Generic[Item]):
    item: Item
    copies: list[Copy[Item]]  # in order of arrival

    @property
    def origin(self) -> Origin:
        """That of the first copy, with the key and the arrival of the last copy that changed the row."""
        if len(self.copies) == 1:
            return self.copies[0].origin
        items = list(
            accumulate((copy.item for copy in self.copies), lambda item, next_: item.merged_with(next_))
        )
        last = self.copies[items.index(items[-1])].origin
        return self.copies[0].origin._replace(sender=last.sender, received_at=last.received_at)

    def with_copy(self, copy: Copy[Item]) -> "Stored[Item]":
        """A copy is remembered unless its own sender has already said all that it says."""
        own = [each for each in self.copies if each.origin.sender == copy.origin.sender]
        if own and (said := merged(own)).merged_with(copy.item) == said:
            return self
        folded = own[-1] if len(own) >= MAX_COPIES_OF_ONE_SENDER else None
        copies = [each for each in self.copies if each is not folded]
        copies.append(Copy(merged([folded, copy]), copy.origin) if folded else copy)
        return Stored(self.item.merged_with(copy.item), copies)


def merged(copies: Sequence[Copy[Item]]) -> Item:
    return reduce(lambda item, copy: item.merged_with(copy.item), copies, copies[0].item)


class Rows(Generic[Item]):
    """The table of events or of exposures. An item's first fields are its identity."""

    def __init__(self, table: Table, kind: Any, identity_width: int) -> None:
        self.table, self.width = table, identity_width
        self._kind = kind
        self.identity: list[Column[Any]] = [table.c[name] for name in kind._fields[:identity_width]]
        self._names = [*kind._fields, *(name for name in Origin._fields if name in table.c), "copies"]
        origin = (table.c.get(name, null()) for name in Origin._fields)
        self._select = select(*(table.c[name] for name in kind._fields), *origin, table.c.copies)
        self._by_identity = cache(self._join_to_identities)

    def find(self, connection: Connection, wanted: Sequence[Identity]) -> dict[Identity, Stored[Item]]:
        asked = rows_parameter(connection, {column.name: column.type for column in self.identity}, wanted)
        found = connection.execute(self._by_identity(connection.dialect.name), asked)
        return {each.item[: self.width]: each for each in map(self._decoded, found)}

    def lock(self, connection: Connection, items: Sequence[Item]) -> None:
        """An update that never applies still locks its row, and Citus has no FOR UPDATE."""
        write_rows(
            connection,
            self.table,
            items,
            columns=self._kind._fields,
            update=lambda new: {"time": new.time},
            where=lambda new: new.user != new.user,
        )

    def rewrite(
        self, connection: Connection, rows: Sequence[Stored[Item]], price: Price | None = None
    ) -> None:
        names, end = self._names.copy(), len(self._kind._fields)
        if price:
            names[end:end] = Priced._fields
        write_rows(
            connection,
            self.table,
            [self._encoded(row, price) for row in sorted(rows, key=lambda row: row.item[: self.width])],
            columns=names,
            update=lambda new: {name: new[name] for name in names[self.width :]},
        )

    def _join_to_identities(self, dialect: str) -> Select[Any]:
        asked = rows_source(dialect, {column.name: column.type for column in self.identity})
        return self._select.join_from(asked, self.table, and_(*(c == asked.c[c.name] for c in self.identity)))

    def _decoded(self, row: Sequence[Any]) -> Stored[Item]:
        end = len(self._kind._fields)
        item = self._kind._make(row[:end])
        if row[-1] is None:
            return Stored(item, [Copy(item, Origin._make(row[end:-1]))])
        copies = json.loads(row[-1])
        if isinstance(copies, list):  # as earlier releases wrote it
            return Stored(item, [Copy(self._kind(**sent), Origin(**by)) for sent, by in copies])
        return Stored(item, [Copy(item._replace(**sent), Origin(*by)) for sent, by in copies["changes"]])

    def _encoded(self, row: Stored[Item], price: Price | None) -> tuple[object, ...]:
        has_sender = any(copy.origin.sender is not None for copy in row.copies)
        text = None
        if [copy.item for copy in row.copies] != [row.item] and (has_sender or not self._is_sum(row)):
            changes = [(_changes(row.item, copy.item), copy.origin) for copy in row.copies]
            text = to_json({"changes": changes}).decode()
        priced: Sequence[object] = price(row.item) if price else []
        return (*row.item, *priced, *row.origin[: len(self._names) - len(row.item) - 1], text)

    def _is_sum(self, row: Stored[Item]) -> bool:
        """Whether the row would serve as well as its copies. It would not for twins, or after a move."""
        one_id = len({copy.item[: self.width] for copy in row.copies}) == 1
        return one_id and merged(row.copies) == row.item


def _changes(row: Any, copy: Any) -> dict[str, object]:
    return {name: own for name, kept, own in zip(row._fields, row, copy, strict=True) if own != kept}


EVENTS: Rows[Event] = Rows(events, Event, 2)
EXPOSURES: Rows[Exposure] = Rows(exposures, Exposure, 5)
