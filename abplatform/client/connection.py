"""Requests to the server."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from abplatform.client.server_clock import TIME_HEADER, ServerClock, steady
from abplatform.flags.flag import Flag
from abplatform.flags.hashing import conceal_draft

if TYPE_CHECKING:
    from http.client import HTTPResponse

# All that a bad network, a bad address or a bad answer can raise.
FAILURES = (OSError, ValueError, LookupError, TypeError, StopIteration)
NEVER_TAKEN = (400, 413)  # the statuses of a batch that would get the same answer at every retry
MAX_ANSWER_BYTES = 16 * 1024 * 1024


class Flags(dict[str, Flag]):
    drafts: frozenset[str] = frozenset()  # their keys, hashed

    def has_draft(self, key: str) -> bool:
        return conceal_draft(key) in self.drafts


class Connection(NamedTuple):
    url: str
    key: str
    clock: ServerClock  # each answer checks it

    @contextmanager
    def open(self, path: str, *, timeout: float, body: bytes | None = None) -> Iterator[HTTPResponse]:
        # These take as long to import as all the rest, and most calls of a hook send nothing.
        from http.client import HTTPException
        from urllib.request import Request, urlopen

        if not self.url.startswith(("http://", "https://")):
            raise ValueError("the server's URL must begin with http:// or https://")
        request = Request(self.url.rstrip("/") + path, body, {"Content-Type": "application/json"})
        request.add_unredirected_header("Authorization", f"Bearer {self.key.strip()}")
        asked_at = steady()
        try:
            with urlopen(request, timeout=timeout) as response:
                self.clock.check(response.headers[TIME_HEADER], asked_at)
                yield response
        except HTTPException as error:
            raise ConnectionError(explain(error)) from error

    def ask(self, path: str, document: object = None, *, timeout: float) -> Any:
        """Get JSON, or post it and return the answer."""
        body = None if document is None else json.dumps(document).encode()
        with self.open(path, timeout=timeout, body=body) as response:
            return json.loads(response.read(MAX_ANSWER_BYTES))

    def fetch_flags(self, *, timeout: float) -> Flags:
        with self.open("/v1/flags", timeout=timeout) as response:
            return parse_flags(response.read(MAX_ANSWER_BYTES))

    def send(self, body: bytes, *, timeout: float) -> list[str]:
        """Post a batch, and return why any of its events were rejected."""
        with self.open("/v1/events", timeout=timeout, body=body) as response:
            return [rejected["reason"] for rejected in json.load(response)["rejected"]]


def parse_flags(document: bytes) -> Flags:
    parts = json.loads(document)
    flags = Flags((flag["key"], Flag(flag)) for flag in (*parts["flags"], *parts.get("day_flags", ())))
    flags.drafts = frozenset(parts.get("drafts", ()))
    return flags


def batch_of(events: Sequence[dict[str, Any]]) -> bytes:
    return json.dumps({"events": events}).encode()


def explain(error: BaseException) -> str:
    if getattr(error, "code", None) in (401, 403):
        return "the server refused the key; it needs the role client"
    return str(getattr(error, "reason", None) or error) or type(error).__name__
