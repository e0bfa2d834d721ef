"""Usage with no experiment in it, as one array for each field of its calls and tasks."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from abplatform import clock
from abplatform.columns import examples, grouped
from abplatform.events import CREDITS_PER_DOLLAR, Event
from abplatform.simulation.agent import PRICES_PER_MILLION, Harness, SentEvent, session_events
from abplatform.simulation.team import Session, Team
from abplatform.stats.sequential import Ints
from abplatform.store.totals.rollups import SLOT
from abplatform.telemetry.pricing import PriceBook
from abplatform.telemetry.tables.layout import CREDITS_PER_REQUEST
from abplatform.units import Unit

HISTORY_DAYS = DAYS = 14
FIRST_MIDNIGHT = clock.to_instant(datetime(2025, 9, 1))
SIMULATED_START = FIRST_MIDNIGHT + HISTORY_DAYS * clock.DAY
SESSION_GAP = 30 * clock.MINUTE
EVENT = np.dtype(
    [(name, np.int64) for name in ("user", "day", "session", "session_began", "time")]
    + [(name, float) for name in ("calls", "credits", "tasks", "successes", "seconds", "slots")]
)
Events = NDArray[np.void]
REAL, WITH_HISTORY = "Copilot", "Copilot's last 10 days, with history"
SIMULATED, CLAUDE_CODE = "simulated", "Claude Code"
TEAMS: dict[str, "Population"] = {}  # set before workers are forked, which then share it


class Units(NamedTuple):
    """In order of user, and then of time."""

    of_event: Ints
    user: Ints  # numbered as in the events
    exposed_at: Ints


@dataclass(frozen=True)
class Population:
    """Each unit is exposed as its first session after `starts_at` begins."""

    unit: Unit
    starts_at: int
    events: Events  # from then on
    history: Events  # each user's 14 days before exposure

    @property
    def ids(self) -> Ints:
        """Of each event's unit."""
        return self.events[self.unit]

    @cached_property
    def units(self) -> Units:
        ids = np.unique(self.ids, return_inverse=True)[1]
        user, began = firsts(ids, self.events["user"]), firsts(ids, self.events["session_began"])
        order = np.lexsort((began, user))
        return Units(np.argsort(order)[ids], user[order], began[order])

    @cached_property
    def ends_at(self) -> int:
        return int((self.span[1] + clock.HOUR) // clock.DAY + 1) * clock.DAY

    def by(self, unit: Unit) -> "Population":
        return self if unit is self.unit else replace(self, unit=unit)

    @cached_property
    def by_whole_sessions(self) -> "Population":
        """With one event for each session, at its end, which is quicker to split."""
        return replace(self, events=_whole_sessions(self.events), history=_whole_sessions(self.history))

    def after(self, span: int) -> "Population":
        """Its first days become history."""
        starts_at = (self.starts_at + span) // clock.DAY * clock.DAY
        return _with_history(self.events, starts_at)

    @cached_property
    def span(self) -> tuple[int, int]:
        return self.events["session_began"].min(), self.events["time"].max()

    def drawn(self, units: int, random: np.random.Generator) -> "Population":
        bounds, rows = self._rows_by_unit
        chosen = np.sort(random.choice(len(bounds) - 1, units, replace=False))
        events = self.events.take(np.concatenate([rows[bounds[n] : bounds[n + 1]] for n in chosen]))
        is_kept = np.bincount(events["user"], minlength=self.history["user"].max(initial=0) + 1) > 0
        return replace(self, events=events, history=self.history.compress(is_kept[self.history["user"]]))

    @cached_property
    def _rows_by_unit(self) -> tuple[Ints, Ints]:
        rows = np.argsort(self.ids, kind="stable")
        return np.append(np.unique(self.ids[rows], return_index=True)[1], len(rows)), rows

    def launched(self, random: np.random.Generator) -> "Population":
        """The same units, moved in time so that all are exposed in the first minute."""
        events, began = self.events.copy(), firsts(self.ids, self.events["session_began"])
        shift = (self.starts_at + random.integers(clock.MINUTE, size=len(began)) - began)[self.ids]
        events["time"] += shift
        events["session_began"] += shift
        return replace(self, events=events)


def firsts(ids: Ints, times: Ints) -> Ints:
    """The earliest time of each id."""
    found = np.full(ids.max() + 1, times.max())
    np.minimum.at(found, ids, times)
    return found


def simulated_sessions(users: int, *, seed: int) -> Iterator[Session]:
    """Two weeks of history, and two weeks from SIMULATED_START."""
    team = Team(users, seed=seed)
    for day in range(HISTORY_DAYS + DAYS):
        yield from team.sessions(day, FIRST_MIDNIGHT + day * clock.DAY)


def simulated(users: int, *, seed: int) -> Population:
    events = np.fromiter(_simulated_rows(simulated_sessions(users, seed=seed)), EVENT)
    return _with_history(_with_days_and_slots(events), SIMULATED_START)


def _with_history(events: Events, starts_at: int) -> Population:
    is_history = events["session_began"] < starts_at
    during, before = events[~is_history], events[is_history]
    exposed_at = firsts(during["user"], during["session_began"])
    before = before[np.isin(before["user"], during["user"])]
    history = before[before["time"] >= exposed_at[before["user"]] - HISTORY_DAYS * clock.DAY]
    return Population(Unit.USER, starts_at, during, history)


def copilot_export(path: Path) -> Population:
    """A premium-request export, cut into sessions at gaps of over 30 minutes. It has no history."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        names, times, requests = zip(
            *sorted(
                (
                    r["User"],
                    clock.to_instant(datetime.fromisoformat(r["Timestamp"])),
                    float(r["Requests Used"]),
                )
                for r in csv.DictReader(file)
            ),
            strict=True,
        )
    events = np.zeros(len(times), EVENT)
    events["user"], events["time"] = np.unique(names, return_inverse=True)[1], times
    events["calls"], events["credits"] = 1, np.array(requests) * CREDITS_PER_REQUEST
    is_first = (np.diff(events["user"], prepend=-1) > 0) | (np.diff(times, prepend=0) > SESSION_GAP)
    events["session"] = np.cumsum(is_first) - 1
    events["session_began"] = events["time"][is_first][events["session"]]
    return Population(Unit.USER, min(times), _with_days_and_slots(events), events[:0])


def claude_code_calls(path: Path) -> Population:
    """A table of API calls with Anthropic's token counts, at list prices. It has no history."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if not row["model"].startswith("<")]
    events, price = np.zeros(len(rows), EVENT), PriceBook({}).price
    for name in ("user", "session"):
        events[name] = np.unique([row[name] for row in rows], return_inverse=True)[1]
    events["time"] = [clock.to_instant(datetime.fromisoformat(row["timestamp"])) for row in rows]
    events["session_began"], events["calls"] = firsts(events["session"], events["time"])[events["session"]], 1
    for n, row in enumerate(rows):
        read, written = int(row["cache_read_tokens"]), int(row["cache_creation_tokens"])
        call = Event("", "", int(events["time"][n]), "model_call", model=row["model"])._replace(
            input_tokens=int(row["input_tokens"]) + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=int(row["cache_creation_1h_tokens"]),
            output_tokens=int(row["output_tokens"]),
        )
        events["credits"][n] = price(call).priced_credits
    return Population(Unit.USER, events["time"].min(), _with_days_and_slots(events), events[:0])


def _with_days_and_slots(events: Events) -> Events:
    """A slot counts once in each session."""
    events["day"] = grouped(events["user"], events["session_began"] // clock.DAY)
    events["slots"][examples(grouped(events["session"], events["time"] // SLOT))] = 1
    return events


def _whole_sessions(events: Events) -> Events:
    session = np.unique(events["session"], return_inverse=True)[1]
    whole = events.take(examples(session))
    np.maximum.at(whole["time"], session, events["time"])
    for name in (name for name in EVENT.names or () if EVENT[name].kind == "f"):
        whole[name] = np.bincount(session, events[name])
    return whole


def _simulated_rows(sessions: Iterable[Session]) -> Iterator[tuple[float, ...]]:
    for number, session in enumerate(sessions):
        place = (int(session.user.removeprefix("sim-")), 0, number, session.starts_at)
        for event in session_events(session, Harness()):
            time = clock.to_instant(datetime.fromisoformat(event["time"]))
            if event["type"] == "model_call":
                yield *place, time, 1, _credits(event), 0, 0, 0, 0
            elif event["type"] == "task":
                yield *place, time, 0, 0, 1, event["ok"], event["duration_ms"] / 1000, 0


def _credits(call: SentEvent) -> float:
    tokens = {kind: call[f"{kind}_tokens"] for kind in ("input", "cache_read", "cache_write", "output")}
    tokens["input"] -= tokens["cache_read"] + tokens["cache_write"]
    prices = PRICES_PER_MILLION[call["model"]]
    return float(sum(count * prices[kind] for kind, count in tokens.items()) / 1e6 * CREDITS_PER_DOLLAR)
