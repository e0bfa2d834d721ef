"""`abplatform sync`."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from abplatform import clock
from abplatform.agents.transcripts.files import own_transcripts
from abplatform.client import laptop
from abplatform.client.commands.parser import Parser
from abplatform.client.connection import FAILURES, explain
from abplatform.client.reports import report_rows
from abplatform.client.sync.bookmarks import Bookmarks
from abplatform.client.sync.news import Scan
from abplatform.client.sync.upload import Upload
from abplatform.errors import InputError

HISTORY_DAYS = 30
TIMEOUT_SECONDS = 60


def main(arguments: list[str]) -> None:
    parser = Parser("sync", epilog="It uploads once. `abplatform setup --sync` makes it automatic.")
    add = parser.add_argument
    add("--dry-run", action="store_true", help="Print what would be sent. Nothing is sent or stored.")
    add(
        "--days", type=int, help=f"How far back to go. By default, {HISTORY_DAYS} days before the first sync."
    )
    options = parser.read(arguments)
    if options.days is not None and options.days < 1:
        raise InputError("--days must be 1 or more.")
    bookmarks, transcripts = Bookmarks(laptop.setting("url")), own_transcripts()
    saved = None if options.days else bookmarks.history_start()
    since = max(clock.now() - (options.days or HISTORY_DAYS) * clock.DAY, 0) if saved is None else saved
    scan = Scan(bookmarks, since, laptop.skipped_folders())
    if options.dry_run:
        user = laptop.user_id() if laptop.has_user() else "(a random id that the first sync makes)"
        upload = Upload(user, _show, lambda news: None, laptop.named_servers())
        upload.run(scan.news(transcripts))
        print(*_account(scan, upload, "would be sent"), sep="\n", file=sys.stderr)
        return

    connection = laptop.this_laptop().connection
    if saved is None:
        bookmarks.save_history_start(since)
    upload = Upload(
        laptop.user_id(),
        lambda body: connection.send(body, timeout=TIMEOUT_SECONDS),
        lambda news: bookmarks.save(news.path, news.bookmark),
        laptop.named_servers(),
    )
    try:
        upload.run(scan.news(transcripts))
    except FAILURES as error:
        raise InputError(f"The sync stopped: {explain(error)}. The next one goes on from here.") from None
    finally:
        report_rows(connection, upload.user, list(upload.rows.values()))
    bookmarks.keep_only(transcript.path for transcript in transcripts)
    print(*_account(scan, upload, "were sent"), sep="\n")
    if abs(minutes := connection.clock.offset / clock.MINUTE) >= 1:
        way = "behind" if minutes > 0 else "ahead of"
        print(f"This machine's clock is {abs(minutes):,.0f} min {way} the server's. Please set it.")
    if not laptop.is_on("sync"):
        print("This was a single upload. `abplatform setup --sync` makes it automatic.")
    if upload.rejections:
        raise InputError(
            f"Events that the server rejected: {len(upload.rejections):,}. The first: {upload.rejections[0]}"
        )
    if scan.failures:
        raise scan.failures[0]


def _show(body: bytes) -> list[str]:
    sys.stdout.write(body.decode())
    return []


def _account(scan: Scan, upload: Upload, fate: str) -> Iterator[str]:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in upload.events.items()) or "none"
    yield f"Read {scan.bytes_read:,} new bytes. Events that {fate}: {kinds}."
    if upload.rows:
        yield f"Counts of rows that {fate} for the status page:"
    for rows in upload.rows.values():
        yield (
            f"  {rows.agent} {rows.version}".rstrip()
            + f": {rows.read:,} read, {rows.unknown:,} unknown, {rows.unreadable:,} damaged"
        )
    for reason, count in scan.left_out.items():
        yield f"Transcripts that were left out because {reason}: {count:,}."
