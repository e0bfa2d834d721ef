"""Trade the team's key for one that is bound to this user. The server makes that trade only once."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode

from abplatform.client.connection import Connection
from abplatform.client.files import write_whole
from abplatform.client.laptop import config_folder
from abplatform.errors import InputError, quote
from abplatform.text import pseudonym

SECONDS = 15


class Holder(NamedTuple):
    user: str | None  # None for a key that is bound to nobody
    is_ours: bool  # whether it may send this user's events


def holder_of(connection: Connection, user: str) -> Holder:
    answer = connection.ask(f"/v1/keys/self?{urlencode({'user': user})}", timeout=SECONDS)
    return Holder(answer["user"], answer["sends_as_user"])


def own_key(team: Connection, user: str) -> str:
    """The one that this machine got earlier, if it still works, and otherwise a new one."""
    path = keys_folder() / pseudonym(f"{team.url.rstrip('/')} {user}")
    if kept := path.read_text(encoding="utf-8") if path.exists() else "":
        try:
            holder_of(team._replace(key=kept), user)
            return kept
        except HTTPError as error:
            if error.code != 401:
                raise
    write_whole(path, kept)  # a folder that cannot be written must fail before the trade
    try:
        key: str = team.ask("/v1/keys", {"user": user}, timeout=SECONDS)["key"]
    except HTTPError as error:
        if error.code not in (400, 403, 409):
            raise
        reason = "".join(filter(str.isprintable, json.load(error)["error"]))
        raise InputError(f"the server gave the user {quote(user)} no key of their own. {reason}") from None
    write_whole(path, key)
    return key


def keys_folder() -> Path:
    return config_folder() / "keys"


def is_own_key(key: str) -> bool:
    return any(path.read_text(encoding="utf-8") == key for path in keys_folder().glob("anon-*"))
