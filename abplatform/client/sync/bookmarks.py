"""How far each transcript has been uploaded.

A bookmark is a small file, replaced whole, and only once the server has all that comes before it. Sending
an event again is harmless, so neither a crash nor two syncs at once need a lock.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from abplatform import clock
from abplatform.agents.transcripts.files import Cursor
from abplatform.client.files import delete_older, write_whole
from abplatform.client.laptop import state_folder

KEEP_SECONDS = 60 * 24 * 3600  # after its transcript is gone


class Bookmark(NamedTuple):
    """It holds ids, counts and digests, and no path or other content."""

    since: int  # nothing earlier was sent
    cursor: Cursor | None = None
    stamp: list[int] | None = None  # the transcript's size and time of change, as it was read
    session: str | None = None
    folders: list[str] | None = None


class Bookmarks:
    def __init__(self, url: str) -> None:
        self._folder = state_folder() / "sync" / _digest(url.rstrip("/"))

    def of(self, transcript: Path) -> Bookmark | None:
        try:
            bookmark = Bookmark(**json.loads(self._path(transcript).read_bytes()))
            return bookmark._replace(cursor=bookmark.cursor and Cursor(*bookmark.cursor))
        except (OSError, ValueError, TypeError):  # its transcript is then read from the start
            return None

    def save(self, transcript: Path, bookmark: Bookmark) -> None:
        _save(self._path(transcript), json.dumps(bookmark._asdict()))

    def history_start(self) -> int | None:
        """As the first sync chose it, so that a long time offline leaves no gap."""
        with suppress(OSError, ValueError):
            since = int((self._folder / "since").read_bytes())
            return since if since < clock.now() else None  # the clock was wrong then
        return None

    def save_history_start(self, since: int) -> None:
        _save(self._folder / "since", str(since))

    def keep_only(self, transcripts: Iterable[Path]) -> None:
        kept = {"since", *(self._path(transcript).name for transcript in transcripts)}
        delete_older(self._folder, KEEP_SECONDS, but=kept)

    def _path(self, transcript: Path) -> Path:
        return self._folder / f"{_digest(str(transcript))}.json"


def _save(path: Path, text: str) -> None:
    try:
        write_whole(path, text)
    except PermissionError as error:
        # Only a rename names two files. Windows refuses it while another sync, which saves its own, reads.
        if not error.filename2:
            raise


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=10).hexdigest()
