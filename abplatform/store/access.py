"""Keys, sign-in links and browser sessions. Only a hash of each secret is stored."""

import hashlib
import re
import secrets
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select, update

from abplatform import clock
from abplatform.errors import InputError, NotFoundError, quote, unknown
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.db.schema.access import keys, passes
from abplatform.text import clean_text

Role = Literal["flags", "client", "viewer", "admin"]
PassKind = Literal["link", "session"]
LINK_LIFETIME = clock.DAY
SESSION_LIFETIME = 14 * clock.DAY


class Key(NamedTuple):
    name: str
    role: Role
    created_at: int
    number: int = 0  # what rows record of the key that sent them
    expires_at: int | None = None
    digest: str = ""
    is_bound: bool = False
    user: str | None = None  # of a bound key. Once they are forgotten, only the key's secret says who
    given_name: str | None = None  # of a link: what its holder typed when they signed in

    @property
    def person(self) -> str:
        """Whom pages, the history and alerts name."""
        return self.given_name or self.name

    @property
    def is_unnamed_link(self) -> bool:
        return bool(self.expires_at and re.fullmatch("link-[0-9a-f]{6}", self.name))


class Link(NamedTuple):
    token: str
    key_name: str

    def url(self, server: str) -> str:
        return f"{server.rstrip('/')}/sign-in?token={self.token}"


def digest(secret: str) -> str:
    # Secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def key_number(key_digest: str) -> int:
    return int(key_digest[:11], 16)


def new_secret(role: Role, user: str | None = None) -> str:
    """A bound key carries its user, so that it can work with no id in the database."""
    return f"abp_{role}_{secrets.token_hex(32)}" + (f"_{user.encode().hex()}" if user else "")


def user_in(secret: str) -> str:
    """Only of a secret that is known to be a bound key's."""
    return bytes.fromhex(secret.rpartition("_")[2]).decode()


def live_keys(connection: Connection, *conditions: ColumnElement[bool]) -> dict[str, Key]:
    """Keys that are neither revoked nor expired, by digest."""
    c = keys.c
    query = select(c.digest, c.name, c.role, c.created_at, c.expires_at, c.minted_by, c.owner).where(
        c.revoked_at.is_(None), or_(c.expires_at.is_(None), c.expires_at > clock.now()), *conditions
    )
    rows = connection.execute(query.order_by(c.created_at))
    return {
        hashed: Key(
            name,
            role,
            created_at,
            key_number(hashed),
            expires_at,
            hashed,
            is_bound=bool(parent),
            user=owner if parent else None,
            given_name=None if parent else owner,
        )
        for hashed, name, role, created_at, expires_at, parent, owner in rows
    }


def live_key(connection: Connection, key_digest: str) -> Key | None:
    return live_keys(connection, keys.c.digest == key_digest).get(key_digest)


def digest_in_use(connection: Connection, name: str, since: int) -> str:
    """Of a key that may be revoked. Its name can then be used again, so NAME#1 is the first that had it."""
    every = connection.execute(select(keys).order_by(keys.c.created_at)).all()
    plain = name if any(key.name == name for key in every) else name.rpartition("#")[0]
    named = {f"{plain}#{n}": key for n, key in enumerate((key for key in every if key.name == plain), 1)}
    if name in named:
        return str(named[name].digest)
    if name != plain or not named:
        raise NotFoundError(unknown("key", name, sorted({key.name for key in every if not key.minted_by})))
    in_use = {label: key for label, key in named.items() if key.revoked_at is None or key.revoked_at >= since}
    if len(in_use) > 1:
        listed = ", ".join(f"{quote(n)} (made {clock.describe(key.created_at)})" for n, key in in_use.items())
        raise InputError(f"Several keys have had the name {quote(name)} since then. Name one: {listed}.")
    return str(list((in_use or named).values())[-1].digest)


def minted_since(parent_digest: str, since: int) -> ColumnElement[bool]:
    return (keys.c.minted_by == parent_digest) & (keys.c.created_at >= since)


def create_key(database: Database, name: str, role: Role, *, now: int) -> str:
    with database.write(alone=True) as connection:
        return _add_key(connection, Key(name, role, now))


def _cleaned(name: str, subject: str) -> str:
    try:
        return clean_text(name)
    except InputError as error:
        raise InputError(f"{subject} {error}.") from None


