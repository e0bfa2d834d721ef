"""Take a forgotten user's id out of the log of imports, where --user and --where have put it.

A hash takes its place, and imports are compared by such hashes, so the same file is still known again.
"""

import json
from collections.abc import Callable, Collection, Mapping

from sqlalchemy import Connection, select, update

from abplatform.store.access import digest
from abplatform.store.db.schema.events import imports
from abplatform.store.events.users import is_one_person

_HIDDEN = "SHA256:"

IsHidden = Callable[[str], bool]


def hidden_slice(chosen: Mapping[str, list[str]], is_hidden: IsHidden = bool) -> dict[str, list[str]]:
    """Of a `Fingerprint`. By default every value is hidden."""
    return {key: [_hash(v) if is_hidden(v) else v for v in values] for key, values in chosen.items()}


def hidden_how(how: Mapping[str, str], is_hidden: IsHidden = bool) -> dict[str, str]:
    """Of a `Fingerprint`. By default any user is hidden."""
    fields, *rest = json.loads(how.get("events", "[{}]"))
    if "user" not in fields or not is_hidden(fields["user"]):
        return dict(how)
    return {**how, "events": json.dumps([fields | {"user": _hash(fields["user"])}, *rest], sort_keys=True)}


def hide_in_imports(connection: Connection, ids: Collection[str]) -> int:
    """Returns how many imports named them."""

    def is_among(names: Collection[str]) -> IsHidden:
        return lambda value: any(is_one_person(value.strip(), name) for name in names)

    changed, folded = 0, [id.casefold() for id in ids]  # as the values of --where are kept
    for row in connection.execute(select(imports)).all():
        old = json.loads(row.slice), json.loads(row.reading)
        new = hidden_slice(old[0], is_among(folded)), hidden_how(old[1], is_among(ids))
        if new != old:
            edit = update(imports).values(slice=json.dumps(new[0]), reading=json.dumps(new[1]))
            changed += connection.execute(edit.filter_by(id=row.id)).rowcount
    return changed


def _hash(value: str) -> str:
    return value if value.startswith(_HIDDEN) else _HIDDEN + digest(value)
