"""Where alerts go. A receiver's URL is a secret: no name, error or log line here may hold any of it."""

import hashlib
import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from standardwebhooks import Webhook

from abplatform.config.settings import Settings
from abplatform.errors import InputError
from abplatform.render.alerts import Notice

TIMEOUT_SECONDS = 10


class Failure(NamedTuple):
    reason: str
    retry_after_seconds: int = 0


class Receiver(NamedTuple):
    name: str
    send: Callable[[Notice], Failure | None]


def receivers_from(settings: Settings) -> list[Receiver]:
    services, webhooks = (
        dict.fromkeys(urls.get_secret_value().split())
        for urls in (settings.alert_urls, settings.webhook_urls)
    )
    receivers = [_service(url, number) for number, url in enumerate(services, 1)]
    return receivers + [_webhook(url, number, settings) for number, url in enumerate(webhooks, 1)]


def _name(service: str, url: str) -> str:
    """Stays the same across restarts, so that a waiting alert finds its receiver again."""
    return f"{service} {hashlib.sha256(url.encode(errors='replace')).hexdigest()[:6]}"


def _service(url: str, number: int) -> Receiver:
    import apprise  # slow to import, and most commands send nothing

    # Both log the URLs that they fail on.
    for library in ("apprise", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    target = apprise.Apprise()
    if not target.add(url):
        raise InputError(f"ABPLATFORM_ALERT_URLS: URL number {number} is not one that apprise knows.")

    def send(notice: Notice) -> Failure | None:
        kind = apprise.NotifyType.FAILURE if notice.is_urgent else apprise.NotifyType.INFO
        taken = target.notify(
            title=notice.title, body=notice.text, notify_type=kind, body_format=apprise.NotifyFormat.TEXT
        )
        return None if taken else Failure("the service could not be reached, or refused it")

    return Receiver(_name(str(next(iter(target)).service_name), url), send)


def _webhook(url: str, number: int, settings: Settings) -> Receiver:
    try:
        parts = urlsplit(url)
        is_usable = (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        )
    except ValueError:
        is_usable = False
    if not (is_usable and url.isascii()):
        raise InputError(f"ABPLATFORM_WEBHOOK_URLS: URL number {number} is not a plain http or https URL.")
    try:
        signer = Webhook(settings.webhook_secret.get_secret_value())
    except Exception:  # the library's own error for an empty secret has no exported class
        raise InputError(
            "ABPLATFORM_WEBHOOK_SECRET: webhooks need a base64 secret. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        ) from None
    return Receiver(_name("Webhook", url), partial(_post, url, signer))


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


def _post(url: str, signer: Webhook, notice: Notice) -> Failure | None:
    body, now = json.dumps(notice.payload), datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": notice.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(notice.id, now, body),
    }
    try:
        build_opener(_NoRedirects).open(Request(url, body.encode(), headers), timeout=TIMEOUT_SECONDS).close()
    except HTTPError as error:
        wait = error.headers.get("Retry-After", "")
        return Failure(
            f"HTTP {error.code}", int(wait) if wait.isascii() and wait.isdigit() and len(wait) < 5 else 0
        )
    except (OSError, HTTPException, ValueError) as error:
        return Failure(type(getattr(error, "reason", error)).__name__)
    return None
