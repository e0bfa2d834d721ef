"""An alert as receivers get it."""

from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from abplatform import clock
from abplatform.analysis.wording import AFTER_A_STOP
from abplatform.store.runs.alerts import Alert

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
    if not alert.experiment:
        return "/status"
    variant = f"&variant={quote(str(alert.data['variant']))}" if "variant" in alert.data else ""
    return f"/experiments/{quote(alert.experiment)}?run={alert.run}{variant}"


def notice(alert: Alert, site: Site) -> Notice:
    link = site.url.rstrip("/") + page_of(alert)
    title = f"(Simulated) {alert.title}" if site.simulated else alert.title
    is_automatic_stop = alert.kind == "stopped" and bool(alert.data.get("evidence"))
    message = alert.message + f" Next: {AFTER_A_STOP}" * is_automatic_stop
    facts = {
        "experiment": alert.experiment,
        "run": alert.run,
        "title": title,
        "message": message,
        "url": link,
        "severity": severity(alert),
    }
    payload = {
        "type": f"experiment.{alert.kind}",
        "timestamp": clock.to_datetime(alert.at).isoformat(),
        "data": {**facts, "simulated": site.simulated, **alert.data},
    }
    words = (title.translate(_INERT), message.translate(_INERT))
    return Notice(alert.id, *words, link, severity(alert), payload)
