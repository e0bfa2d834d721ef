"""Commands for alerts."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

import typer

from abplatform import clock
from abplatform.cli import context
from abplatform.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from abplatform.store.db.database import Database
    from abplatform.store.runs.alerts import Alert

app = typer.Typer(help="Test and list alerts.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def test() -> None:
    """Send a test alert to every receiver that the settings name."""
    from abplatform.config.settings import load_settings
    from abplatform.monitor.delivery import Courier
    from abplatform.store.runs.alerts import store_test

    with context.database() as database, ThreadPoolExecutor() as pool:
        courier = Courier(database, load_settings())
        if not courier.receivers:
            raise InputError("No receiver is set. Set ABPLATFORM_ALERT_URLS or ABPLATFORM_WEBHOOK_URLS.")
        courier.read_site()
        failures = list(pool.map(courier.send_test, courier.receivers))
        errors = {
            receiver.name: failure.reason if failure else None
            for receiver, failure in zip(courier.receivers, failures, strict=True)
        }
        for name, error in errors.items():
            print(f"{name}: {f'failed ({error})' if error else 'delivered'}")
        store_test(database, errors, by=context.actor(), now=clock.now())
    raise typer.Exit(1 if any(failures) else 0)


@app.command("list")
def list_alerts() -> None:
    """Show the latest alerts, and whether each was delivered."""
    from abplatform.render.deliveries import sentences
    from abplatform.store.runs.alerts import recent_alerts
    from abplatform.store.runs.delivery_reports import count_alerts

    with context.database() as database, database.read() as connection:
        shown = recent_alerts(connection)
        if older := count_alerts(connection, now=clock.now()).total - len(shown):
            print(f"These are the latest {len(shown)}. The Alerts page has {older:,} more.")
        for alert, deliveries in reversed(shown):
            heading = f"{clock.describe(alert.at)}  {alert.title}"
            print(heading, *alert.message.splitlines(), *sentences(deliveries), sep="\n  ")


def deliver_what_is_due(database: "Database", alarms: "Iterable[Alert]" = ()) -> None:
    """For those who run no server. The `alarms` go out even if they cannot be stored."""
    from abplatform.config.settings import load_settings
    from abplatform.monitor.delivery import Courier

    courier = Courier(database, load_settings())
    for alarm in alarms:
        courier.hold(alarm, wait=0)
    with suppress(UnavailableError):
        courier.store_held()
    with ThreadPoolExecutor(len(courier.receivers) or 1) as pool:
        list(pool.map(courier.deliver_to, courier.receivers))
