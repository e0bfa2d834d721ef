"""The tutorials' practice folder, and the simulated team that works in it.

Its calendar is fixed, so that every reader gets the figures that the tutorials show.
"""

import csv
import shutil
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from itertools import islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from abplatform import clock
from abplatform.config.run import Run
from abplatform.config.settings import DATABASE_FILE
from abplatform.errors import InputError
from abplatform.events import acted_signal
from abplatform.simulation.agent import LARGE_MODEL, PRICES_PER_MILLION, SentEvent
from abplatform.simulation.conversation import conversation_events
from abplatform.simulation.team import Session, Team
from abplatform.simulation.traffic import served
from abplatform.store.db import shared_settings
from abplatform.store.db.database import Database
from abplatform.store.events.ingest import ingest
from abplatform.store.opening import open_database
from abplatform.store.runs.apply import apply
from abplatform.store.runs.definitions import latest_runs

FIRST_DAY = date(2026, 1, 5)  # a Monday, as a team's day 0 is
TEAM_SIZE = 100
BATCH_EVENTS = 5000
EXPORT = "simulated-export.csv"
PILOT_USERS, PILOT_HISTORY_DAYS, PILOT_DAYS, PILOT_SAVING = 2000, 14, 14, 0.2
DOLLARS_PER_SIZE, SUCCESS_RATE = 1.0, 0.85
_NOT_EXAMPLES = shutil.ignore_patterns("__init__.py", "__pycache__")
_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "result_tokens")


class Simulated(NamedTuple):
    first_day: date
    last_day: date
    sessions: int


def create_folder(folder: Path, *, now: int) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already, and was left as it is. Name a new or an empty folder.")
    examples, experiments = folder / "examples", folder / "experiments"
    shutil.copytree(str(files("abplatform.examples")), examples, ignore=_NOT_EXAMPLES)
    shutil.copytree(
        str(files("abplatform.dashboards") / "notebooks"), examples / "notebooks", ignore=_NOT_EXAMPLES
    )
    experiments.mkdir()
    rates = ", ".join(f"{kind}: {dollars}" for kind, dollars in PRICES_PER_MILLION[LARGE_MODEL].items())
    prices = (examples / "harness/prices.yaml").read_text(encoding="utf-8") + f"{LARGE_MODEL}: {{{rates}}}\n"
    (experiments / "prices.yaml").write_text(prices, encoding="utf-8")
    _write_export(folder / EXPORT)
    with open_database(f"sqlite:///{(folder / DATABASE_FILE).resolve()}") as database:
        with database.write() as connection:
            shared_settings.write(connection, "simulated", "yes")
        apply(database, experiments, actor="tutorial", now=now)


def _write_export(path: Path) -> None:
    """A row for each session, before and during a pilot that another tool randomised by user."""
    team, group_of = Team(PILOT_USERS, seed=0), cache(lambda user: Random(user).choice(("control", "lean")))
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["time", "user", "session", "surface", "cost_usd", "solved", "group"])
        for day in range(PILOT_HISTORY_DAYS + PILOT_DAYS):
            for session in _sessions(team, day):
                group = group_of(session.user) if day >= PILOT_HISTORY_DAYS else ""
                dollars = DOLLARS_PER_SIZE * session.size * (1 - PILOT_SAVING * (group == "lean"))
                time = clock.to_datetime(session.starts_at).isoformat(timespec="seconds")
                solved = Random(session.seed).random() < SUCCESS_RATE
                table.writerow(
                    [time, session.user, session.id, session.surface, f"{dollars:.4f}", solved, group]
                )


def simulate_days(database: Database, count: int, *, saving: float, now: int) -> Simulated:
    """Go on from the last simulated day. Each variant but a control uses fewer tokens, by `saving`."""
    with database.write() as connection:
        if not shared_settings.is_simulated(connection):
            raise InputError(
                f"{database} is not a practice database, so nothing was simulated. "
                "Run `abplatform tutorial FOLDER`, and go to that folder."
            )
        first = int(shared_settings.read(connection, "simulated_days", "0"))
        if count > (left := (clock.to_datetime(now).date() - FIRST_DAY).days - 1 - first):
            raise InputError(f"--days: the simulated team cannot work in the future. Days left: {left}.")
        shared_settings.write(connection, "simulated_days", str(first + count))
        runs = latest_runs(connection)
    team = Team(TEAM_SIZE, seed=0)
    sessions = [session for day in range(first, first + count) for session in _sessions(team, day)]
    events = _events(sessions, runs, saving)
    while batch := list(islice(events, BATCH_EVENTS)):
        if rejected := ingest(database, batch, now=now):
            raise rejected[0].error
    return Simulated(FIRST_DAY + timedelta(first), FIRST_DAY + timedelta(first + count - 1), len(sessions))


def _sessions(team: Team, day: int) -> list[Session]:
    return team.sessions(day, clock.to_instant(FIRST_DAY + timedelta(day)))


def _events(sessions: list[Session], runs: dict[str, Run], saving: float) -> Iterator[SentEvent]:
    for session, variants, exposures in served(sessions, list(runs.values())):
        changed = [key for key, variant in variants.items() if variant != runs[key].plan.control]
        factor = (1 - saving) ** len(changed)
        yield from exposures
        yield from (_acted(session, key) for key in changed)
        for event in conversation_events(session, {}):
            if event["type"] == "task":
                del event["ok"]  # no stock agent reports it
            tokens = {name: int(event[name] * factor) for name in _TOKENS if name in event}
            yield event | tokens | {"client": "claude-code"}


def _acted(session: Session, experiment: str) -> SentEvent:
    """What a launcher sends once it has applied a profile."""
    return {
        "id": f"{session.id}-{experiment}",
        "type": "signal",
        "time": clock.to_datetime(session.starts_at).isoformat(),
        "user": session.user,
        "session": session.id,
        "surface": session.surface,
        "name": acted_signal(experiment),
        "value": 1,
    }