def _add_key(connection: Connection, key: Key) -> str:
    if not (name := _cleaned(key.name, "The key's name")):
        raise InputError("The key needs a name.")
    if live_keys(connection, keys.c.name == name):
        raise InputError(f"A key named {quote(name)} exists. Revoke it, or choose another name.")
    secret = new_secret(key.role)
    row = {"name": name, "role": key.role, "created_at": key.created_at, "expires_at": key.expires_at}
    connection.execute(insert(keys).values(digest=digest(secret), owner=key.given_name, **row))
    shared_settings.raise_revision(connection)
    return secret


def revoke_key(database: Database, name: str, *, now: int) -> int:
    """Returns how many keys that it minted go on working."""
    with database.write(alone=True) as connection:
        if not (named := list(live_keys(connection, keys.c.name == name))):
            others = live_keys(connection, keys.c.minted_by.is_(None)).values()
            raise NotFoundError(unknown("key", name, [key.name for key in others]))
        revoke(connection, keys.c.digest.in_(named), now=now)
        return len(live_keys(connection, keys.c.minted_by.in_(named)))


def revoke(connection: Connection, which: ColumnElement[bool], *, now: int) -> int:
    """In a write made `alone`. Returns how many had not been revoked."""
    shared_settings.raise_revision(connection)
    working = update(keys).where(which, keys.c.revoked_at.is_(None))
    return connection.execute(working.values(revoked_at=now)).rowcount


def create_link(
    database: Database, role: Role, name: str | None = None, *, person: str | None = None, now: int
) -> Link:
    """A link has a key of its own, whose secret nobody learns, so it is listed and revoked like any key."""
    key = Key(
        name or f"link-{secrets.token_hex(3)}", role, now, expires_at=now + LINK_LIFETIME, given_name=person
    )
    with database.write(alone=True) as connection:
        key_digest = digest(_add_key(connection, key))
        return Link(_issue(connection, "link", key_digest, now + LINK_LIFETIME), key.name)


def link_for_first_start(database: Database, *, person: str, now: int) -> Link | None:
    """An admin's: whoever can read the server's terminal can already make an admin key."""
    with database.write(alone=True) as connection:
        if shared_settings.read(connection, "served"):
            return None
        shared_settings.write(connection, "served", "yes")
    return create_link(database, "admin", person=person, now=now)


def sign_in_with_link(database: Database, token: str, *, person: str, now: int) -> str | None:
    """Use up a link and return a session's secret; None if the link is unknown, used, revoked or too old."""
    person = _cleaned(person, "Your name")
    with database.write() as connection:
        link = delete(passes).filter_by(digest=digest(token), kind="link").where(passes.c.expires_at > now)
        key_digest = connection.scalar(link.returning(passes.c.key_digest))
        if key_digest is None or (key := live_key(connection, key_digest)) is None:
            return None
        ends_at = now + SESSION_LIFETIME
        owner = person if person and key.is_unnamed_link else key.given_name
        connection.execute(update(keys).filter_by(digest=key_digest).values(expires_at=ends_at, owner=owner))
        return _issue(connection, "session", key_digest, ends_at)


def sign_in_with_key(database: Database, secret: str, *, now: int) -> str:
    with database.write() as connection:
        connection.execute(delete(passes).where(passes.c.expires_at <= now))
        return _issue(connection, "session", digest(secret), now + SESSION_LIFETIME)


def sign_out(database: Database, session: str) -> None:
    with database.write() as connection:
        connection.execute(delete(passes).filter_by(digest=digest(session), kind="session"))


def holder(connection: Connection, kind: PassKind, secret: str, *, now: int) -> Key | None:
    """A link or a session lasts no longer than its key."""
    query = select(passes).filter_by(digest=digest(secret), kind=kind).where(passes.c.expires_at > now)
    row = connection.execute(query).first()
    return None if row is None else live_key(connection, row.key_digest)


def _issue(connection: Connection, kind: PassKind, key_digest: str, expires_at: int) -> str:
    secret = secrets.token_urlsafe(32)
    row = {"digest": digest(secret), "kind": kind, "key_digest": key_digest, "expires_at": expires_at}
    connection.execute(insert(passes).values(row))
    return secret
