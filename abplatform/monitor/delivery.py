"""Deliver alerts: at least once to each receiver, with retries, and marked only afterwards.

Alerts are normally stored first. One that the database cannot take is held in memory, and sent from there.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from abplatform import clock
from abplatform.config.settings import Settings
from abplatform.errors import UnavailableError
from abplatform.monitor import instruments
from abplatform.monitor.background import repeat
from abplatform.monitor.receivers import Failure, Receiver, receivers_from
from abplatform.render.alerts import Site, notice
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.runs import alerts, stops
from abplatform.store.runs.alerts import Alert, Delivery

POLL_SECONDS = 0.5
MAX_RETRY_SECONDS = 600
# Another server may have raised the same alarm, which only the database can tell.
TIME_TO_STORE = 3 * clock.SECOND
HEAD_START = clock.SECOND
logger = logging.getLogger(__name__)


class _Held(NamedTuple):
    alert: Alert
    deliveries: dict[str, Delivery]  # by receiver


class Courier:
    def __init__(self, database: Database, settings: Settings, *, is_backup: bool = False) -> None:
        """A backup shares the stored alerts with the monitor's courier, but only while it can mark them."""
        self._database, self._public_url, self._is_backup = database, settings.public_url, is_backup
        self.receivers: Sequence[Receiver] = receivers_from(settings)
        self._site = Site(self._public_url or "http://127.0.0.1:8000", simulated=False)
        self._held: dict[str, _Held] = {}
        self._wakers: list[Callable[[], None]] = []

    def start(self) -> None:
        """Each receiver has threads of its own, so that a dead one delays no other, nor a hung database."""
        repeat(self.store_held, POLL_SECONDS)
        for receiver in self.receivers:
            self._wakers.append(repeat(partial(self.deliver_stored, receiver), POLL_SECONDS))
            repeat(partial(self.deliver_held, receiver), POLL_SECONDS / 5)

    def wake(self) -> None:
        """An alert has just been stored, and need not wait for the next look."""
        for wake in self._wakers:
            wake()

    def hold(self, alert: Alert, *, wait: int = TIME_TO_STORE) -> None:
        """Take an alert without touching the database."""
        due = {each.name: Delivery(each.name, 0, clock.now() + wait, None, None) for each in self.receivers}
        self._held.setdefault(alert.id, _Held(alert, due))

    def store_held(self) -> None:
        """With the stops that wait, whose alerts go out meanwhile."""
        self.read_site()
        if not self._is_backup:
            with self._database.read(urgent=True) as connection:
                for stop in stops.unstored_stops(connection):
                    self.hold(stops.alert_of(stop), wait=0)
        for id_, held in self._held.copy().items():
            tried = list(held.deliveries.values())
            untried_are_due = [d if d.attempts else d._replace(next_at=held.alert.at) for d in tried]
            alerts.hand_over(self._database, held.alert, untried_are_due)
            if tried == list(held.deliveries.values()):
                self._held.pop(id_, None)
        if not self._is_backup:
            stops.store_waiting_stops(self._database)

    def deliver_held(self, receiver: Receiver) -> None:
        for held in self._held.copy().values():
            delivery = held.deliveries.get(receiver.name)
            if delivery and delivery.next_at and delivery.next_at <= clock.now():
                # Should it be stored meanwhile, nobody else takes it up.
                leased = delivery._replace(attempts=delivery.attempts + 1, next_at=clock.now() + alerts.LEASE)
                held.deliveries[receiver.name] = leased
                self._keep(held.alert, self._attempt(receiver, held.alert, leased))

    def deliver_stored(self, receiver: Receiver) -> None:
        """Send what is due, until one fails."""
        database, name = self._database, receiver.name
        try:
            alerts.address_new_alerts(database, [each.name for each in self.receivers], now=clock.now())
        except UnavailableError:
            if self._is_backup:
                raise
        with database.read(urgent=True) as connection:
            due = alerts.due_for(connection, name, now=clock.now() + HEAD_START)
        due = [(alert, each) for alert, each in due if (each.next_at or 0) <= self._now_for(each)]
        if due:
            self.read_site()
        for alert, delivery in due:
            if (held := self._held.get(alert.id)) and name in held.deliveries:
                continue
            try:
                if not alerts.claim(database, alert, name, now=self._now_for(delivery)):
                    continue
            except UnavailableError:  # it is better sent twice than not at all
                if self._is_backup:
                    raise
            delivery = self._attempt(receiver, alert, delivery._replace(attempts=delivery.attempts + 1))
            try:
                alerts.hand_over(database, alert, [delivery])
            except UnavailableError:
                self._keep(alert, delivery)
            if not delivery.delivered_at:
                return

    def deliver_to(self, receiver: Receiver) -> None:
        """For commands. What fails waits for the next `check`, or for a server."""
        self.deliver_held(receiver)
        with suppress(UnavailableError):
            self.deliver_stored(receiver)

    def send_test(self, receiver: Receiver) -> Failure | None:
        words = ("abplatform: test alert", "Alerts reach this receiver. Nothing was stopped.")
        now = clock.now()
        return self._send(receiver, Alert(alerts.id_for("test", now), "test", now, "", 0, *words, {}))

    def read_site(self) -> None:
        """What alerts link to is kept, for when the database is gone."""
        with self._database.read(urgent=True) as connection:
            url = self._public_url or shared_settings.read(connection, "address", self._site.url)
            self._site = Site(url, shared_settings.is_simulated(connection))

    def _now_for(self, delivery: Delivery) -> int:
        """A backup is early for every second try, in case the fault is the other's, and late for the rest."""
        return clock.now() + self._is_backup * (HEAD_START if delivery.attempts % 2 else -3 * HEAD_START)

    def _keep(self, alert: Alert, delivery: Delivery) -> None:
        self._held.setdefault(alert.id, _Held(alert, {})).deliveries[delivery.receiver] = delivery

    def _attempt(self, receiver: Receiver, alert: Alert, delivery: Delivery) -> Delivery:
        if (failure := self._send(receiver, alert)) is None:
            return delivery._replace(next_at=None, delivered_at=clock.now(), last_error=None)
        logger.warning(
            "An alert to %s failed, at try %d: %s", receiver.name, delivery.attempts, failure.reason
        )
        wait = max(min(2**delivery.attempts, MAX_RETRY_SECONDS), failure.retry_after_seconds)
        retry_at = clock.now() + wait * clock.SECOND
        next_at = retry_at if retry_at < alert.at + alerts.TRIED_FOR else None
        return delivery._replace(next_at=next_at, last_error=failure.reason)

    def _send(self, receiver: Receiver, alert: Alert) -> Failure | None:
        try:
            failure = receiver.send(notice(alert, self._site))
        except Exception as error:  # its text could hold the URL
            failure = Failure(type(error).__name__)
        instruments.deliveries.labels("failed" if failure else "delivered").inc()
        return failure
