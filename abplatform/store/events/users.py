"""One person is one stored user, whether their id arrives readable or as the pseudonym that telemetry makes.

A person stays under the form that arrived first. Their aliases are the pseudonyms of their id's spellings.
"""

import unicodedata
from collections.abc import Collection, Iterable
from urllib.parse import quote as escape

from sqlalchemy import Connection, delete, select

from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import all_rows, is_among, write_rows
from abplatform.store.db.schema.events import events, exposures, session_claims, user_aliases
from abplatform.store.totals.changes import note_deletion
from abplatform.text import clean_text, is_pseudonym, pseudonym

MAX_REMEMBERED = 200_000


class Aliases:
    """The stored aliases of some ids. `user_of` adds the missing ones, and `save` stores them."""

    def __init__(self, connection: Connection, ids: Iterable[str]) -> None:
        self.of = {each: aliases_of(each) for each in sorted(ids, key=lambda id: (is_pseudonym(id), id))}
        asked = list({*self.of, *(alias for aliases in self.of.values() for alias in aliases)})
        query = select(user_aliases).where(is_among(connection, user_aliases.c.alias, asked))
        self.users: dict[str, str] = dict(all_rows(connection, query))
        self._new: dict[str, str] = {}

    def user_of(self, id: str) -> str:
        stored = (self.users[alias] for alias in (id, *self.of[id]) if alias in self.users)
        self.give(id, user := next((user for user in stored if _may_be_one(id, user)), id))
        return user

    def give(self, id: str, user: str) -> None:
        """An id whose pseudonym is another user's, as with "Al" and "al", becomes an alias itself."""
        aliases = self.of[id]
        for alias in (*aliases, *[id] * (self.users.get(aliases[0], user) != user)):
            if alias not in self.users:
                self.users[alias] = self._new[alias] = user

    def save(self, connection: Connection) -> bool:
        """False if another writer has taken one of them meanwhile."""
        return write_rows(connection, user_aliases, sorted(self._new.items())) == len(self._new)


def aliases_of(id: str) -> list[str]:
    if is_pseudonym(id):
        return [id]
    spellings = [id, escape(id, safe=":")]  # as the launcher writes it, and Codex passes it on
    if spellings[1] != id:
        words = id.split()
        spellings += [" ".join(words), "\u00a0".join(words), unicodedata.normalize("NFD", id)]
    return list(dict.fromkeys(map(pseudonym, dict.fromkeys(spellings))))


def _may_be_one(id: str, user: str) -> bool:
    """A pseudonym ignores case, but of readable ids only addresses do."""
    return is_pseudonym(id) or is_pseudonym(user) or "@" in id or id.split() == user.split()


def is_one_person(id: str, other: str) -> bool:
    """By their spelling alone."""
    return _may_be_one(id, other) and not set(aliases_of(id)).isdisjoint(aliases_of(other))


def find_users(connection: Connection, ids: Collection[str]) -> dict[str, str]:
    """The user that each cleaned id is stored as, or would be."""
    aliases = Aliases(connection, ids)
    return {each: aliases.user_of(each) for each in aliases.of}


def claim_users(connection: Connection, ids: Collection[str]) -> dict[str, str]:
    """As `find_users`, but stores the answer. Call it first in a write, so that writers cannot deadlock."""
    while True:
        aliases = Aliases(connection, ids)
        users = {each: aliases.user_of(each) for each in aliases.of}
        if aliases.save(connection):
            return users


def stored_ids(connection: Connection, typed: Iterable[str]) -> set[str]:
    """Every id under which the people that an admin has named can be stored."""
    return set().union(*stored_ids_of_each(connection, typed).values())


def stored_ids_of_each(connection: Connection, typed: Iterable[str]) -> dict[str, set[str]]:
    cleaned = {each: clean_text(each) for each in typed}
    aliases = Aliases(connection, cleaned.values())
    own = {id: {a for a in each if aliases.users.get(a, a) == a} for id, each in aliases.of.items()}
    users = {id: aliases.user_of(id) for id in aliases.of}
    return {name: {id, users[id], *own[id]} for name, id in cleaned.items()}


class KnownUsers:
    """Spares a writer the look-up of users whom it has stored before."""

    def __init__(self) -> None:
        self._users: dict[str, str] = {}
        self._deletions = ""

    def claim(self, connection: Connection, ids: set[str]) -> dict[str, str]:
        deletions = shared_settings.read(connection, "deletions")
        if deletions != self._deletions or len(self._users) > MAX_REMEMBERED:
            self._users, self._deletions = {}, deletions
        users = {each: self._users[each] for each in ids if each in self._users}
        return users | claim_users(connection, ids - users.keys()) if len(users) < len(ids) else users

    def remember(self, users: dict[str, str]) -> None:
        """After the commit."""
        self._users |= users


def drop_unused_aliases(database: Database) -> None:
    """So that no id outlasts its user's events, exposures and claims."""

    def without_data(connection: Connection, users: set[str]) -> set[str]:
        for table in (exposures, events, session_claims):
            query = select(table.c.user).where(is_among(connection, table.c.user, sorted(users))).distinct()
            users = users.difference(connection.scalars(query))
        return users

    with database.read(time_limit=None) as connection:
        unused = without_data(connection, set(connection.scalars(select(user_aliases.c.user))))
    if unused:
        with database.write(alone=True) as connection:
            gone = is_among(connection, user_aliases.c.user, sorted(without_data(connection, unused)))
            connection.execute(delete(user_aliases).where(gone))
            note_deletion(connection)
