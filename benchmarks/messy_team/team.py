"""What a simulated team sends, and when it arrives. Clean and messy data come from the same work."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from abplatform import clock
from abplatform.simulation.agent import TOKENS_PER_SIZE, SentEvent
from abplatform.simulation.team import Session, Team

KEY, MODEL = "messy", "simulated-model"
START = clock.to_instant(datetime(2025, 9, 1, tzinfo=UTC))  # a Monday
DAYS = HISTORY_DAYS = 14
TASK_MINUTES, SUCCESS_RATE, CALLS_PER_TASK = 8, 0.85, 2

# The mess. These were fixed before any result was seen, and must not be moved to improve one.
PEOPLE_PER_BOT, BOT_SESSIONS_A_DAY, BOT_SESSION_SIZE = 300, 4, 50
# Shares of laptops, each with the range of minutes that their clocks are off by.
CLOCKS = ((0.69, 0, 0), (0.2, -10, 0), (0.1, 0, 10), (0.01, -60, -60))
LATE_OUTCOMES, CORRECTED_OUTCOMES = 0.3, 0.2  # of tasks, and of late outcomes
WEEKEND_SIZE = 2
OUTAGE_DAY, OUTAGE_HOURS = 3, (9, 17)
PRICE_DAY, PRICE_RISE = 10, 1.5
REVIEWERS, REVIEW_SESSIONS, REVIEW_SIZE = 0.6, 0.3, 0.5  # of people, and of their sessions


class Arm(NamedTuple):
    name: str
    cost: float = 1
    duration: float = 1


CONTROL = Arm("control")
# A faster variant does more of its work just after the exposure, where a slow clock can lose it.
NO_CHANGE, SAVING = Arm("same", duration=0.7), Arm("saving", cost=0.8, duration=0.7)


class Delivery(NamedTuple):
    arrives_at: int
    event: SentEvent


def user_id(person: str, arm: Arm) -> str:
    return f"{person}.{arm.name}"


def date(day: int) -> str:
    return clock.to_datetime(START + day * clock.DAY).date().isoformat()


@dataclass(frozen=True)
class SimulatedTeam:
    size: int
    is_messy: bool
    seed: int = 2026
    guardrails: Mapping[str, str] = field(default_factory=dict)  # beside the defaults

    @property
    def bots(self) -> list[str]:
        return [f"ci-runner-{n}" for n in range(math.ceil(self.size / PEOPLE_PER_BOT) * self.is_messy)]

    @property
    def members(self) -> list[str]:
        """Bots come last, so that a seed gives people the same arms with and without them."""
        return [f"sim-{n:05}" for n in range(self.size)] + self.bots

    @property
    def price_file(self) -> str:
        periods = [(-HISTORY_DAYS - 1, 1.0), *[(PRICE_DAY, PRICE_RISE)] * self.is_messy]
        return json.dumps({MODEL: [{"since": date(day), "input": x, "output": 5 * x} for day, x in periods]})

    def deliveries(self, arms_of: Mapping[str, Sequence[Arm]]) -> list[Delivery]:
        """In order of arrival. A member is a separate user in each of their arms."""
        found, exposed = [], set[str]()
        for session in self._sessions():
            is_first = session.starts_at >= START and session.user not in exposed
            exposed.update([session.user] * is_first)
            for arm in arms_of[session.user]:
                user = user_id(session.user, arm)
                if is_first:
                    exposure = {"type": "exposure", "id": KEY, "experiment": KEY, "variant": arm.name}
                    stamp = _stamp(session.starts_at)
                    found.append(Delivery(session.starts_at, exposure | {"user": user} | stamp))
                found += self._work(session, user, arm if session.starts_at >= START else CONTROL)
        return sorted(found, key=lambda delivery: delivery.arrives_at)

    def _sessions(self) -> Iterator[Session]:
        people = Team(self.size, seed=self.seed)
        for day in range(HISTORY_DAYS + DAYS):
            midnight = START + (day - HISTORY_DAYS) * clock.DAY
            for session in people.sessions(day, midnight):
                session = replace(session, surface="cli")
                if self.is_messy and day % 7 >= 5:
                    session = replace(session, size=session.size * WEEKEND_SIZE)
                if self.is_messy and self._is_review(session):
                    session = replace(session, surface="code-review", size=session.size * REVIEW_SIZE)
                yield session
            for bot in self.bots:
                appetite = self._random("appetite", bot).lognormvariate(0, 0.7)
                random = self._random(bot, day)
                for n in range(BOT_SESSIONS_A_DAY):
                    starts_at = midnight + int((n + random.random()) * clock.DAY / BOT_SESSIONS_A_DAY)
                    size = BOT_SESSION_SIZE * appetite * random.lognormvariate(0, 0.7)
                    yield Session(bot, f"d{day}s{n}", "cli", starts_at, size, random.getrandbits(62))

    def _is_review(self, session: Session) -> bool:
        return (
            self._random("reviewer", session.user).random() < REVIEWERS
            and self._random("review", session.id).random() < REVIEW_SESSIONS
        )

    def _clock_error(self, member: str) -> int:
        random = self._random("clock", member)
        _, low, high = random.choices(CLOCKS, [share for share, _, _ in CLOCKS])[0]
        return int(random.uniform(low, high) * clock.MINUTE) * self.is_messy

    def _work(self, session: Session, user: str, arm: Arm) -> Iterator[Delivery]:
        random, now, error = Random(session.seed), session.starts_at, self._clock_error(session.user)
        tasks = max(1, int(1.3 * math.sqrt(session.size) + random.random()))
        tokens = TOKENS_PER_SIZE * session.size / tasks / CALLS_PER_TASK * arm.cost
        call = {"model": MODEL, "input_tokens": round(tokens), "output_tokens": round(tokens / 100)}
        for number in range(tasks):
            task, own = f"{session.id}t{number}", Random(session.seed + number + 1)
            took = int(TASK_MINUTES * clock.MINUTE * own.lognormvariate(0, 0.5) * arm.duration)
            ok, is_late = own.random() < SUCCESS_RATE, self.is_messy and own.random() < LATE_OUTCOMES
            sent: list[tuple[int, SentEvent]] = [
                (now + took * n // CALLS_PER_TASK, {"type": "model_call", "id": f"{task}c{n}", **call})
                for n in range(1, CALLS_PER_TASK + 1)
            ]
            now += took
            ended = {"type": "task", "id": task, "duration_ms": took / clock.SECOND * 1000}
            sent.append((now, ended if is_late else ended | {"ok": ok}))
            where = {"user": user, "session": session.id, "task": task, "surface": session.surface}
            for at, event in sent:
                if not self._is_lost(at):
                    yield Delivery(at, event | where | _stamp(at + error))
            # CI sends these, on a good clock, and tries again until they are stored.
            at, outcome = now, {"type": "signal", "id": f"{task}o", "name": "task_success", "task": task}
            for value in ([not ok] * (own.random() < CORRECTED_OUTCOMES) + [ok]) * is_late:
                at += clock.HOUR + int(own.expovariate(1) * clock.DAY)
                yield Delivery(at, outcome | {"user": user, "value": int(value)} | _stamp(at))

    def _is_lost(self, instant: int) -> bool:
        hour = (instant - START - OUTAGE_DAY * clock.DAY) / clock.HOUR
        return self.is_messy and OUTAGE_HOURS[0] <= hour < OUTAGE_HOURS[1]

    def _random(self, *about: object) -> Random:
        return Random(repr((self.seed, *about)))


def _stamp(instant: int) -> SentEvent:
    return {"time": clock.to_datetime(instant).isoformat()}
