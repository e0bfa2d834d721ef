"""This machine's launches, so that a resumed conversation gets the session and the variants that it had."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abplatform import clock
from abplatform.agents.agent import Agent
from abplatform.agents.resuming import Start, folder_digest, resumption
from abplatform.client.files import write_whole
from abplatform.client.laptop import setting, state_folder, user_id
from abplatform.text import pseudonym

MAX_LOG_BYTES = 1_000_000  # about 3,000 launches. Then the older half goes


class Conversation(NamedTuple):
    session: str
    began_at: int  # by the server's clock
    seeds: Sequence[str]  # of the runs that it was enrolled in as it began


class _Launch(NamedTuple):
    start: Start
    id: str | None  # the agent's own, if the command line named it
    conversation: Conversation | None  # None if it began without the server, which so never heard of it


class _Sighting(NamedTuple):
    id: str  # the agent's own, as its start hook was told it
    session: str  # the launch's


class LaunchLog:
    """It finds `earlier`, the conversation that this launch goes on with, if that can be known."""

    def __init__(self, agent: Agent, arguments: Sequence[str], url: str, user: str) -> None:
        self._path = _log_path(agent, url, user)
        self._here = Start(clock.now(), "")
        with suppress(OSError):  # the folder may have been deleted
            self._here = Start(clock.now(), folder_digest(str(Path.cwd())))
        self.is_resumed, self._id, start = resumption(agent, arguments, self._here)
        self.earlier = self._find(start) if self._id or start else None

    def add(self, conversation: Conversation | None) -> None:
        with suppress(OSError):
            _append(self._path, _Launch(self._here, self._id, conversation))
            if self._path.stat().st_size > MAX_LOG_BYTES:
                lines = self._path.read_text(encoding="ascii", errors="ignore").splitlines(keepends=True)
                write_whole(self._path, "".join(lines[len(lines) // 2 :]))

    def _find(self, start: Start | None) -> Conversation | None:
        launches, sightings = self._read()
        by_session = {each.conversation.session: each.conversation for each in launches if each.conversation}
        seen_in = [by_session.get(each.session) for each in sightings if _is_same(each.id, self._id)]
        named = [each.conversation for each in launches if each.id and _is_same(each.id, self._id)]
        # Where our hook does not run, we take the last launch in the conversation's folder before it.
        before = [
            each.conversation
            for each in launches
            if start and each.start.folder == start.folder and each.start.time <= start.time
        ]
        had_hook = {each.session for each in sightings}
        guessed = [each for each in before[-1:] if each and not (self._id and each.session in had_hook)]
        return next(filter(None, [*reversed(seen_in), *named, *guessed]), None)

    def _read(self) -> tuple[list[_Launch], list[_Sighting]]:
        launches, sightings = [], []
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # cut off by a full disk
                    if len(fields := json.loads(line)) == len(_Sighting._fields):
                        sightings.append(_Sighting(*map(str, fields)))
                    else:
                        start, own_id, began = fields
                        launches.append(_Launch(Start(*start), own_id, began and Conversation(*began)))
        return launches, sightings


def note_start(agent: Agent, own_id: str) -> None:
    """For the agent's start hook, which also runs when the user clears or resumes from inside the agent."""
    with suppress(OSError, ValueError, KeyError):
        path = _log_path(agent, setting("url"), user_id())
        _append(path, _Sighting(own_id.lower(), os.environ["ABPLATFORM_SESSION"]))


def _is_same(own_id: str, asked_for: str | None) -> bool:
    """Command lines and file names may have only the start of an id."""
    return bool(own_id and asked_for and (own_id.startswith(asked_for) or asked_for.startswith(own_id)))


def _log_path(agent: Agent, url: str, user: str) -> Path:
    return state_folder() / "launches" / f"{pseudonym(url.rstrip('/') + user)}-{agent.command}.jsonl"


def _append(path: Path, record: _Launch | _Sighting) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="ascii") as file:
        file.write(json.dumps(record) + "\n")
