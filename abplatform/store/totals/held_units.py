"""The units whose totals are held. They keep their numbers, so a change touches only their own rows."""

import sys
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abplatform.columns import Ints, Mask
from abplatform.store.totals.entries import Entries, Entry
from abplatform.units import UnitId

_NARROW = {"attributes": object, "variant": np.int8, "hash_agreement": np.int8, "user": np.int32}
_NARROW |= {"in_two_variants": bool, "stamped_by_server": bool}
_ENTRY = np.dtype([(name, _NARROW.get(name, np.int64)) for name in ("user", *Entry._fields)], align=True)
_USER = np.dtype([("exposed_at", np.int64), ("recent_from", np.int64)])  # a HeldUser
GONE = -1  # as the variant of a unit that is no longer covered


class Packed(NamedTuple):
    """Some users and their units, in little memory. All experiments share one copy of each text."""

    users: list[str]
    exposed_at: Ints
    units: list[UnitId]
    entries: NDArray[Any]  # whose `user` is a place in `users`


def packed(units: Entries, exposed_at: Mapping[str, int]) -> Packed:
    places = {user: place for place, user in enumerate(exposed_at)}
    entries = np.array([(places[unit.user], *entry) for unit, entry in units.items()], dtype=_ENTRY)
    entries["attributes"] = [text and sys.intern(text) for text in entries["attributes"]]
    ids = [UnitId(sys.intern(user), sys.intern(session)) for user, session in units]
    return Packed(list(map(sys.intern, places)), np.fromiter(exposed_at.values(), np.int64), ids, entries)


class HeldUser(NamedTuple):
    """As of the last reading."""

    exposed_at: int  # for the first time
    recent_from: int  # where their recent days began


class HeldUnits:
    def __init__(self) -> None:
        self._user_numbers: dict[str, int] = {}
        self.users, self.entries = np.zeros(0, _USER), np.zeros(0, _ENTRY)  # by number
        self.in_order: list[UnitId] = []
        self.order = np.zeros(0, dtype=np.int64)  # their numbers

    def held_of(self, users: Iterable[str]) -> dict[str, HeldUser]:
        """Of those who have an exposure."""
        numbers = {user: self._user_numbers[user] for user in users if user in self._user_numbers}
        rows = zip(numbers, self.users[list(numbers.values())].tolist(), strict=True)
        return {user: HeldUser(*row) for user, row in rows if row[0]}

    def numbers_of(self, users: Iterable[str]) -> Ints:
        return np.array([self._user_numbers[user] for user in users if user in self._user_numbers], np.int64)

    def marked(self, users: Iterable[str]) -> Mask:
        marks = np.zeros(len(self.users), dtype=bool)
        marks[self.numbers_of(users)] = True
        return marks

    def replace(self, read: Iterable[str], found: list[Packed], recent_from: int) -> list[Ints]:
        """Of the users who were `read`, only what was `found` stays. Returns each part's units' numbers."""
        is_read = self.marked(read)
        self.users["exposed_at"][is_read] = 0
        self.entries["variant"][is_read[self.entries["user"]]] = GONE
        for user in (user for part in found for user in part.users):
            self._user_numbers.setdefault(user, len(self._user_numbers))
        numbers = self._numbered([unit for part in found for unit in part.units])
        self.users, self.entries = (
            _grown(self.users, len(self._user_numbers)),
            _grown(self.entries, len(self.order)),
        )
        by_part = np.split(numbers, np.cumsum([len(part.units) for part in found[:-1]], dtype=int))
        for part, units in zip(found, by_part, strict=True):
            users = self.numbers_of(part.users)
            self.users["exposed_at"][users], self.users["recent_from"][users] = part.exposed_at, recent_from
            self.entries[units] = part.entries
            self.entries["user"][units] = users[part.entries["user"]]
        return by_part

    def _numbered(self, units: list[UnitId]) -> Ints:
        known = self.in_order
        places = np.array([bisect_left(known, unit) for unit in units], np.int64)
        pairs = enumerate(zip(units, places.tolist(), strict=True))
        new = sorted((n for n, (unit, at) in pairs if known[at : at + 1] != [unit]), key=units.__getitem__)
        numbers = np.append(self.order, 0)[places]
        if new:
            numbers[new] = len(known) + np.arange(len(new))
            self.order, self.in_order, start = np.insert(self.order, places[new], numbers[new]), [], 0
            for n, at in zip(new, places[new].tolist(), strict=True):
                self.in_order += known[start:at]
                self.in_order.append(units[n])
                start = at
            self.in_order += known[start:]
        return numbers


def _grown(rows: NDArray[Any], count: int) -> NDArray[Any]:
    return np.concatenate([rows, np.zeros(count - len(rows), rows.dtype)]) if count > len(rows) else rows
