"""An alert as receivers get it, and its delivery as people read it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from abplatform import clock
from abplatform.store.runs.alerts import Alert, Delivery

# Chat services act on links, mentions and tags in any text, and names and reasons are users' text.
_INERT = str.maketrans({"<": "‹", ">": "›", "[": "(", "]": ")", "@": "@\u200b"})
Severity = Literal["failure", "warning", "info"]  # as apprise names them. Only a failure should wake anybody


class Site(NamedTuple):
    url: str
    simulated: bool


class Notice(NamedTuple):
    id: str
    title: str
    message: str
    link: str
    severity: Severity
    payload: dict[str, Any]  # for webhooks

    def text(self, limit: int) -> str:
        """If it is too long, the message is cut and the link is kept."""
        room = limit - len(self.link) - 1
        fits = len(self.message) <= room or room <= 0
        return f"{self.message if fits else self.message[: room - 1] + '…'}\n{self.link}"


def severity(alert: Alert) -> Severity:
    if alert.kind in ("harm", "unchecked") or (alert.kind == "stopped" and alert.data.get("evidence")):
        return "failure"
    return "warning" if alert.kind in ("stopped", "worse", "health", "revised", "replaced") else "info"


def page_of(alert: Alert) -> str:
    return f"/experiments/{quote(alert.experiment)}?run={alert.run}" if alert.experiment else "/status"


def notice(alert: Alert, site: Site) -> Notice:
    link = site.url.rstrip("/") + page_of(alert)
    title = f"(Simulated) {alert.title}" if site.simulated else alert.title
    facts = {
        "experiment": alert.experiment,
        "run": alert.run,
        "title": title,
        "message": alert.message,
        "url": link,
        "severity": severity(alert),
    }
    payload = {
        "type": f"experiment.{alert.kind}",
        "timestamp": clock.to_datetime(alert.at).isoformat(),
        "data": {**facts, "simulated": site.simulated, **alert.data},
    }
    words = (title.translate(_INERT), alert.message.translate(_INERT))
    return Notice(alert.id, *words, link, severity(alert), payload)


def delivery_state(deliveries: Sequence[Delivery]) -> str:
    def state(delivery: Delivery) -> str:
        if delivery.delivered_at:
            return "delivered"
        failed = f" after {delivery.attempts} tries ({delivery.last_error})" if delivery.last_error else ""
        return f"{'waiting' if delivery.next_at else 'given up'}{failed}"

    return (
        "; ".join(f"{delivery.receiver}: {state(delivery)}" for delivery in deliveries)
        or "sent to no receiver"
    )
