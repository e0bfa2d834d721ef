"""Problems with what guards an experiment: the kill switch, and the delivery of its alerts."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from abplatform import clock
from abplatform.analysis.wording import listed
from abplatform.monitor.silence import Heartbeats
from abplatform.server.status.record import Problem, moment
from abplatform.store.runs.alerts import TRIED_FOR
from abplatform.store.runs.delivery_reports import ReceiverRecord
from abplatform.store.runs.waiting_stops import WaitingStop
from abplatform.text import counted

_TEST_IT = "Then run `abplatform alerts test`."
_UNTRIED = "No process is sending to this receiver."
_SEE_THE_LOG = "Look for the cause in the server's log, and restart the server if its monitor has hung."


def of_kill_switch(heartbeats: Heartbeats) -> Iterator[Problem]:
    late = heartbeats.unchecked()
    if not late and heartbeats.monitor_is_late():
        yield Problem(
            topic="kill_switch",
            level="urgent",
            title="The kill switch is not running.",
            details=["A harmful variant would not be stopped."],
            fix=_SEE_THE_LOG,
            last_at=moment(heartbeats.last_pass),
        )
    for each in heartbeats.of_running():
        key, (checked_at, cause) = each.run.key, each.heartbeat
        if each in late or cause:
            what = "is not checking" if each in late else "failed at its latest check of"
            yield Problem(
                topic="kill_switch",
                level="urgent" if each in late else "attention",
                title=f"The kill switch {what} {key}, so harm may go unstopped.",
                details=[f"The cause: {cause.rstrip('.')}."] if cause else [],
                fix=f"{_SEE_THE_LOG} Meanwhile you can stop a variant by hand.",
                last_at=moment(checked_at),
                link=f"/experiments/{quote(key)}",
            )


def kill_switch_in_words(heartbeats: Heartbeats) -> str:
    if not heartbeats.last_pass:
        return "The kill switch is starting."
    if running := len(heartbeats.of_running()):
        return f"The kill switch is checking {counted(running, 'running experiment')}."
    return "The kill switch is ready. No experiment is running."


def of_unstored(stop: WaitingStop) -> Problem:
    return Problem(
        topic="database",
        level="attention",
        title=f"The stop of {stop.variant} in {stop.experiment} is in force, but is not stored yet.",
        details=["Another process is keeping the database busy."],
        fix="Let that process finish, or end it. A suspended `abplatform import` is a common cause.",
    )


def of_receivers(
    records: Sequence[ReceiverRecord], receivers: Sequence[str], *, simulated: bool
) -> Iterator[Problem]:
    """`receivers` are this server's. The records may also be of another server's, or of former ones."""
    if not receivers:
        yield Problem(
            topic="alerts",
            level="minor" if simulated else "attention",
            title="No receiver is set, so alerts reach nobody.",
            details=["If the kill switch stops a variant, only these pages will show it."],
            fix="Set `ABPLATFORM_ALERT_URLS` for chat, e-mail or paging, or `ABPLATFORM_WEBHOOK_URLS` for "
            f"your own service, and restart the server. {_TEST_IT}"
            + " The demo sends no alerts."
            * simulated,
        )
    for name in sorted({*receivers} - {record.name for record in records}):
        title = f"No alert has been sent to {name} yet, so it is not known to work."
        yield Problem(topic="alerts", level="minor", title=title, fix="Run `abplatform alerts test`.")
    for record in records:
        is_failing = record.waiting or (record.name in receivers and record.delivered_at < record.failed_at)
        if not (is_failing or (record.given_up and record.name in receivers)):
            continue
        details = [f"The latest try failed: {record.last_error}." if record.last_error else _UNTRIED]
        if record.waiting:
            days = TRIED_FOR // clock.DAY
            details.append(
                f"It has yet to take {counted(record.waiting, 'alert')}. An alert is tried for {days} days."
            )
        if record.given_up:
            details.append(f"It has missed {counted(record.given_up, 'alert')} for good.")
        yield Problem(
            topic="alerts",
            level="urgent" if is_failing else "minor",
            title=f"Alerts {'are not reaching' if is_failing else 'did not always reach'} {record.name}.",
            details=details,
            fix=f"Repair the receiver, or correct its URL and restart the server. {_TEST_IT}"
            * bool(is_failing),
            count=record.waiting + record.given_up,
            last_at=moment(record.failed_at),
            link="/alerts",
        )


def receivers_in_words(records: Sequence[ReceiverRecord], receivers: Sequence[str]) -> str:
    proven = [record.name for record in records if record.delivered_at and record.name in receivers]
    return f"Alerts are reaching {listed(proven)}." if proven else "No receiver is failing."
