"""Work that an agent does again, which is how a saving gets lost. Only digests of it are remembered."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zlib import crc32

from abplatform.agents.transcripts.commands import describe

MAX_REMEMBERED = 300
MAX_PATTERN_CHARS = 200
# Where the agents, and our own hook, save output that is too long to show.
_SAVED_OUTPUT = re.compile(r"[\\/]tool-(results|outputs)[\\/]|copilot-tool-output|abplatform-originals[\\/]")


class Intent(NamedTuple):
    """What a tool call sets out to do."""

    command: str | None = None  # its class
    digest: int | None = None  # of all that it asks for, if asking twice is a recovery
    changes_files: bool = False
    recovery: str | None = None


NO_INTENT, _CHANGING = Intent(), Intent(changes_files=True)


@dataclass
class Recoveries:
    done: list[int] = field(default_factory=list)  # in this task, since files last changed
    last_search: list[int] = field(default_factory=list)  # its pattern's length and digest, and its place's

    def intent(self, kind: str | None, arguments: Mapping[str, Any], thread: str) -> Intent:
        category, changes, search = None, False, None
        if not arguments:  # the model's were not valid, so two such calls need not be the same
            return Intent("other" if kind == "shell" else None, changes_files=kind in ("edit", "subagent"))
        if kind == "shell":
            text = command_in(arguments)
            category, changes, search = describe(text)
            text += f" {arguments.get('workdir') or arguments.get('dir_path')}"
        elif kind in ("read", "search"):
            text = repr(arguments)
            if isinstance(pattern := arguments.get("pattern"), str):
                search = pattern, str(arguments.get("path") or arguments.get("dir_path") or ".")
        else:
            return _CHANGING if kind in ("edit", "subagent") else NO_INTENT
        recovery = "search_narrowed" if search and self._narrows(*search, thread) else None
        if ("tool-" in text or "-originals" in text) and _SAVED_OUTPUT.search(text):
            recovery = "output_reopened"
        return Intent(category, _digest(thread + text), changes, recovery)

    def is_repeat(self, intent: Intent, ok: bool | None) -> bool:
        """Call it once for each tool call, as that ends."""
        repeats = intent.digest is not None and intent.digest in self.done
        if intent.changes_files and (ok is not False or intent.command):
            self.done.clear()
        if intent.digest is not None and (intent.changes_files or not repeats):
            self.done.append(intent.digest)
            del self.done[:-MAX_REMEMBERED]
        return repeats

    def _narrows(self, pattern: str, place: str, thread: str) -> bool:
        """Whether it has the last search's pattern in its own, and looks no wider."""
        pattern, place = pattern[:MAX_PATTERN_CHARS], place[:1000].replace("\\", "/").rstrip("/")
        last, this = self.last_search, [len(pattern), _digest(pattern), _digest(thread + place)]
        self.last_search = this
        if not last or not last[0] or last == this:
            return False
        parts = place.split("/")
        wider = (".", *("/".join(parts[:end]) for end in range(1, len(parts) + 1)))
        return any(_digest(thread + each) == last[2] for each in wider) and any(
            _digest(pattern[at : at + last[0]]) == last[1] for at in range(len(pattern) - last[0] + 1)
        )


def command_in(arguments: Mapping[str, Any]) -> str:
    command = arguments.get("command") or arguments.get("cmd") or ""
    if isinstance(command, list):  # a program and its arguments, as a rule a shell and its script
        return str(command[-1] if len(command) == 3 and command[1].startswith("-") else " ".join(command))
    return str(command)


def _digest(text: str) -> int:
    return crc32(text.encode(errors="replace"))
